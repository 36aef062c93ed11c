"""From the network's view of each tile to the list of a block's voxels that are deposit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from plaquemap.core.geometry import Box, triple
from plaquemap.core.model import SCORE_STEPS
from plaquemap.core.tiling import Tiling
from plaquemap.segmentation.normalisation import CELL, Background, normalise

_VOXELS = CELL**3


@dataclass(frozen=True)
class Foreground:
    """One entry for each voxel of deposit, in raster order."""

    index: np.ndarray
    """Flat, within the block."""
    score: np.ndarray
    in_core: np.ndarray
    contrast: np.ndarray
    """In deviations of the noise above the background."""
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
        return Foreground(*(np.empty(0, dtype) for dtype in ("i8", "u1", "?", "f4", "f4")))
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
    """The (3, n) voxels of deposit in a tile's core, with score, in_core and contrast."""
    cells, logits = (folded[core.coarsened(CELL).slices] for folded in (cells, logits))
    marked = logits[..., :_VOXELS] > 0
    *cell, voxel = np.unravel_index(np.flatnonzero(marked), marked.shape)
    points = CELL * np.array(cell) + np.unravel_index(voxel, (CELL,) * 3)
    inside = (points < np.array(core.shape)[:, None]).all(axis=0)
    probability = 1 / (1 + np.exp(-logits[(*cell, voxel)][inside]))
    return (
        points[:, inside] + np.array(core.start)[:, None],
        np.rint(SCORE_STEPS * probability).astype(np.uint8),
        logits[(*cell, voxel + _VOXELS)][inside] > 0,
        np.sinh(cells[(*cell, voxel)][inside]),
    )
