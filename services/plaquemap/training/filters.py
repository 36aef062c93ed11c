"""Fixed filters of the voxels in chosen cells.

They are the same however the image is flipped, or turned within its planes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from plaquemap.segmentation.normalisation import CELL

_SIDE = 3 * CELL
_REACH = 2
"""Of a Gaussian, in its sigmas. No filter may pass the next cell."""


class _Term(NamedTuple):
    weight: float
    sigma_z: float
    sigma_yx: float
    orders: tuple[int, int, int] = (0, 0, 0)
    """How often differences are taken along z, y and x."""


def _band(fine: tuple[float, float], coarse: tuple[float, float]) -> list[_Term]:
    return [_Term(1, *fine), _Term(-1, *coarse)]


_FILTERS = {
    "smoothed": [_Term(1, 0.7, 0.7)],
    "top hat": [_Term(1, 0.7, 0.7)],
    "fine band": _band((0.1, 0.1), (0.7, 0.7)),
    "middle band": _band((0.7, 0.7), (1.2, 1.2)),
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


class Filters(nn.Module):
    """Gaussians and their differences, as one matrix for y and x and then one for z."""

    in_planes: Tensor
    along_z: Tensor
    layers: Tensor
    planes: Tensor
    """Of each plane that some filter reaches: which of three cells it is in, and where."""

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
        reached = np.flatnonzero(along_z.any(axis=(1, 2, 3)))
        self._kernels, self._pairs = len(planar), len(pairs)
        self._depth, self._count = len(reached), len(filters)
        self._rows = {name: torch.eye(len(filters))[:, [row]] for row, name in enumerate(names)}
        by_cell = np.stack(kernels, -1).reshape(3, CELL, 3, CELL, -1).swapaxes(1, 2)
        buffers = {
            "in_planes": by_cell.reshape(_SIDE**2, -1).astype(np.float32),
            "along_z": along_z[reached].reshape(-1, CELL * len(filters)).astype(np.float32),
            "layers": reached // CELL,
            "planes": reached[:, None] % CELL,
        }
        for name, array in buffers.items():
            self.register_buffer(name, torch.from_numpy(array), False)

    def forward(self, voxels: Tensor, near: Tensor, background: Tensor, floor: Tensor) -> Tensor:
        """(k, filters, 64) for the middle ones of (k, 27) cells `near`.

        Smoothed voxels lose the (k, 1) background, and the top hat loses the (k, 64) floor.
        """
        depth, count = self._depth, self._count
        # Gathered plane by plane, since a runtime would take longer to reorder whole cells.
        index = (CELL * near).reshape(-1, 3, 9).index_select(1, self.layers) + self.planes
        planes = voxels.reshape(-1, CELL**2).index_select(0, index.flatten())
        filtered = planes.reshape(-1, _SIDE**2) @ self.in_planes
        filtered = filtered.reshape(-1, depth, CELL**2, self._kernels).transpose(1, 2)
        filtered = (filtered.flatten(2) @ self.along_z).transpose(1, 2).reshape(-1, count, CELL**3)
        for name, level in ("smoothed", background), ("top hat", floor):
            if name in self._rows:
                filtered = filtered - level[:, None] * self._rows[name]
        if not self._pairs:
            return filtered
        singles, u, v = filtered.split([count - 2 * self._pairs, *[self._pairs] * 2], 1)
        return torch.cat([singles, (u * u + v * v).sqrt()], 1)


def _gaussian(sigma: float, order: int) -> np.ndarray:
    """From the voxels of three cells in a row, to those of the middle one."""
    offsets = np.arange(_SIDE)[:, None] - np.arange(CELL - order, 2 * CELL + order)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2) * (abs(offsets) <= round(_REACH * sigma))
    weights /= weights.sum(axis=0)
    for _ in range(order):
        weights = weights[:, 2:] - weights[:, :-2]
    return weights
