"""A quick look at a slide, for `check`."""

import math

import numpy as np

from plaquemap.core.geometry import Box, triple
from plaquemap.core.series import Slide, coarser_plane
from plaquemap.formats.slides import open_slide
from plaquemap.formats.slides.mosaics import open_mosaic
from plaquemap.formats.slides.reader import SlideReader
from plaquemap.formats.slides.resampled import read_from_pyramid

_SIDE, _MOST_SIDE_READ = 512, 8192


def read_slide_thumbnail(slide: Slide) -> tuple[np.ndarray, float, bool]:
    """Its colours, their pixel size, and whether they show all of it rather than its middle."""
    reader: SlideReader
    if slide.tiles:
        unstitched = {"positions": slide.tiles.sections[0].stage_px, "flat_fields": [None] * 3}
        reader = open_mosaic(slide.tiles, unstitched)
    else:
        reader = open_slide(slide.path)
    longest = max(reader.shape)
    shown = min(longest, _MOST_SIDE_READ * reader.shrunk(longest / _SIDE)[1])
    grid = coarser_plane(slide.grid, math.ceil(shown / _SIDE))
    start = np.maximum(np.subtract(grid.shape, _SIDE) // 2, 0)
    box = Box(triple(start.tolist()), triple((start + _SIDE).tolist())).clipped(Box.of(grid.shape))
    return read_from_pyramid(reader, slide.grid, grid, box), grid.voxel_um[2], shown == longest
