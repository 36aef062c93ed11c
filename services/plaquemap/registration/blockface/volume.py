"""The blockface volume onto an MRI or an atlas: rigid, affine, then diffeomorphic."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from plaquemap.core.alignment import Mapping
from plaquemap.core.geometry import Grid, Volume, triple
from plaquemap.core.resampling import resample
from plaquemap.core.warping import pull_image
from plaquemap.registration.blockface.mri import made_solid
from plaquemap.registration.brain import Brain, size_um
from plaquemap.registration.fit import Fit, register_images
from plaquemap.registration.greedy.flow import fit_flow
from plaquemap.registration.greedy.kernels import transformed
from plaquemap.registration.greedy.likeness import pyramid
from plaquemap.registration.greedy.linear import LinearModel, fit_linear
from plaquemap.registration.mappings import affine_mapping
from plaquemap.registration.quality import SCALE_RANGE, find_problem

_MOST_SHRUNK = 0.5
"""Celloidin and paraffin shrink a brain further than clearing does."""
_SULCUS, _MOST_SIDE = 0.04, 170
_LINEAR_STEPS: dict[LinearModel, tuple[int, ...]] = {"similarity": (0, 0, 8), "affine": (0, 5, 8)}
_FLOW_STEPS = (8, 25, 15)


def solid_block(mask: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    """With ventricles and sulci, as an MRI's brain mask has them. On coarser, even voxels."""
    size = size_um(mask, grid)
    coarse = grid.resampled(triple(max(size / 100, length) for length in grid.voxel_um))
    shares = resample(mask.astype(np.float32), grid, coarse)
    return made_solid(shares > 0.5, coarse, _SULCUS * size), coarse


def fluid_share(mask: np.ndarray, grid: Grid, solid: np.ndarray, coarse: Grid) -> Volume:
    """What the photographs show to be no tissue, in the brain and just around it."""
    reach = round(_SULCUS * size_um(solid, coarse) / coarse.voxel_um[1])
    near = ndimage.maximum_filter(solid, 2 * reach + 1, axes=(1, 2))
    return Volume(near * (1 - resample(mask.astype(np.float32), grid, coarse)), coarse)


def register_block(block: Volume, solid: np.ndarray, target: Volume, brain: np.ndarray) -> Fit:
    fit = register_images(block, solid, target, brain, method=_refine)
    scale = np.cbrt(np.prod(fit.quality.scale))
    if _MOST_SHRUNK <= scale < SCALE_RANGE[0] and fit.problem == find_problem(fit.quality):
        return replace(fit, problem=find_problem(replace(fit.quality, scale=(1.0, 1.0, 1.0))))
    return fit


def _refine(sample: Brain, target: Brain, affine: np.ndarray) -> Mapping:
    coarser = np.cbrt(max(sample.grid.voxel_um3, target.grid.voxel_um3 / np.linalg.det(affine)))
    voxel = max(float(coarser), max(sample.grid.extent_um) / _MOST_SIDE)
    grid = sample.grid.resampled((voxel, voxel, voxel))
    to_um = np.vstack([np.c_[np.diag(grid.voxel_um), grid.origin_um], [0, 0, 0, 1]])
    fixed = _described(sample, grid, np.eye(4))
    for model, steps in _LINEAR_STEPS.items():
        found = fit_linear(fixed, _described(target, grid, affine), model, steps)
        affine = affine @ to_um @ found @ np.linalg.inv(to_um)
    field = fit_flow(fixed, _described(target, grid, affine), _FLOW_STEPS)
    turn = np.diag([voxel, voxel, voxel, 0]) @ affine @ np.diag([1, 1, 1, 0])
    return Mapping(affine, transformed(turn, field), grid)


def _described(brain: Brain, grid: Grid, affine: np.ndarray) -> list[np.ndarray]:
    image, mask = (
        pull_image(Volume(values.astype(np.float32), brain.grid), grid, affine_mapping(affine))
        for values in (brain.image, brain.mask)
    )
    return pyramid(image, mask, np.zeros_like(mask), len(_FLOW_STEPS))
