"""Fitting the network to a stream of simulated examples."""

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from plaquemap.segmentation.normalisation import CELL
from plaquemap.training.examples import Example, draw_batch, make_example
from plaquemap.training.network import PlaqueNet

_POOL = 400
_STEPS_PER_NEW_SCENE = 6
_MATRIX_RATE, _OTHER_RATE = 4e-3, 3e-3


def fit(
    network: PlaqueNet,
    steps: int,
    backgrounds: list[np.ndarray],
    seed: int,
    rate: float,
    progress: bool,
) -> None:
    rng = np.random.default_rng(seed)
    network.to(memory_format=torch.channels_last_3d).train()  # type: ignore[call-overload]
    optimiser = _Optimiser(network)
    # Without support in the processor, bfloat16 is far slower than float32.
    can_halve = torch.cpu._is_avx512_bf16_supported()
    pool = [make_example(rng, backgrounds) for _ in range(min(48, steps))]
    bar = trange(steps, disable=not progress, unit="step", mininterval=10)
    recent = np.zeros(2)
    for step in bar:
        if step % _STEPS_PER_NEW_SCENE == 0:
            pool = [*pool[1 - _POOL :], make_example(rng, backgrounds)]
        batch = draw_batch(rng, pool)
        # oneDNN's bfloat16 gradients are garbage when a map is only two cells deep.
        half = can_halve and batch.voxels.shape[1] > 8
        cells = torch.from_numpy(batch.voxels).to(torch.bfloat16 if half else torch.float32)
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            logits = network(cells)
        logits.backward(loss_gradient(logits.detach(), batch))
        optimiser.step(rate * min(1.0, (step + 1) / 100, 1.6 * (1 - step / steps) + 0.01))
        if step % 10 == 0:
            marked, true = (logits[..., : CELL**3] > 0).numpy(), batch.targets & 1 > 0
            recent = 0.97 * recent + [2 * (marked & true).sum(), marked.sum() + true.sum() + 1]
            bar.set_postfix(dice=f"{recent[0] / recent[1]:.3f}", refresh=False)


def loss_gradient(logits: Tensor, batch: Example) -> Tensor:
    """The gradient of weighted cross-entropy, which is cheaper than the loss itself."""
    targets = torch.from_numpy(batch.targets)
    wanted = torch.stack([targets & 1, (targets >> 1) & 1], dim=-2).to(logits.dtype)
    error = torch.sigmoid(logits).unflatten(-1, (2, -1)).sub_(wanted)
    return error.mul_((targets >> 2).unsqueeze(-2).to(logits.dtype)).flatten(-2)


class _Optimiser:
    """Muon for the kernels, seen as matrices, and AdamW for the biases."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.kernels = [p for p in network.parameters() if p.ndim > 1]
        self.matrices = [nn.Parameter(_as_matrix(kernel.data)) for kernel in self.kernels]
        self.parts = [
            torch.optim.Muon(
                self.matrices, _MATRIX_RATE, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(
                [p for p in network.parameters() if p.ndim == 1], _OTHER_RATE, weight_decay=0
            ),
        ]

    def step(self, pace: float) -> None:
        # Every batch pulls equally hard, however many plaques it holds.
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, error_if_nonfinite=True)
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = part.defaults["lr"] * pace
            part.step()
        self.network.zero_grad()


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view of a channels-last kernel."""
    return kernel.permute(0, 2, 3, 4, 1).view(len(kernel), -1)
