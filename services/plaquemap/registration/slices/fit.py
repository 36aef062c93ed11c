"""One picture onto another: rigid from any rotation, affine, then diffeomorphic."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from plaquemap.core.errors import RegistrationError
from plaquemap.registration.greedy.flow import fit_flow
from plaquemap.registration.greedy.kernels import lattice, transformed
from plaquemap.registration.greedy.likeness import mismatch, overlap, pyramid
from plaquemap.registration.greedy.linear import LinearModel, fit_linear
from plaquemap.registration.slices import search
from plaquemap.registration.slices.landmarks import warp_by_landmarks
from plaquemap.registration.slices.picture import Picture
from plaquemap.registration.slices.warp import Warp

Model = Literal["rigid", "similarity", "affine", "diffeomorphic"]
_TRIAL_SIZE = 80
_COARSEST = 24
_HOPELESS = 0.8
MIRROR_LEAD = 0.01
"""A section is taken to be mirrored only if that raises its score by this much."""


@dataclass(frozen=True)
class SliceFit:
    warp: Warp
    """From the sample to the target."""
    agreement: float
    """Of the inner anatomy, from 0 to 1. Unrelated tissue reaches about 0.3."""
    overlap: float
    """The Dice coefficient of the outlines."""
    mirror_margin: float = math.inf
    """By how much this side up fits better than the other, if both were tried."""

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.warp.affine) < 0)

    @property
    def score(self) -> float:
        return self.agreement * self.overlap


def register_slices(
    sample: Picture,
    target: Picture,
    *,
    model: Model = "diffeomorphic",
    start: np.ndarray | None = None,
    mirrored: bool | None = None,
    landmarks: np.ndarray | None = None,
    size: int = 256,
    stiffness: float = 1.0,
) -> SliceFit:
    """Align two pictures of any contrast, at a resolution of `size` pixels along the tissue.

    The fit begins from (n, 2, 2) `landmarks` (each on the sample, then on the target), or from the
    (3, 3) `start`. Without either, all rotations are tried, and both sides unless `mirrored` says.
    """
    if not (sample.mask.any() and target.mask.any()):
        raise RegistrationError("A picture without tissue cannot be registered. Check its mask.")
    given = _Pair(sample, target)
    pair = given.prepared(size)
    bend, margin = model == "diffeomorphic", math.inf
    if landmarks is not None:
        warp = warp_by_landmarks(landmarks, pair.sample.plane, bend)
    else:
        if start is None:
            start, margin = _find_pose(given, model, mirrored)
        warp = pair.linear(start, model)
    if bend:
        warp = pair.bent(warp, stiffness, landmarks)
    return replace(pair.judged(warp), mirror_margin=margin)


def _find_pose(pair: _Pair, model: Model, mirrored: bool | None) -> tuple[np.ndarray, float]:
    """Brains are nearly symmetric, so each likely pose gets a small fit of its own."""
    tiny, small = pair.prepared(search.SIZE), pair.prepared(_TRIAL_SIZE)
    fits = [
        small.judged(small.linear(pose, model))
        for side in ((False, True) if mirrored is None else (mirrored,))
        for pose in search.guess_poses(tiny.sample, tiny.target, side, model != "rigid")
    ]
    if model == "diffeomorphic":
        least = _HOPELESS * max(fit.score for fit in fits)
        fits = [small.judged(small.bent(f.warp, 1.3)) if f.score >= least else f for f in fits]
    best = max(fits, key=lambda fit: fit.score - MIRROR_LEAD * fit.mirrored)
    leads = [best.score - fit.score for fit in fits if fit.mirrored != best.mirrored]
    return best.warp.affine, min(leads, default=math.inf)


@dataclass(frozen=True)
class _Pair:
    """Once prepared, the two are compared on the sample's pixels."""

    sample: Picture
    target: Picture

    def prepared(self, size: int) -> _Pair:
        return _Pair(self.sample.prepared(size), self.target.prepared(size))

    @property
    def levels(self) -> int:
        return max(2, int(math.log2(max(self.sample.mask.shape) / _COARSEST)) + 1)

    def pyramids(self, warp: Warp, levels: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        points = self.sample.plane.points_um
        ours, theirs = self.sample.seen_at(points), self.target.seen_at(warp.of_lattice(points))
        return pyramid(*ours, levels), pyramid(*theirs, levels)

    def linear(self, start: np.ndarray, model: Model) -> Warp:
        kind: LinearModel = "affine" if model == "diffeomorphic" else model
        # What the finest level would add to an affine, the flow finds anyway.
        steps = (0 if model == "diffeomorphic" else 6, *(12,) * (self.levels - 1))
        found = fit_linear(*self.pyramids(Warp(start), self.levels), kind, steps)
        to_um = self.sample.plane.to_um
        return Warp(start @ to_um @ found @ np.linalg.inv(to_um))

    def bent(self, warp: Warp, stiffness: float, landmarks: np.ndarray | None = None) -> Warp:
        plane = self.sample.plane
        pins = None if landmarks is None else plane.to_index(landmarks[:, 0].T).T
        steps = (12, *(20,) * max(1, self.levels - 2))
        field = fit_flow(*self.pyramids(warp, len(steps)), steps, stiffness, pins)
        landed = warp.of_lattice(transformed(plane.to_um, lattice(plane.shape) + field))
        return Warp.through(warp.affine, plane, landed)

    def judged(self, warp: Warp) -> SliceFit:
        [ours], [theirs] = self.pyramids(warp, 1)
        return SliceFit(warp, mismatch(ours, theirs).agreement, overlap(ours, theirs))
