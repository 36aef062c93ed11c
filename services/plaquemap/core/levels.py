"""The voxel sizes at which a sample is worked on."""

import math

from plaquemap.core.geometry import Grid

MODEL_VOXEL_UM = 4.0
_COARSEST_RESOLVING_UM = 10.0
_SMALL_OVERVIEW_VOXELS = 2**23
_LARGEST_OVERVIEW_VOXELS = 2**26


def resolves_plaques(sample_grid: Grid) -> bool:
    """Whether the voxels are no larger than the smallest deposit."""
    return sample_grid.voxel_um3 <= _COARSEST_RESOLVING_UM**3


def working_grid(sample_grid: Grid, model_voxel_um: float = MODEL_VOXEL_UM) -> Grid:
    """The grid that the detector sees.

    Enlarging an image that cannot show plaques would multiply the work and reveal nothing, so
    such an image keeps its finest voxel size.
    """
    voxel_um = model_voxel_um
    if not resolves_plaques(sample_grid):
        voxel_um = max(voxel_um, min(sample_grid.voxel_um))
    return sample_grid.resampled((voxel_um, voxel_um, voxel_um))


def overview_level(grid: Grid) -> int:
    """How many times the working grid is halved to give an overview that fits in memory."""
    level = 0
    while True:
        overview = grid.coarsened(2**level)
        voxel_um, voxels = min(overview.voxel_um), math.prod(overview.shape)
        limit = _LARGEST_OVERVIEW_VOXELS if voxel_um >= 32 else _SMALL_OVERVIEW_VOXELS
        if voxel_um >= 16 and voxels <= limit:
            return level
        level += 1
