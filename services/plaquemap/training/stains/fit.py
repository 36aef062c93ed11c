"""Fitting a network to labelled sections: the crops that it sees, its loss and its pace."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from plaquemap.core.labelled_section import LabelledSection
from plaquemap.training.checkpoints import Checkpoints
from plaquemap.training.fit import Optimiser
from plaquemap.training.stains.networks import IHCNet, SectionNetwork

_SIDE, _BATCH = 96, 24
_IHCNET_SIDE, _IHCNET_BATCH = 204, {"cpu": 4, "cuda": 32}
_LOWEST_RATE, _HIGHEST_RATE, _CYCLES = 1e-4, 1.5e-3, 4
_MOST_SHEAR = 0.2

Batch = tuple[Tensor, Tensor, Tensor]
"""Pixels, shares and where those are known."""


class Crops:
    """Squares that hold labelled pixels. Half are drawn around deposit, which may be rare."""

    def __init__(self, sections: Sequence[LabelledSection]) -> None:
        self._places = [
            [(s, _some(wanted)) for s in sections if (wanted := choose(s)).any()]
            for choose in (lambda s: s.known, lambda s: s.known & (s.share > 0))
        ]

    def draw(self, rng: np.random.Generator, count: int, side: int) -> Batch:
        """Turned by right angles and flipped, which blurs nothing."""
        crops = [self._one(rng, side) for _ in range(count)]
        pixels, share, known = (
            torch.from_numpy(np.stack(part)).float() for part in zip(*crops, strict=True)
        )
        return pixels, share, known

    def _one(self, rng: np.random.Generator, side: int) -> list[np.ndarray]:
        kind = self._places[rng.integers(2)]
        section, places = kind[rng.integers(len(kind))]
        shape = np.array(section.known.shape)
        corner = np.unravel_index(rng.choice(places), shape) - rng.integers(side, size=2)
        y, x = corner.clip(0, np.maximum(shape - side, 0))
        part = section.part(slice(y, y + side), slice(x, x + side))
        arrays = [part.image, part.share, part.known]
        if (lacking := side - np.array(part.known.shape)).any():
            after = [(0, lacking[0]), (0, lacking[1]), (0, 0)]
            arrays = [np.pad(array, after[: array.ndim], "symmetric") for array in arrays]
        turns, step = int(rng.integers(4)), rng.choice([-1, 1])
        return [np.rot90(array[::step], turns) for array in arrays]


def _some(wanted: np.ndarray) -> np.ndarray:
    """Evenly spread flat indices, as all of them would take more memory than the image."""
    places = np.flatnonzero(wanted)
    return places[:: math.isqrt(len(places)) // 2 + 1].copy()


def fit_default(
    network: SectionNetwork, crops: Crops, steps: int, checkpoints: Checkpoints, rate: float
) -> None:
    optimiser = Optimiser(network.to(_device()).train())
    for step, rng in checkpoints.steps("Learning", steps, network, optimiser.parts):
        pixels, share, known = crops.draw(rng, _BATCH, _SIDE)
        _loss(network, (_relight(pixels), share, known)).backward()
        optimiser.step(rate * min(1.0, (step + 1) / min(20, steps / 10), 1.5 * (1 - step / steps)))


def fit_ihcnet(
    network: IHCNet, crops: Crops, steps: int, checkpoints: Checkpoints, rate: float
) -> None:
    optimiser = torch.optim.Adam(network.to(_device()).train().parameters(), fused=True)
    wide = math.ceil(_IHCNET_SIDE * math.sqrt(2) * (1 + _MOST_SHEAR))
    for step, rng in checkpoints.steps("Learning", steps, network, [optimiser]):
        batch = turn_and_shear(crops.draw(rng, _IHCNET_BATCH[_device()], wide), _IHCNET_SIDE, rng)
        optimiser.zero_grad()
        _loss(network, batch).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.param_groups[0]["lr"] = rate * cyclical_rate(step, steps)
        optimiser.step()


def cyclical_rate(step: int, steps: int) -> float:
    """Smith's triangular policy, in whole cycles, so that training ends at the lowest rate."""
    height = 1 - abs(2 * (step * _CYCLES / steps % 1) - 1)
    return _LOWEST_RATE + height * (_HIGHEST_RATE - _LOWEST_RATE)


def turn_and_shear(batch: Batch, side: int, rng: np.random.Generator) -> Batch:
    """The paper's augmentation, beside the flips: a square of `side` from each crop's middle."""
    pixels, share, known = batch
    angle = rng.uniform(0, 2 * np.pi, len(pixels))
    shear = rng.uniform(-_MOST_SHEAR, _MOST_SHEAR, len(pixels))
    cos, sin = np.cos(angle), np.sin(angle)
    rows = np.array([[cos, shear * cos - sin, 0 * cos], [sin, shear * sin + cos, 0 * cos]])
    affine = torch.tensor(np.moveaxis(rows, 2, 0) * side / pixels.shape[1]).float()
    grid = F.affine_grid(affine, [len(pixels), 1, side, side], align_corners=False)
    planes = torch.cat([pixels, (share * known)[..., None], known[..., None]], 3)
    moved = F.grid_sample(planes.permute(0, 3, 1, 2), grid, align_corners=False)
    share = (moved[:, 3] / moved[:, 4].clamp(min=1e-6)).clamp(max=1)
    return moved[:, :3].permute(0, 2, 3, 1).contiguous(), share, moved[:, 4]


def _relight(pixels: Tensor) -> Tensor:
    """Another lamp and white balance."""
    gain = 0.75 + 0.35 * torch.rand(len(pixels), 1, 1, 1)
    return (pixels * gain * (1 + 0.025 * torch.randn(len(pixels), 1, 1, 3))).clamp(max=255)


def _loss(network: SectionNetwork, batch: Batch) -> Tensor:
    """Binary cross-entropy, unweighted, so that a score is the share that a pixel likely holds."""
    device = _device()
    pixels, share, known = (part.to(device) for part in batch)
    halve = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    with torch.autocast(device, torch.bfloat16, enabled=halve):
        logits = network(pixels).float()
    inner = slice(network.margin, network.margin + logits.shape[1])
    share, known = share[:, inner, inner], known[:, inner, inner]
    total = F.binary_cross_entropy_with_logits(logits, share, known, reduction="sum")
    return total / known.sum().clamp(min=1)


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
