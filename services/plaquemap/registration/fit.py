"""Registering one brain to another, and deciding whether the result can be used."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from plaquemap.core.alignment import Alignment, Mapping
from plaquemap.core.atlas import ATLAS_ORIENTATION
from plaquemap.core.corrections import Landmarks
from plaquemap.core.errors import RegistrationError
from plaquemap.core.geometry import Volume
from plaquemap.core.orientation import ALL_ORIENTATIONS, mirrored, reorient, reorient_volume, turn
from plaquemap.registration.brain import Brain, prepare_brain
from plaquemap.registration.elastix import LostOverlap
from plaquemap.registration.landmarks import bend, misses_um, pose_from
from plaquemap.registration.mappings import affine_mapping, invert, turn_back
from plaquemap.registration.pose import Pose, find_poses
from plaquemap.registration.quality import Quality, assess, find_problem
from plaquemap.registration.refine import refine

_CLOSE_RIVAL = 0.9
_CLEAR_LEAD = 0.05

Refinement = Callable[[Brain, Brain, np.ndarray], Mapping]
"""From a rough affine to a dense mapping."""


@dataclass(frozen=True)
class Fit:
    alignment: Alignment
    quality: Quality
    problem: str | None
    """Why the fit must not be used, with the likely cause."""


def register_images(
    image: Volume,
    tissue: np.ndarray,
    target: Volume,
    target_tissue: np.ndarray,
    landmarks: Landmarks = (),
    method: Refinement = refine,
) -> Fit:
    """Align two brains. If neither has an orientation, they are taken to lie the same way."""
    sample, into_sample = prepare_in_asr(image, tissue, "sample")
    model, into_model = prepare_in_asr(target, target_tissue, "target")
    poses = find_poses(sample, model)
    claimed = next(pose for pose in poses if pose.orientation == ATLAS_ORIENTATION)
    mapping, quality = _attempt(sample, model, claimed, method)
    if landmarks:
        turns = np.array([into_sample, into_model])[:, :3]
        pairs = np.einsum("sij,nsj->nsi", turns[..., :3], landmarks) + turns[..., 3]
        mapping, quality = _corrected(sample, model, mapping, pairs)
    better = _better_orientation(sample, model, poses, claimed, quality, method)

    code = image.orientation or ATLAS_ORIENTATION
    scale = np.abs(turn(ATLAS_ORIENTATION, code)) @ quality.scale
    quality = replace(quality, scale=tuple(scale.tolist()))
    alignment = turn_back(Alignment(mapping, invert(mapping, model.grid)), into_sample, into_model)
    problem = _wrong_orientation(image.orientation, better) if better else find_problem(quality)
    return Fit(alignment, quality, problem)


def prepare_in_asr(image: Volume, tissue: np.ndarray, role: str) -> tuple[Brain, np.ndarray]:
    """Turning comes before all else, so every orientation of one image gives the same fit."""
    code = image.orientation or ATLAS_ORIENTATION
    turned, matrix = reorient_volume(replace(image, orientation=code), ATLAS_ORIENTATION)
    brain = prepare_brain(turned, reorient(tissue, code, ATLAS_ORIENTATION))
    if brain is None:
        raise RegistrationError(
            f"No brain was found in the {role}: it is blank, or holds only specks. "
            "Register a channel that shows the tissue, such as autofluorescence."
        )
    return brain, matrix


def _attempt(
    sample: Brain, target: Brain, pose: Pose, method: Refinement = refine
) -> tuple[Mapping, Quality]:
    try:
        mapping = method(sample, target, pose.affine)
    except LostOverlap:
        mapping = affine_mapping(pose.affine)
        return mapping, replace(assess(sample, target, mapping), agreement=0.0)
    return mapping, assess(sample, target, mapping)


def _corrected(
    sample: Brain, target: Brain, mapping: Mapping, pairs: np.ndarray
) -> tuple[Mapping, Quality]:
    """Enough landmarks also give a start of their own, for a fit that went astray."""
    if (affine := pose_from(pairs, target.size_um)) is not None:
        other, _ = _attempt(sample, target, Pose(affine, ATLAS_ORIENTATION, 0))
        if misses_um(other, pairs).mean() < misses_um(mapping, pairs).mean() / 2:
            mapping = other
    mapping = bend(mapping, pairs, sample, target)
    return mapping, assess(sample, target, mapping)


def _better_orientation(
    sample: Brain,
    target: Brain,
    poses: list[Pose],
    claimed: Pose,
    quality: Quality,
    method: Refinement,
) -> str | None:
    """A brain is round enough to fit upside down, so a close rival gets a full fit of its own."""
    rival = next(pose for pose in poses if pose.orientation != ATLAS_ORIENTATION)
    if rival.score < _CLOSE_RIVAL * claimed.score:
        return None
    _, theirs = _attempt(sample, target, rival, method)
    leads = theirs.agreement > quality.agreement + _CLEAR_LEAD
    return rival.orientation if leads and theirs.same_anatomy else None


def _wrong_orientation(given: str | None, found: str) -> str:
    if given is None:
        return (
            "The two images do not lie the same way. Say how each lies, with --orientation and "
            "--to-orientation."
        )
    wanted = turn(found, ATLAS_ORIENTATION) @ turn(given, ATLAS_ORIENTATION)
    code = next(c for c in ALL_ORIENTATIONS if (turn(c, ATLAS_ORIENTATION) == wanted).all())
    return (
        f"The orientation {given} is probably wrong: the sample fits better as {code} or "
        f"{mirrored(code)}. These two are mirror images, which no fit can tell apart. Give the one "
        "that has left and right as the brain was mounted, with --orientation."
    )
