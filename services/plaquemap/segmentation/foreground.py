"""From the network's view of each tile to the list of a block's voxels that are deposit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numba
import numpy as np

from plaquemap.core.geometry import Box, Shape, triple
from plaquemap.core.model import SCORE_STEPS
from plaquemap.core.tiling import Tiling
from plaquemap.segmentation.normalisation import CELL, Background, normalise
from plaquemap.segmentation.runtimes import Mark

_VOXELS = CELL**3


@dataclass(frozen=True)
class Foreground:
    """One entry for each voxel of deposit, in raster order."""

    points: np.ndarray
    """(3, n) int32, within the block."""
    score: np.ndarray
    in_core: np.ndarray
    contrast: np.ndarray
    """The normalised voxel, as its code."""
    intensity: np.ndarray

    @classmethod
    def empty(cls) -> Foreground:
        return cls(np.empty((3, 0), "i4"), *(np.empty(0, t) for t in ("u1", "?", "u1", "f4")))


def find_foreground(
    read: Callable[[Box], np.ndarray],
    block: Box,
    cores: Sequence[Box],
    tiling: Tiling,
    background: Background,
    mark: Mark,
) -> Foreground:
    """Detect in those tiles of a block whose `cores` are given."""
    if not cores:
        return Foreground.empty()
    windows = [tiling.window_of(core) for core in cores]
    span = Box(
        triple(map(min, zip(*(window.start for window in windows), strict=True))),
        triple(map(max, zip(*(window.stop for window in windows), strict=True))),
    )
    image = read(span.clipped(Box.of(tiling.shape)))
    # All at once, because memory gives long rows far faster than a tile's short ones.
    folded = normalise(image, span, background)
    tiles = (folded[window.relative_to(span).coarsened(CELL).slices].copy() for window in windows)
    found = []
    for core, window, marks in zip(cores, windows, mark(tiles), strict=True):
        cells = np.transpose(np.unravel_index(marks.index, window.coarsened(CELL).shape))
        corners = CELL * cells + window.relative_to(block).start
        own = core.relative_to(block)
        found.append(_pack_deposit(corners, marks.logits, own.start, own.stop, block.shape))
    packed = np.concatenate(found)
    packed.sort()
    return Foreground(*_unpack(packed, block.shape, image, folded, block.relative_to(span).start))


@numba.njit(cache=True)
def _pack_deposit(
    corners: np.ndarray, logits: np.ndarray, start: Shape, stop: Shape, block: Shape
) -> np.ndarray:
    """The marked voxels in a box, each as one number that sorts quickly: index, core, score."""
    packed = np.empty(len(corners) * _VOXELS, np.int64)
    count = 0
    for cell in range(len(corners)):
        for voxel in range(_VOXELS):
            if logits[cell, voxel] <= 0:
                continue
            z = corners[cell, 0] + voxel // CELL**2
            y = corners[cell, 1] + voxel // CELL % CELL
            x = corners[cell, 2] + voxel % CELL
            if start[0] <= z < stop[0] and start[1] <= y < stop[1] and start[2] <= x < stop[2]:
                score = round(SCORE_STEPS / (1 + math.exp(-logits[cell, voxel])))
                in_core = logits[cell, _VOXELS + voxel] > 0
                packed[count] = ((z * block[1] + y) * block[2] + x) << 9 | in_core << 8 | score
                count += 1
    return packed[:count].copy()


@numba.njit(cache=True)
def _unpack(
    packed: np.ndarray, block: Shape, image: np.ndarray, folded: np.ndarray, corner: Shape
) -> tuple[np.ndarray, ...]:
    """The columns of a Foreground. The block starts at `corner` in the image."""
    points, intensity = np.empty((3, len(packed)), np.int32), np.empty(len(packed), image.dtype)
    contrast = np.empty(len(packed), np.uint8)
    for n in range(len(packed)):
        row, x = divmod(packed[n] >> 9, block[2])
        z, y = divmod(row, block[1])
        points[0, n], points[1, n], points[2, n] = z, y, x
        z, y, x = corner[0] + z, corner[1] + y, corner[2] + x
        intensity[n] = image[z, y, x]
        voxel = (z % CELL * CELL + y % CELL) * CELL + x % CELL
        contrast[n] = folded[z // CELL, y // CELL, x // CELL, voxel]
    return points, (packed & 255).astype(np.uint8), packed & 256 > 0, contrast, intensity
