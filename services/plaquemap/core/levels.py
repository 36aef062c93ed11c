"""The voxel sizes at which a sample is worked on."""

import math

from plaquemap.core.geometry import Grid, Vector, triple

MODEL_VOXEL_UM = 4.0
_SHIPPED_UM = (MODEL_VOXEL_UM,) * 3
_SMALLEST_OBJECT = 2.5
"""Across, in a model's voxels."""
_SMALL_OVERVIEW_VOXELS = 2**23
_LARGEST_OVERVIEW_VOXELS = 2**26
_DEEPEST_OVERVIEW = 5
"""An overview's voxel must not span shards, or patches of the background."""
MOST_WORKING_VOXELS = _LARGEST_OVERVIEW_VOXELS * 8**_DEEPEST_OVERVIEW


def resolves_plaques(sample_grid: Grid, model_um: Vector = _SHIPPED_UM) -> bool:
    """Whether the voxels are no larger than the smallest deposit that a model knows."""
    return sample_grid.voxel_um3 <= math.prod(_SMALLEST_OBJECT * size for size in model_um)


def working_grid(sample_grid: Grid, model_um: Vector = _SHIPPED_UM) -> Grid:
    """The grid that the detector sees.

    Enlarging an image that cannot show plaques would multiply the work and reveal nothing, so
    such an image keeps its own voxel size along the axis that is finest for the model.
    """
    if resolves_plaques(sample_grid, model_um):
        return sample_grid.resampled(model_um)
    scale = min(own / size for own, size in zip(sample_grid.voxel_um, model_um, strict=True))
    return sample_grid.resampled(triple(max(1.0, scale) * size for size in model_um))


def overview_level(grid: Grid) -> int:
    """How many times the working grid is halved to give an overview that fits in memory."""
    level = 0
    while True:
        overview = grid.coarsened(2**level)
        voxel_um3, voxels = overview.voxel_um3, math.prod(overview.shape)
        deepest = level >= _DEEPEST_OVERVIEW
        limit = (
            _LARGEST_OVERVIEW_VOXELS if deepest or voxel_um3 >= 32**3 else _SMALL_OVERVIEW_VOXELS
        )
        if (deepest or voxel_um3 >= 16**3) and voxels <= limit:
            return level
        level += 1
