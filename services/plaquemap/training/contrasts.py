"""Fixed measures of how cells stand out, in deviations of the noise.

They are the same however the image is flipped, or turned within its planes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, max_pool2d, max_pool3d, pad

from plaquemap.core.geometry import Shape
from plaquemap.segmentation.normalisation import CELL
from plaquemap.training.network import values

CELL_CONTRASTS = 7
_BACKGROUND_BOX, _GRAIN_BOX = (3, 9, 9), (7, 7, 7)
"""In cells. What is too small to hold the first box is not background."""
_FLOOR_SIDE = 5
"""In squares of 2 × 2 voxels. Its two sweeps reach as far as a tile's margin."""
_LEAST_GRAIN = 0.4
"""An interpolated image has next to none, and must not seem all the brighter for it."""


class Surroundings(NamedTuple):
    """Of each cell. A run takes level and noise from large patches, and misjudges
    both near the tissue's surface. These follow the surface."""

    voxels: Tensor
    """(cells, 64), in deviations of the run's noise."""
    background: Tensor
    grain: Tensor
    """The noise from one voxel to the next, which slopes and texture do not raise."""
    peak: Tensor
    """The brightest spot in the 27 cells around, above the background."""
    relief: Tensor
    """How far the darkest of those cells lies below their mean, as at a surface or a shadow."""
    contrasts: Tensor
    """(cells, CELL_CONTRASTS)."""
    floor: Tensor
    """(cells, 16): what is left of each square of 2 × 2 voxels when small spots are levelled.
    Unlike the background, it follows thin layers and planes that are lit more brightly."""

    def floor_of(self, index: Tensor) -> Tensor:
        """(k, 64), for each voxel of these cells."""
        return self.floor.index_select(0, index) @ (4 * _MEANS.T)


def _squares() -> tuple[Tensor, Tensor]:
    """Of each 2 × 2 voxels in a cell: their mean, then a chequer whose mean size is the noise."""
    pairs = [np.kron(np.eye(CELL // 2), [[1], [sign]]) for sign in (1, -1)]
    mean, chequer = (np.kron(np.eye(CELL), np.kron(pair, pair)) for pair in pairs)
    return torch.tensor(mean / 4).float(), torch.tensor(chequer / np.sqrt(8 / np.pi)).float()


_MEANS, _CHEQUERS = _squares()


def survey(cells: Tensor) -> Surroundings:
    """Of (1, z, y, x, 64) codes."""
    voxels = _deviations(cells)[:, None]
    means, chequers = voxels @ _MEANS, voxels @ _CHEQUERS
    top, mean = means.amax(-1), means.mean(-1)
    lowest = -_swept(max_pool3d, -mean, _BACKGROUND_BOX)
    background = _swept(avg_pool3d, _swept(max_pool3d, lowest, _BACKGROUND_BOX), (1, 3, 3))
    # A geometric mean, which the edges of bright objects hardly move.
    grain = _swept(avg_pool3d, (chequers.abs().mean(-1) + 0.01).log(), _GRAIN_BOX).exp()
    grain = grain.clamp(min=_LEAST_GRAIN)
    around, peak = _swept(avg_pool3d, mean, (3, 3, 3)), max_pool3d(top, 3, 1, 1) - background
    relief = around + max_pool3d(-mean, 3, 1, 1)
    contrasts = [top - mean, top - around, mean - around, top - background, peak, mean, 4 * grain]
    # Runtimes join long rows far faster than short ones.
    table = torch.stack(contrasts).reshape(CELL_CONTRASTS, -1).T
    flat = background.flatten(), grain.flatten(), peak.flatten(), relief.flatten()
    return Surroundings(voxels.flatten(0, 4), *flat, table, _floor(means[0, 0]))


def _floor(means: Tensor) -> Tensor:
    """An opening within each plane, of the (z, y, x, 16) means of squares."""
    z, y, x, _ = means.shape
    planes = means.reshape(z, y, x, CELL, 2, 2).permute(0, 3, 1, 4, 2, 5)
    planes = planes.reshape(1, CELL * z, 2 * y, 2 * x)
    for _ in range(2):  # The minimum, then its maximum.
        planes = max_pool2d(-planes, (_FLOOR_SIDE, 1), 1, (_FLOOR_SIDE // 2, 0))
        planes = max_pool2d(planes, (1, _FLOOR_SIDE), 1, (0, _FLOOR_SIDE // 2))
    # Blurred along z as the voxels are that it is taken from.
    planes = torch.cat([planes[:, :1], planes, planes[:, -1:]], 1)
    planes = 0.58 * planes[:, 1:-1] + 0.21 * (planes[:, :-2] + planes[:, 2:])
    return planes.reshape(z, CELL, y, 2, x, 2).permute(0, 2, 4, 1, 3, 5).reshape(-1, 4 * CELL)


def _swept(pool: Callable[..., Tensor], volume: Tensor, box: Shape) -> Tensor:
    """Pool over a box about each cell, axis by axis. At a face, the outermost cell is repeated."""
    volume = pad(volume, [side // 2 for side in box[::-1] for _ in range(2)], "replicate")
    for sides in (box[0], 1, 1), (1, box[1], 1), (1, 1, box[2]):
        volume = pool(volume, sides, 1)
    return volume


def _deviations(codes: Tensor) -> Tensor:
    """Their sinh, which runtimes work out far faster in this form."""
    growth = values(codes).exp()
    return (growth - 1 / growth) / 2
