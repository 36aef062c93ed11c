"""From a rough pose to a dense mapping, without covering up what is missing."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from plaquemap.core.alignment import Mapping
from plaquemap.core.geometry import Grid, triple
from plaquemap.core.warping import pull_labels
from plaquemap.registration.agreement import pick_points, texture_agreement
from plaquemap.registration.brain import Brain
from plaquemap.registration.elastix import Task, fit_affine, fit_bspline
from plaquemap.registration.mappings import affine_mapping

_OUTLINE_STEP = 1.0
_POINTS = 20_000
# As shares of the brain's size.
_SURROUND = 0.05
_ROOM = 0.12
_THICK = 0.04
_FIELD_VOXEL = 0.025


def refine(sample: Brain, target: Brain, affine: np.ndarray) -> Mapping:
    """The mapping from the sample to the target that elastix finds from a starting affine."""
    ours, theirs = _with_outline(sample), _with_room(_with_outline(target))
    affines = [affine]
    for _ in range(2):  # What counts as missing depends on the fit so far.
        affines.append(fit_affine(_task(ours, theirs, affines[-1])))
    # With part of the outline gone, elastix can drift off, so a second measure picks the best.
    points = pick_points(sample.interior, sample.grid, _POINTS)
    landed = np.array([affine_mapping(candidate)(points) for candidate in affines])
    affine = affines[texture_agreement(sample, target, points, landed).argmax()]
    step = max(_FIELD_VOXEL * sample.size_um, min(sample.grid.voxel_um))
    return fit_bspline(_task(ours, theirs, affine), sample.grid.resampled((step, step, step)))


def _with_outline(brain: Brain) -> Brain:
    """Lift all tissue above the surround, so that dark tissue is never taken for it."""
    step = ndimage.gaussian_filter(brain.mask.astype(np.float32), 0.5)
    return replace(brain, image=brain.image + _OUTLINE_STEP * step)


def _with_room(target: Brain) -> Brain:
    """Atlases are cropped tightly. elastix ignores what lands beyond, so drifting out would pay."""
    margin = np.ceil(target.voxels(_ROOM)).astype(int)
    widths = np.stack([margin, margin], axis=1)
    image = np.pad(target.image, widths, mode="edge")
    grid = Grid(triple(image.shape), target.grid.voxel_um, triple(target.grid.to_um(-margin)))
    return Brain(image, np.pad(target.mask, widths), grid)


def _task(sample: Brain, target: Brain, affine: np.ndarray) -> Task:
    """Compare the tissue and its surround, except near thick parts that only one brain has.

    A cut face looks like the brain's surface, and would pull the target's surface to itself. So
    it gets no say, and is painted over for the sake of the blurred levels of the pyramid.
    """
    [expected] = pull_labels([target.mask], target.grid, sample.grid, affine_mapping(affine))
    thick, reach = sample.window(_THICK), sample.window(_THICK + _SURROUND)

    def near_thick(mask: np.ndarray) -> np.ndarray:
        return ndimage.maximum_filter(ndimage.minimum_filter(mask, thick), reach)

    near_missing = near_thick(expected & ~sample.mask)
    unmatched = near_missing | near_thick(sample.mask & ~expected)
    compared = ndimage.maximum_filter(sample.mask, sample.window(_SURROUND)) & ~unmatched
    compared |= sample.interior & expected
    painted = near_missing & expected & ~sample.interior
    image = np.where(painted, np.float32(1 + _OUTLINE_STEP), sample.image)
    return Task(replace(sample, image=image), target, affine, compared)
