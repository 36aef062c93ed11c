"""A small likeness of an acquisition as the stage lays it out, for a bounded amount of reading."""

import numpy as np

from plaquemap.core.acquisition import Acquisition, Section
from plaquemap.core.geometry import Box, Grid, triple
from plaquemap.formats.images.thumbnail import BUDGET_VOXELS, SIDE, read_thumbnail
from plaquemap.formats.tiles.sources import open_tile

_MOST_SECTIONS = 15


def stage_thumbnail(acquisition: Acquisition, channel: int, grid: Grid) -> np.ndarray:
    """Thick sections are piled as they were mounted, each shown by its brightest at any depth."""
    shape = np.minimum(grid.shape, SIDE)
    sections = acquisition.sections
    if len(sections) == 1:
        return _laid_out(sections[0], channel, shape / grid.shape, shape, BUDGET_VOXELS // 4)
    shape[0] = 3
    scale = shape / (sections[0].shapes[0, 0], *grid.shape[1:])
    shown = np.unique(np.linspace(0, len(sections) - 1, _MOST_SECTIONS).round().astype(int))
    budget = BUDGET_VOXELS // 4 // len(shown)
    return np.array([_laid_out(sections[k], channel, scale, shape, budget).max(0) for k in shown])


def _laid_out(
    section: Section, channel: int, scale: np.ndarray, shape: np.ndarray, budget: int
) -> np.ndarray:
    canvas = np.zeros(shape, np.float32)
    starts = (section.stage_px - section.stage_px.min(axis=0)) * scale
    for tile, start in zip(section.tiles, starts, strict=True):
        box = Box(triple(map(int, start)), triple(map(int, np.ceil(start + tile.shape * scale))))
        box = box.clipped(Box.of(canvas.shape))
        reader = open_tile(tile.files[channel])
        small = read_thumbnail(reader, budget // len(section.tiles), box.shape)
        picks = (np.arange(n) * m // n for n, m in zip(box.shape, small.shape, strict=True))
        np.maximum(canvas[box.slices], small[np.ix_(*picks)], out=canvas[box.slices])
    return canvas
