"""The blockface volume onto an MRI or an atlas: rigid, affine, then diffeomorphic."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from plaquemap.core.alignment import Mapping
from plaquemap.core.geometry import Grid, Volume, triple
from plaquemap.core.orientation import mirrored
from plaquemap.core.resampling import resample
from plaquemap.core.warping import pull_image
from plaquemap.registration.blockface.mri import made_solid
from plaquemap.registration.brain import Brain, size_um
from plaquemap.registration.fit import Fit, register_images
from plaquemap.registration.greedy.flow import fit_flow
from plaquemap.registration.greedy.kernels import interpolate, lattice, transformed
from plaquemap.registration.greedy.likeness import mismatch, pyramid
from plaquemap.registration.greedy.linear import LinearModel, fit_linear
from plaquemap.registration.mappings import affine_mapping
from plaquemap.registration.quality import SCALE_RANGE, find_problem

_MOST_SHRUNK = 0.5
"""Celloidin and paraffin shrink a brain further than clearing does."""
_SULCUS, _THICK, _MOST_SIDE = 0.04, 0.05, 170
_LINEAR_STEPS: dict[LinearModel, tuple[int, ...]] = {"similarity": (0, 5), "affine": (0, 8)}
_MIRROR_LEAD = 0.03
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


def register_block(
    block: Volume, solid: np.ndarray, target: Volume, brain: np.ndarray, same_brain: bool
) -> Fit:
    """Against the `same_brain`, unlike against an atlas, a mirror image can be noticed."""
    mirror_leads = []

    def refine(ours: Brain, theirs: Brain, affine: np.ndarray) -> Mapping:
        fitter = _Fitter(ours, theirs, affine)
        affine, agreement = fitter.linear(fitter.linear(affine, "similarity")[0], "affine")
        if same_brain:
            mirror_leads.append(fitter.linear(_mirror(theirs) @ affine, "affine")[1] - agreement)
        return fitter.bent(affine)

    fit = register_images(block, solid, target, brain, method=refine)
    scale = np.cbrt(np.prod(fit.quality.scale))
    if _MOST_SHRUNK <= scale < SCALE_RANGE[0] and fit.problem == find_problem(fit.quality):
        fit = replace(fit, problem=find_problem(replace(fit.quality, scale=(1.0, 1.0, 1.0))))
    if same_brain and block.orientation and not fit.problem and mirror_leads[0] > _MIRROR_LEAD:
        cure = f"If the MRI's header is right, give --orientation {mirrored(block.orientation)}."
        return replace(fit, problem=f"Its mirror image fits the MRI clearly better. {cure}")
    return fit


def _mirror(brain: Brain) -> np.ndarray:
    matrix = np.diag([1.0, 1, -1, 1])
    matrix[2, 3] = 2 * brain.grid.to_um(np.array(ndimage.center_of_mass(brain.mask)))[2]
    return matrix


class _Fitter:
    """Compares two brains on cubic voxels in the sample, no finer than either brain's own."""

    def __init__(self, sample: Brain, target: Brain, affine: np.ndarray) -> None:
        coarser = np.cbrt(max(sample.grid.voxel_um3, target.grid.voxel_um3 / np.linalg.det(affine)))
        voxel = max(float(coarser), max(sample.grid.extent_um) / _MOST_SIDE)
        self._grid, self._target = sample.grid.resampled((voxel, voxel, voxel)), target
        self._to_um = np.vstack([np.c_[voxel * np.eye(3), self._grid.origin_um], [0, 0, 0, 1]])
        image, mask = _pulled(sample, self._grid, np.eye(4))
        # The cut face of a hemisphere or a slab is no surface of the brain.
        missing = (_pulled(target, self._grid, affine)[1] > 0.5) & (mask < 0.5)
        side = (
            2 * max(1, round(_THICK * target.size_um / np.cbrt(np.linalg.det(affine)) / voxel)) + 1
        )
        unseen = ndimage.maximum_filter(ndimage.minimum_filter(missing, side), side)
        self._fixed = pyramid(image, mask, unseen, len(_FLOW_STEPS))

    def linear(self, affine: np.ndarray, model: LinearModel) -> tuple[np.ndarray, float]:
        """A better affine, and its agreement."""
        moving = self._moving(affine)
        found = fit_linear(self._fixed, moving, model, _LINEAR_STEPS[model])
        halved = transformed(found, 2 * lattice(self._fixed[1].shape[1:])) / 2
        agreement = mismatch(self._fixed[1], interpolate(moving[1], halved)).agreement
        return affine @ self._to_um @ found @ np.linalg.inv(self._to_um), agreement

    def bent(self, affine: np.ndarray) -> Mapping:
        field = fit_flow(self._fixed, self._moving(affine), _FLOW_STEPS)
        turn = affine @ self._to_um @ np.diag([1, 1, 1, 0])
        return Mapping(affine, transformed(turn, field), self._grid)

    def _moving(self, affine: np.ndarray) -> list[np.ndarray]:
        image, mask = _pulled(self._target, self._grid, affine)
        return pyramid(image, mask, np.zeros_like(mask), len(_FLOW_STEPS))


def _pulled(brain: Brain, grid: Grid, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    image, mask = (
        pull_image(Volume(values.astype(np.float32), brain.grid), grid, affine_mapping(affine))
        for values in (brain.image, brain.mask)
    )
    return image, mask
