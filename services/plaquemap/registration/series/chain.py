"""Aligning each section rigidly to its neighbour."""

from collections.abc import Sequence

import numpy as np

from plaquemap.registration.slices import Picture, SliceFit, register_slices

_SIZE = 64
_USUAL_SHARE, _RECENT = 0.9, 5
# Pieces of a brain are round, so a turn must earn its place against lying like the neighbour.
TURN_LEAD = 1.1
_FAIR_OVERLAP, _MOST_SKIPPED = 0.75, 2


def chain_poses(sections: Sequence[Picture]) -> np.ndarray:
    """(n, 3, 3), from each section to the largest. They drift, but slowly."""
    small = [section.prepared(_SIZE) for section in sections]
    start = int(np.argmax([area_um2(section) for section in small]))
    poses = np.tile(np.eye(3), (len(small), 1, 1))
    for onward in (range(start + 1, len(small)), range(start - 1, -1, -1)):
        guide, scores = start, [1.0] * _RECENT
        for index in onward:
            fit = _fit(small[index], small[guide], _USUAL_SHARE * np.median(scores[-_RECENT:]))
            scores.append(fit.score)
            poses[index] = poses[guide] @ fit.warp.affine
            # A fragment must not lead all the sections behind it astray.
            if fit.overlap >= _FAIR_OVERLAP or abs(index - guide) > _MOST_SKIPPED:
                guide = index
    return poses


def area_um2(section: Picture) -> float:
    return np.count_nonzero(section.mask) * section.pixel_um[0] * section.pixel_um[1]


def centred(linear: np.ndarray, sample: Picture, target: Picture) -> np.ndarray:
    """The (3, 3) matrix with this (2, 2) part that lays centre on centre."""
    shift = target.tissue_um.mean(axis=1) - linear @ sample.tissue_um.mean(axis=1)
    return np.vstack([np.c_[linear, shift], [0, 0, 1]])


def _fit(section: Picture, guide: Picture, enough: float) -> SliceFit:
    """Other rotations are only searched if the section does not score `enough` as it lies."""
    start = centred(np.eye(2), section, guide)
    alike = register_slices(section, guide, model="rigid", start=start, size=_SIZE)
    if alike.score >= enough:
        return alike
    turned = register_slices(section, guide, model="rigid", mirrored=False, size=_SIZE)
    return turned if turned.score > TURN_LEAD * alike.score else alike
