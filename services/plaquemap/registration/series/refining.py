"""From a rough cutting to the depths and the tilt at which the sections fit the atlas best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from plaquemap.registration.greedy.likeness import mismatch, overlap, pyramid
from plaquemap.registration.series.chain import TURN_LEAD, centred
from plaquemap.registration.series.planes import AtlasPlanes, Cutting
from plaquemap.registration.series.search import Chained, Guess
from plaquemap.registration.slices import Picture, SliceFit, Warp, register_slices
from plaquemap.registration.slices.fit import Model

_PROBE_PIXELS, _FEWEST_PIXELS, _STIFFNESS = 60, 32, 1.6
# For each round, as a share of the brain's size: 480 µm down to 160 µm in a mouse.
_NUDGES = (0.06, 0.05, 0.04, 0.04, 0.03, 0.03, 0.02, 0.02)
_LEAST_CURVATURE, _BOLDNESS = 0.01, 1.5
_PRIOR = np.diag([0.03, 1, 8, 8, 0.3, 0.3])
"""What it costs to leave the first guess: in the four terms of depth, and the two of tilt."""
_GREATEST_REFIT = 1.35
# As shares of the median score.
_DOUBTFUL, _CREDIBLE = 0.85, 0.5


def refine_cutting(probes: Sequence[Chained], planes: AtlasPlanes, guess: Guess) -> Guess:
    """In turns, fit each probe within its plane, and take a Newton step in depths and tilt.

    Depth is a cubic in the position, as the bulbs and the cerebellum shrink by their own amounts.
    """
    first, size = guess.cutting, planes.size_um
    pixel_um = planes.width_um / _PROBE_PIXELS
    probes = [replace(p, picture=p.picture.prepared(_size(p.picture, pixel_um))) for p in probes]
    offsets = np.array([probe.position_um for probe in probes]) - first.middle_um
    reach_um = max(np.abs(offsets).max(), size / 2)
    bases = np.zeros((len(probes), 3, 6))
    bases[:, 0, :4], bases[:, 1:, 4:] = np.vander(offsets / reach_um, 4, increasing=True), np.eye(2)
    shares = np.zeros(6)
    for nudge in _NUDGES:
        cutting = guess.cutting
        pictures = [_nearest_plane(planes, cutting, probe.position_um) for probe in probes]
        fits = fit_to_planes(probes, pictures, guess, "affine", pixel_um)
        slope, curvature = -_PRIOR @ shares, _PRIOR.copy()
        for probe, warp, basis in zip(probes, _at_one_scale(probes, fits), bases, strict=True):
            rise, bend = _differences(probe, warp, planes, cutting, nudge)
            slope += basis.T @ rise / nudge
            curvature += basis.T * np.maximum(bend, _LEAST_CURVATURE) @ basis / nudge**2
        shares += (_BOLDNESS * np.linalg.solve(curvature, slope)).clip(-nudge, nudge)
        depth = np.r_[first.depth_um, 0, 0] + shares[:4] * size / reach_um ** np.arange(4)
        tilt = 2 * shares[4], 2 * shares[5]
        guess = replace(guess, cutting=Cutting(first.middle_um, tuple(depth), tilt))
    return guess


def _size(section: Picture, pixel_um: float) -> int:
    """Small sections get fewer pixels, since the atlas has no finer texture to match theirs."""
    return max(_FEWEST_PIXELS, round(np.ptp(section.tissue_um, axis=1).max() / pixel_um))


def _at_one_scale(probes: Sequence[Chained], fits: Sequence[SliceFit]) -> Iterator[Warp]:
    """A section's size says how near the brain's tip it is, unless the fit is left to change it."""
    scales = np.sqrt([np.linalg.det(fit.warp.affine) for fit in fits])
    for probe, fit, scale in zip(probes, fits, scales, strict=True):
        factor, about = np.median(scales) / scale, probe.picture.tissue_um.mean(axis=1)
        resized = np.diag([factor, factor, 1])
        resized[:2, 2] = (1 - factor) * about
        yield Warp(fit.warp.affine @ resized)


def _nearest_plane(planes: AtlasPlanes, cutting: Cutting, position_um: float) -> Picture | None:
    """A probe that lies past the atlas's tip is laid on the tip, so that it can be drawn in."""
    inward = np.linspace(position_um, cutting.middle_um, 20)
    return next(filter(None, (planes.picture(cutting, at) for at in inward)), None)


def _differences(
    probe: Chained, warp: Warp, planes: AtlasPlanes, cutting: Cutting, nudge: float
) -> tuple[np.ndarray, np.ndarray]:
    """The first and the negated second difference of a probe's score, in depth and both tilts."""
    points = probe.picture.plane.points_um
    [ours], landed = pyramid(*probe.picture.seen_at(points), 1), warp.of_lattice(points)

    def score(step: np.ndarray) -> float:
        depth = cutting.depth_um[0] + step[0] * planes.size_um, *cutting.depth_um[1:]
        moved = replace(cutting, depth_um=depth, tilt=tuple(cutting.tilt + 2 * step[1:]))
        image, share = planes.seen_at(moved, probe.position_um, landed)
        [theirs] = pyramid(image, share, np.zeros_like(share), 1)
        return mismatch(ours, theirs).agreement * overlap(ours, theirs)

    ahead, behind = (np.array([score(step) for step in np.eye(3) * by]) for by in (nudge, -nudge))
    return (ahead - behind) / 2, 2 * score(np.zeros(3)) - ahead - behind


def fit_to_planes(
    sections: Sequence[Chained],
    planes: Sequence[Picture | None],
    guess: Guess,
    model: Model,
    pixel_um: float,
) -> list[SliceFit]:
    """Each from its pose in the chain, and if that fits worse than most, from any rotation.

    One that would have to be stretched over its plane is left at the series' scale, and scores 0.
    """

    def fit(section: Picture, plane: Picture | None, start: np.ndarray | None) -> SliceFit | None:
        if plane is None:
            return None
        found = register_slices(
            section,
            plane,
            model=model,
            start=start,
            mirrored=False,
            size=_size(section, pixel_um),
            stiffness=_STIFFNESS,
        )
        stretches = np.linalg.svd(found.warp.affine[:2, :2])[1] / guess.scale
        return found if np.abs(np.log(stretches)).max() <= math.log(_GREATEST_REFIT) else None

    fits = []
    for section, plane in zip(sections, planes, strict=True):
        start = centred(
            guess.linear @ section.pose[:2, :2], section.picture, plane or section.picture
        )
        fits.append(fit(section.picture, plane, start) or SliceFit(Warp(start), 0.0, 0.0))
    scores = np.array([each.score for each in fits])
    for index in np.flatnonzero(scores < _DOUBTFUL * np.median(scores)).tolist():
        turned = fit(sections[index].picture, planes[index], None)
        if turned and turned.score > TURN_LEAD * max(scores[index], _CREDIBLE * np.median(scores)):
            fits[index] = turned
    return fits
