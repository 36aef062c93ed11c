"""Registering a sample to an atlas, and carrying the atlas's labels to it."""

from dataclasses import dataclass

import numpy as np

from plaquemap.core.alignment import Alignment, CarriedAtlas
from plaquemap.core.atlas import ATLAS_ORIENTATION, LEFT, RIGHT, Atlas
from plaquemap.core.corrections import Landmarks
from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.warping import pull_labels
from plaquemap.registration.fit import register_images
from plaquemap.registration.quality import Quality

_SIDES = {"left": LEFT, "right": RIGHT}
# A side's tissue over the other's. A cut seldom follows the midline exactly.
_SLIVER, _WHOLE_SIDE = 0.25, 0.6


@dataclass(frozen=True)
class AtlasFit:
    carried: CarriedAtlas
    quality: Quality
    problem: str | None
    """Why the fit must not be used, with the likely cause."""


def register_to_atlas(
    image: Volume,
    tissue: np.ndarray,
    atlas: Atlas,
    hemisphere: str | None = None,
    threads: int = 1,
    landmarks: Landmarks = (),
) -> AtlasFit:
    """Fit whatever part of a brain there is. `hemisphere` is checked against it, if given."""
    assert image.orientation is not None
    template = Volume(atlas.template, atlas.grid, ATLAS_ORIENTATION)
    fit = register_images(image, tissue, template, atlas.annotation > 0, landmarks)
    carried = carry_atlas(atlas, fit.alignment, image.grid, image.orientation, threads)
    problem = fit.problem or _wrong_hemisphere(carried.hemispheres, tissue, hemisphere)
    if hemisphere in _SIDES and not problem:
        for labels, sides in zip(carried.annotation.data, carried.hemispheres, strict=True):
            labels[sides != _SIDES[hemisphere]] = 0
            sides[labels == 0] = 0
    return AtlasFit(carried, fit.quality, problem)


def carry_atlas(
    atlas: Atlas, alignment: Alignment, grid: Grid, orientation: str, threads: int = 1
) -> CarriedAtlas:
    arrays = [atlas.annotation, atlas.hemispheres]
    annotation, hemispheres = pull_labels(arrays, atlas.grid, grid, alignment.to_target, threads)
    for labels, sides in zip(annotation, hemispheres, strict=True):
        sides[labels == 0] = 0
    return CarriedAtlas(alignment, Volume(annotation, grid, orientation), hemispheres)


def _wrong_hemisphere(hemispheres: np.ndarray, tissue: np.ndarray, given: str | None) -> str | None:
    if given is None:
        return None
    planes = zip(hemispheres, tissue, strict=True)
    voxels = np.sum([np.bincount(sides[inside], minlength=3) for sides, inside in planes], axis=0)
    lesser, greater = sorted(_SIDES, key=lambda side: voxels[_SIDES[side]])
    ratio = voxels[_SIDES[lesser]] / max(1, voxels[_SIDES[greater]])
    if given == "both":
        if ratio < _SLIVER:
            return f"The sample holds only the {greater} hemisphere. Give --hemisphere {greater}."
    elif ratio > _WHOLE_SIDE:
        return f"The sample holds both hemispheres, not just the {given}. Give --hemisphere both."
    elif given == lesser:
        return (
            f"With this orientation the sample is a {greater} hemisphere, not a {given} one. "
            "Exchange l and r in --orientation, or correct --hemisphere."
        )
    return None
