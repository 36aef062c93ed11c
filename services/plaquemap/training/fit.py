"""Fitting the network to a stream of simulated examples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import trange

from plaquemap.segmentation.normalisation import CELL
from plaquemap.training.batches import Pool
from plaquemap.training.examples import Example
from plaquemap.training.network import PlaqueNet

_FIRST_SCENES = 48
_MATRIX_RATE, _OTHER_RATE = 1.2e-2, 2e-3
_GATE_WEIGHT, _MISSED_CELL_COST = 4.0, 6.0
"""A cell that the gate misses is lost, while one too many only costs time."""
_GATE_MARGIN = 1.0
"""The head also learns from cells that the gate only just rejects."""
_MOST_OUTLINED = 0.15
"""The head costs most, so it sees only a sample of the cells of a crowded batch."""


@dataclass(frozen=True)
class Schedule:
    device: str
    steps: int
    batch_voxels: float
    pool: int
    steps_per_scene: int
    rate: float = 1.0

    @classmethod
    def for_this_machine(cls) -> Schedule:
        if torch.cuda.is_available():
            return cls("cuda", steps=25_000, batch_voxels=1e7, pool=1000, steps_per_scene=2)
        return cls("cpu", steps=25_000, batch_voxels=1.6e6, pool=600, steps_per_scene=8)


def fit(
    network: PlaqueNet, examples: Iterator[Example], schedule: Schedule, seed: int, progress: bool
) -> None:
    rng, steps, device = np.random.default_rng(seed), schedule.steps, schedule.device
    network.to(device).train()
    optimiser, pool = Optimiser(network), Pool(schedule.pool, device)
    for _ in range(min(_FIRST_SCENES, steps)):
        pool.add(next(examples))
    bar = trange(steps, disable=not progress, unit="step", mininterval=10)
    recent = torch.zeros(2, device=device)
    for step in bar:
        if step % schedule.steps_per_scene == 0:
            pool.add(next(examples))
        cells, targets = pool.draw(rng, schedule.batch_voxels)
        with torch.autocast(device, torch.bfloat16, enabled=may_halve(cells)):
            loss, overlap = _batch_loss(network, cells, targets)
        loss.backward()
        optimiser.step(schedule.rate * min(1.0, (step + 1) / 100, 1.4 * (1 - step / steps) + 0.005))
        recent = 0.995 * recent + overlap
        if step % 100 == 0:
            bar.set_postfix(dice=f"{recent[0] / recent[1]:.3f}", refresh=False)
    network.cpu()


def _batch_loss(network: PlaqueNet, cells: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Weighted cross-entropy of the gate and the head, and the two terms of the mask's Dice."""
    features, gate = network.survey(cells)
    targets = targets.flatten(0, 3)
    holds = (targets & 1).amax(1)
    weights = (targets.amax(1) >> 2) * (1 + (_MISSED_CELL_COST - 1) * holds)
    gate_loss = binary_cross_entropy_with_logits(gate, holds.float(), weights, reduction="sum")

    index = torch.nonzero((holds > 0) | (gate > -_GATE_MARGIN))[:, 0]
    every = 1 + int(len(index) / (_MOST_OUTLINED * len(gate)))
    index = index[torch.randperm(len(index), device=index.device)[::every].sort().values]
    logits, targets = (
        network.outline(cells, features, index).unflatten(1, (-1, CELL**3)),
        targets[index],
    )
    wanted = torch.stack([targets & 1, (targets >> 1) & 1], 1).float()
    weights = (targets >> 2).float()[:, None]
    head_loss = binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")

    marked, true = (logits[:, 0] > 0) & (gate[index, None] > 0), wanted[:, 0]
    overlap = torch.stack([2 * (marked * true).sum(), marked.sum() + true.sum()])
    return _GATE_WEIGHT * gate_loss + every * head_loss, overlap


def may_halve(cells: Tensor) -> bool:
    """Without support in the processor, bfloat16 is far slower than float32."""
    if cells.is_cuda:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN's bfloat16 gradients are garbage when a map is only two cells deep.
    return torch.cpu._is_avx512_bf16_supported() and cells.shape[1] > 8


class Optimiser:
    """Muon for the kernels, seen as matrices, and AdamW for the biases."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.kernels = [p for p in network.parameters() if p.ndim > 1]
        self.matrices = [nn.Parameter(kernel.data.flatten(1)) for kernel in self.kernels]
        self.parts = [
            # Nothing normalises the features, so the decay must keep each layer's gain near 1.
            torch.optim.Muon(self.matrices, _MATRIX_RATE, weight_decay=0.03),
            torch.optim.AdamW(
                [p for p in network.parameters() if p.ndim == 1], _OTHER_RATE, weight_decay=0
            ),
        ]

    def step(self, pace: float) -> None:
        # Every batch pulls equally hard, however many plaques it holds.
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, error_if_nonfinite=True)
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad = kernel.grad.flatten(1)
        for part in self.parts:
            part.param_groups[0]["lr"] = part.defaults["lr"] * pace
            part.step()
        self.network.zero_grad()
