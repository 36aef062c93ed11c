"""From a rough cutting to the depths and the tilt at which the sections fit the atlas best."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import optimize

from plaquemap.registration.greedy.likeness import agreement, overlap, pyramid
from plaquemap.registration.series.chain import centred
from plaquemap.registration.series.planes import AtlasPlanes, Cutting
from plaquemap.registration.series.search import Guess, Probe
from plaquemap.registration.slices import Picture, SliceFit, Warp, register_slices
from plaquemap.registration.slices.fit import Model

_PROBE_SIZE, _STIFFNESS = 56, 1.6
_ROUNDS, _EVALUATIONS = 4, 55
_STEP = 0.04
"""As a share of the brain's size."""
_BEND_COST = 0.004
_GREATEST_REFIT = 1.35

_Fitted = tuple[float, np.ndarray, np.ndarray]
"""A probe's position, its texture and outline, and where its pixels lie in its plane."""


def refine_cutting(probes: Sequence[Probe], planes: AtlasPlanes, guess: Guess) -> Cutting:
    """In turns, fit each probe within its plane, and adjust the planes' depths and tilt.

    Depth is a cubic in the position, as the bulbs and the cerebellum shrink by their own amounts.
    """
    first, step_um = guess.cutting, _STEP * planes.size_um
    reach_um = max(np.ptp([probe.position_um for probe in probes]) / 2, planes.size_um / 2)

    def cutting(steps: np.ndarray) -> Cutting:
        depth = np.r_[first.depth_um, 0, 0] + steps[:4] * step_um / reach_um ** np.arange(4)
        return Cutting(first.middle_um, tuple(depth), (2 * _STEP * steps[4], 2 * _STEP * steps[5]))

    def cost(steps: np.ndarray, fitted: list[_Fitted]) -> float:
        total = 0.0
        for position_um, ours, points_um in fitted:
            image, share = planes.seen_at(cutting(steps), position_um, points_um)
            [theirs] = pyramid(image, share, np.zeros_like(share), 1)
            total += agreement(ours, theirs) * overlap(ours, theirs)
        return -total * (1 - _BEND_COST * steps[2:4] @ steps[2:4])

    steps = np.zeros(6)
    for _ in range(_ROUNDS):
        fitted = list(_fit_probes(probes, planes, cutting(steps), guess))
        options = {"initial_simplex": steps + np.eye(7, 6, -1), "maxfev": _EVALUATIONS}
        steps = optimize.minimize(cost, steps, (fitted,), "Nelder-Mead", options=options).x
    return cutting(steps)


def fit_to_plane(
    section: Picture, pose: np.ndarray, plane: Picture | None, guess: Guess, model: Model, size: int
) -> SliceFit:
    """Left at the series' scale and scored 0 if it would have to be stretched over the plane."""
    start = centred(guess.linear @ pose[:2, :2], section, plane or section)
    if plane:
        fit = register_slices(
            section, plane, model=model, start=start, size=size, stiffness=_STIFFNESS
        )
        stretches = np.linalg.svd(fit.warp.affine[:2, :2])[1] / guess.scale
        if np.abs(np.log(stretches)).max() <= math.log(_GREATEST_REFIT):
            return fit
    return SliceFit(Warp(start), 0.0, 0.0)


def _fit_probes(
    probes: Sequence[Probe], planes: AtlasPlanes, cutting: Cutting, guess: Guess
) -> Iterator[_Fitted]:
    for probe in probes:
        # One that lies past the atlas's tip is laid on the tip, so that it can be drawn in.
        inward = np.linspace(probe.position_um, cutting.middle_um, 20)
        plane = next(filter(None, (planes.picture(cutting, at) for at in inward)), None)
        small = probe.picture.prepared(_PROBE_SIZE)
        fit = fit_to_plane(small, probe.pose, plane, guess, "affine", _PROBE_SIZE)
        [ours] = pyramid(*small.seen_at(small.plane.points_um), 1)
        yield probe.position_um, ours, fit.warp.of_lattice(small.plane.points_um)
