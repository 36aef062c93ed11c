"""Fixed measures of how cells and voxels stand out, in deviations of the noise.

They are the same however the image is flipped, or turned within its planes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, max_pool3d, pad

from plaquemap.core.geometry import Shape
from plaquemap.segmentation.normalisation import CELL
from plaquemap.training.network import values

CELL_CONTRASTS = 7
_SIDE = 3 * CELL
_BACKGROUND_BOX, _GRAIN_BOX = (3, 9, 9), (7, 7, 7)
"""In cells. What is too small to hold the first box is not background."""
_LEAST_GRAIN = 0.4
"""An interpolated image has next to none, and must not seem all the brighter for it."""


class Surroundings(NamedTuple):
    """One value for each cell. A run takes level and noise from large patches, and misjudges
    both near the tissue's surface. These follow the surface."""

    background: Tensor
    grain: Tensor
    """The noise from one voxel to the next, which slopes and texture do not raise."""
    peak: Tensor
    """The brightest spot in the 27 cells around, above the background."""
    contrasts: Tensor
    """(cells, CELL_CONTRASTS)."""


def _squares() -> Tensor:
    """Of each 2 × 2 voxels in a cell: their mean, then a chequer whose mean size is the noise."""
    pairs = [np.kron(np.eye(CELL // 2), [[1], [sign]]) for sign in (1, -1)]
    mean, chequer = (np.kron(np.eye(CELL), np.kron(pair, pair)) for pair in pairs)
    return torch.from_numpy(np.c_[mean / 4, chequer / np.sqrt(8 / np.pi)]).float()


_SQUARES = _squares()


def survey(cells: Tensor) -> Surroundings:
    """Of (1, z, y, x, 64) codes."""
    squares = deviations(cells) @ _SQUARES
    means, chequers = squares[:, None].chunk(2, -1)
    top, mean = means.amax(-1), means.mean(-1)
    floor = -_swept(max_pool3d, -mean, _BACKGROUND_BOX)
    background = _swept(avg_pool3d, _swept(max_pool3d, floor, _BACKGROUND_BOX), (1, 3, 3))
    # A geometric mean, which the edges of bright objects hardly move.
    grain = _swept(avg_pool3d, (chequers.abs().mean(-1) + 0.01).log(), _GRAIN_BOX).exp()
    grain = grain.clamp(min=_LEAST_GRAIN)
    around, peak = _swept(avg_pool3d, mean, (3, 3, 3)), max_pool3d(top, 3, 1, 1) - background
    contrasts = [top - mean, top - around, mean - around, top - background, peak, mean, 4 * grain]
    table = torch.stack(contrasts, -1).reshape(-1, CELL_CONTRASTS)
    return Surroundings(background.flatten(), grain.flatten(), peak.flatten(), table)


def _swept(pool: Callable[..., Tensor], volume: Tensor, box: Shape) -> Tensor:
    """Pool over a box about each cell, axis by axis. At a face, the outermost cell is repeated."""
    volume = pad(volume, [side // 2 for side in box[::-1] for _ in range(2)], "replicate")
    for sides in (box[0], 1, 1), (1, box[1], 1), (1, 1, box[2]):
        volume = pool(volume, sides, 1)
    return volume


class _Term(NamedTuple):
    weight: float
    sigma_z: float
    sigma_yx: float
    orders: tuple[int, int, int] = (0, 0, 0)
    """How often differences are taken along z, y and x."""


def _band(fine: tuple[float, float], coarse: tuple[float, float]) -> list[_Term]:
    return [_Term(1, *fine), _Term(-1, *coarse)]


_FILTERS = {
    "voxel": [_Term(1, 0.1, 0.1)],
    "smoothed": [_Term(1, 0.7, 0.7)],
    "blurred": [_Term(1, 2.0, 2.0)],
    "fine band": _band((0.1, 0.1), (0.7, 0.7)),
    "middle band": _band((0.7, 0.7), (1.2, 1.2)),
    "coarse band": _band((1.2, 1.2), (2.0, 2.0)),
    "middle band in planes": _band((0.5, 0.7), (0.5, 1.2)),
    "coarse band in planes": _band((0.5, 1.2), (0.5, 2.0)),
    "bend along z": [_Term(-1, 0.7, 0.7, (2, 0, 0))],
}
_SIZES = {
    "slope": ([_Term(1, 0.7, 1.2, (0, 1, 0))], [_Term(1, 0.7, 1.2, (0, 0, 1))]),
    "ridge": (
        [_Term(0.5, 0.7, 1.2, (0, 2, 0)), _Term(-0.5, 0.7, 1.2, (0, 0, 2))],
        [_Term(1, 0.7, 1.2, (0, 1, 1))],
    ),
}
"""Pairs of filters. Only their joint size is kept, as the rest says which way something runs."""
FILTERS = (*_FILTERS, *_SIZES)
HEIGHTS = FILTERS[:3]


class Filters(nn.Module):
    """Gaussians and their differences, as one matrix for y and x and then one for z."""

    in_planes: Tensor
    along_z: Tensor

    def __init__(self, names: Sequence[str]) -> None:
        """`names` come in the order of FILTERS."""
        super().__init__()
        pairs = [_SIZES[name] for name in names if name in _SIZES]
        singles = [_FILTERS[name] for name in names[: len(names) - len(pairs)]]
        filters = [*singles, *(pair[half] for half in (0, 1) for pair in pairs)]
        terms = [(number, term) for number, own in enumerate(filters) for term in own]
        planar = sorted({(term.sigma_yx, *term.orders[1:]) for _, term in terms})
        kernels = [np.kron(_gaussian(sigma, y), _gaussian(sigma, x)) for sigma, y, x in planar]
        along_z = np.zeros((_SIDE, len(planar), len(filters), CELL))
        for number, term in terms:
            kernel = planar.index((term.sigma_yx, *term.orders[1:]))
            along_z[:, kernel, number] += term.weight * _gaussian(term.sigma_z, term.orders[0])
        self._kernels, self._count, self._pairs = len(planar), len(filters), len(pairs)
        by_cell = np.stack(kernels, -1).reshape(3, CELL, 3, CELL, -1).swapaxes(1, 2)
        matrices = {
            "in_planes": by_cell.reshape(_SIDE**2, -1),
            "along_z": along_z.reshape(-1, CELL * len(filters)),
        }
        for name, matrix in matrices.items():
            self.register_buffer(name, torch.from_numpy(matrix).float(), False)

    def forward(self, codes: Tensor, background: Tensor) -> Tensor:
        """From the codes of 27 cells, to (cells, filters, 64) for the middle one's voxels."""
        cube = codes.reshape(-1, 9, CELL, CELL**2).transpose(1, 2)
        planes = deviations(cube.reshape(-1, _SIDE, _SIDE**2)) - background[:, None, None]
        filtered = (planes @ self.in_planes).reshape(-1, _SIDE, CELL**2, self._kernels)
        filtered = filtered.transpose(1, 2).flatten(2) @ self.along_z
        filtered = filtered.transpose(1, 2).reshape(-1, self._count, CELL**3)
        if not self._pairs:
            return filtered
        singles, u, v = filtered.split([self._count - 2 * self._pairs, *[self._pairs] * 2], 1)
        return torch.cat([singles, (u * u + v * v).sqrt()], 1)


def _gaussian(sigma: float, order: int) -> np.ndarray:
    """From the voxels of three cells in a row, to those of the middle one."""
    offsets = np.arange(_SIDE)[:, None] - np.arange(CELL - order, 2 * CELL + order)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    weights /= weights.sum(axis=0)
    for _ in range(order):
        weights = weights[:, 2:] - weights[:, :-2]
    return weights


def deviations(codes: Tensor) -> Tensor:
    """Their sinh, which runtimes work out far faster in this form."""
    growth = values(codes).exp()
    return (growth - 1 / growth) / 2
