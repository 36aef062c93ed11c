"""From the network's view of each tile to the list of a block's voxels that are deposit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from plaquemap.core.geometry import Box, triple
from plaquemap.core.model import SCORE_STEPS
from plaquemap.core.tiling import Tiling
from plaquemap.segmentation.normalisation import CELL, Background, normalise

_VOXELS = CELL**3
_STREAK_ASPECT = 1.5


@dataclass(frozen=True)
class Foreground:
    """One entry for each voxel of deposit, in raster order."""

    index: np.ndarray
    """Flat, within the block."""
    score: np.ndarray
    in_core: np.ndarray
    contrast: np.ndarray
    """In deviations of the noise above the background."""
    uprightness: np.ndarray
    """Side faces less end faces. Its sum is positive over an object drawn out along z."""
    intensity: np.ndarray


def find_foreground(
    read: Callable[[Box], np.ndarray],
    block: Box,
    cores: Sequence[Box],
    tiling: Tiling,
    background: Background,
    logits: Callable[[np.ndarray], np.ndarray],
) -> Foreground:
    """Detect in those tiles of a block whose `cores` are given."""
    if not cores:
        return Foreground(*(np.empty(0, dtype) for dtype in ("i8", "u1", "?", "f4", "i1", "f4")))
    windows = [tiling.window_of(core) for core in cores]
    span = Box(
        triple(map(min, zip(*(window.start for window in windows), strict=True))),
        triple(map(max, zip(*(window.stop for window in windows), strict=True))),
    )
    image = read(span.clipped(Box.of(tiling.shape)))
    found = []
    for core, window in zip(cores, windows, strict=True):
        voxels = image[window.relative_to(span).slices]
        lacking = np.subtract(window.shape, voxels.shape)
        if lacking.any():
            voxels = np.pad(voxels, [(0, n) for n in lacking], mode="symmetric")
        cells = normalise(np.ascontiguousarray(voxels), window, background)
        points, *values = _deposit_in(cells, logits(cells), core.relative_to(window))
        in_block = points + np.subtract(window.start, block.start)[:, None]
        index = np.ravel_multi_index(tuple(in_block), block.shape)
        found.append((index, *values, voxels[tuple(points)]))
    columns = [np.concatenate(column) for column in zip(*found, strict=True)]
    order = np.argsort(columns[0])
    return Foreground(*(column[order] for column in columns))


def _deposit_in(cells: np.ndarray, logits: np.ndarray, core: Box) -> tuple[np.ndarray, ...]:
    """The (3, n) voxels of deposit in a tile's core, then what a Foreground says of each."""
    marked = logits[core.coarsened(CELL).slices][..., :_VOXELS] > 0
    *cell, voxel = np.unravel_index(np.flatnonzero(marked), marked.shape)
    points = CELL * np.array(cell) + np.unravel_index(voxel, (CELL,) * 3)
    points = points[:, (points < np.array(core.shape)[:, None]).all(axis=0)]
    points += np.array(core.start)[:, None]
    place, voxel = _folded_index(points, logits.shape)
    logits = logits.reshape(-1, 2 * _VOXELS)
    ends = []
    for axis in range(3):
        beside = points.copy()
        beside[axis] = np.minimum(points[axis] + 1, CELL * cells.shape[axis] - 1)
        ends.append((logits[_folded_index(beside, cells.shape)] <= 0).astype(np.int8))
    return (
        points,
        np.rint(SCORE_STEPS / (1 + np.exp(-logits[place, voxel]))).astype(np.uint8),
        logits[place, voxel + _VOXELS] > 0,
        np.sinh(cells.reshape(-1, _VOXELS)[place, voxel]),
        ends[1] + ends[2] - round(2 * _STREAK_ASPECT) * ends[0],
    )


def _folded_index(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The flat index of each voxel's cell, and its place in that cell."""
    z, y, x = cell = points // CELL
    dz, dy, dx = points - CELL * cell
    return (z * shape[1] + y) * shape[2] + x, (dz * CELL + dy) * CELL + dx
