"""Judging a section's fit to its photograph, and following it into the target."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from plaquemap.core.alignment import Mapping
from plaquemap.core.placement import Placement
from plaquemap.core.series import Slide
from plaquemap.registration.slices import Picture, SliceFit, Warp, register_slices
from plaquemap.registration.slices.fit import MIRROR_LEAD

MOST_STRAIN = 0.2
_CONVINCING_AGREEMENT, _SOME_AGREEMENT = 0.55, 0.25
_CONVINCING_OVERLAP, _LEAST_OVERLAP = 0.95, 0.6
_SCALES, _MOST_STRETCH = (0.45, 1.5), 1.6
_FEWEST_PIXELS = 100
_DEPOSIT = 0.02
"""Dark spots up to this share of the section's size are not anatomy."""


def fit_section(
    section: Picture, photograph: Picture, mirrored: bool | None, landmarks: np.ndarray | None
) -> tuple[Warp | None, dict[str, Any]]:
    """The warp and the section's columns of sections.csv. With a `problem`, it must not be used."""
    for picture, kind in (section, "slide"), (photograph, "photograph"):
        if picture.mask.sum() < _FEWEST_PIXELS:
            return None, {"problem": f"No tissue was found on its {kind}."}
    fit = register_slices(
        _without_deposits(section), photograph, mirrored=mirrored, landmarks=landmarks
    )
    linear, points = fit.warp.affine[:2, :2], section.tissue_um.T
    strain = float(np.median(fit.warp.strain(points[:: 1 + len(points) // 2000])))
    side_unsure = fit.mirror_margin < 2 * MIRROR_LEAD
    figures: dict[str, Any] = {
        "agreement": fit.agreement,
        "outline_dice": fit.overlap,
        "strain": strain,
        "scale": 1 / np.sqrt(abs(np.linalg.det(linear))),
        "rotation_degrees": np.degrees(np.arctan2(linear[1, 0], linear[0, 0])),
        "mirrored": fit.mirrored,
        "side_unsure": side_unsure,
        "doubt": 1 - fit.score + strain + 0.25 * side_unsure,
    }
    problem = _problem(fit, figures["scale"], strain, landmarks is not None)
    return fit.warp, figures | ({"problem": problem} if problem else {})


def _without_deposits(section: Picture) -> Picture:
    """The photograph shows none. Closing along lines spares what is thin, such as the septum."""
    grey = section.image.mean(axis=2, dtype=np.float32)
    length = max(5, round(_DEPOSIT * np.sqrt(section.mask.sum())) | 1)
    slant = np.eye(length, dtype=np.uint8)
    lines = slant, slant[::-1], np.ones((1, length), np.uint8), np.ones((length, 1), np.uint8)
    closed = [cv2.morphologyEx(grey, cv2.MORPH_CLOSE, line) for line in lines]
    return replace(section, image=np.min(closed, axis=0))


def _problem(fit: SliceFit, scale: float, strain: float, guided: bool) -> str | None:
    if not _SCALES[0] <= scale <= _SCALES[1]:
        return f"It is {scale:.2g} times as large as in its photograph. Check both pixel sizes."
    if guided:
        return None
    stretched = np.linalg.cond(fit.warp.affine[:2, :2]) > _MOST_STRETCH
    # Any two sections of a brain agree somewhat, if they are bent far enough.
    needed = _CONVINCING_AGREEMENT if strain > MOST_STRAIN else _SOME_AGREEMENT
    # Without a counterstain there is little but the outline to go by.
    by_outline = strain <= MOST_STRAIN and fit.overlap >= _CONVINCING_OVERLAP
    if stretched or fit.overlap < _LEAST_OVERLAP or not (fit.agreement >= needed or by_outline):
        return "It does not match its photograph. Check which that is, or give `landmarks`."
    return None


def place_section(
    slide: Slide, warp: Warp, move: np.ndarray, position_um: float, to_target: Mapping
) -> Placement:
    """Through its photograph, at `position_um` and with the camera's `move`, and the block."""

    def place(points: np.ndarray) -> np.ndarray:
        in_block = Warp(move)(warp(points[:, 1:]))
        return to_target(np.c_[position_um + points[:, 0], in_block])

    return Placement.sampled(place, slide.grid.extent_um[1:], max(slide.reach_um))
