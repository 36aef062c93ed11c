"""Labelled blocks as a network sees them in a run: on its grid, and normalised."""

from dataclasses import dataclass

import numpy as np

from plaquemap.core.geometry import Box, Grid, Vector, round_up
from plaquemap.core.labelled import LabelledBlock
from plaquemap.core.levels import overview_level
from plaquemap.core.resampling import coarsen, resample
from plaquemap.segmentation import normalisation
from plaquemap.segmentation.tissue import find_tissue


@dataclass(frozen=True)
class View:
    codes: np.ndarray
    """(z, y, x) uint8: see `segmentation.normalisation`."""
    boxes: np.ndarray
    """(n, 6) floats, where voxel i reaches from i to i + 1."""


def view_of(block: LabelledBlock, voxel_um: Vector, steady_noise: bool = False) -> View:
    own = Grid(block.image.shape, block.voxel_um)
    grid = own.resampled(voxel_um)
    image = np.ascontiguousarray(resample(block.image.astype(np.float32), own, grid))
    codes = normalised(image, grid, block.image.dtype.kind != "f", steady_noise)
    return View(codes, block.boxes * np.tile(np.divide(block.voxel_um, voxel_um), 2))


def normalised(
    image: np.ndarray, grid: Grid, whole_numbers: bool, steady_noise: bool
) -> np.ndarray:
    """The codes that the stages of a run make of a whole sample."""
    factor = 2 ** overview_level(grid)
    overview, raw = coarsen(image, factor), normalisation.measure_patches(image)
    tissue = find_tissue(overview, grid.coarsened(factor).voxel_um)
    background = normalisation.settle_background(
        raw,
        coarsen(tissue, normalisation.PATCH // factor),
        normalisation.least_noise(raw.noise, overview, whole_numbers),
    )
    if steady_noise:
        background = normalisation.steady_noise(background)
    whole_cells = Box.of(round_up(grid.shape, (normalisation.CELL,) * 3))
    codes = normalisation.unfold(normalisation.normalise(image, whole_cells, background))
    return codes[Box.of(grid.shape).slices]


def median_box_um(blocks: list[LabelledBlock]) -> np.ndarray:
    sides = [(block.boxes[:, 3:] - block.boxes[:, :3]) * block.voxel_um for block in blocks]
    return np.median(np.concatenate(sides), axis=0)
