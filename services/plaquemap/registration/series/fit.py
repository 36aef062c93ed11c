"""A series onto an atlas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plaquemap.core.atlas import LEFT, RIGHT, Atlas
from plaquemap.core.placement import Placement
from plaquemap.registration.series.chain import area_um2, chain_poses
from plaquemap.registration.series.planes import AtlasPlanes, Cutting
from plaquemap.registration.series.refining import fit_to_planes, refine_cutting
from plaquemap.registration.series.search import Chained, DepthSearch, Guess
from plaquemap.registration.series.smoothing import headings, reconcile
from plaquemap.registration.slices import Picture, Warp

_SIZE, _FIT_PIXELS = 128, 100
_PROBES = 16
_ALIKE_TURNS = 0.7
_WHOLE_LEAD = 1.05
_SIDES = {"both": None, "left": LEFT, "right": RIGHT}


@dataclass(frozen=True)
class Section:
    picture: Picture
    """With some tissue."""
    extent_um: tuple[float, ...]
    """The slide's height and width."""
    position_um: float
    reach_um: float
    mirrored: bool | None = None


@dataclass(frozen=True)
class SeriesFit:
    placements: list[Placement]
    agreement: np.ndarray
    """Of each section with its plane of the atlas, from 0 to 1. It is 0 if no fit was found."""
    typical_agreement: float
    """Their median by area, so that the brain's tips have little say."""
    span: float
    """The share of the atlas's length that the series passes through."""
    hemisphere: str
    scale: tuple[float, float]
    """The brain's length over the atlas's: along the series, and within the sections."""
    tilt_degrees: tuple[float, float]
    turn_degrees: float
    """By how much the sections lie turned from the stated orientation, if they lie alike."""
    reversed_lead: float
    """How well the series fits back to front, over how well it fits as stated."""


def fit_series(
    sections: Sequence[Section], atlas: Atlas, orientation: str, hemisphere: str | None = None
) -> SeriesFit:
    """`sections` are by rising position, and may be of several stains and at any rotation."""
    pictures = [_face_up(section).prepared(_SIZE) for section in sections]
    positions = np.array([section.position_um for section in sections])
    chained = list(map(Chained, pictures, positions, chain_poses(pictures), strict=True))
    chosen = np.unique(((np.arange(_PROBES) + 0.5) / _PROBES * len(sections)).astype(int))
    probes = [chained[index] for index in chosen]
    side, planes, (forward, backward) = _find_side(probes, atlas, orientation, hemisphere)
    guess = refine_cutting(probes, planes, forward)
    targets = [planes.picture(guess.cutting, position) for position in positions]
    fits = fit_to_planes(chained, targets, guess, "diffeomorphic", planes.width_um / _FIT_PIXELS)
    warps = reconcile(chained, fits, planes)
    agreement = np.array([fit.agreement for fit in fits])
    linear = np.array([warp.affine[:2, :2] for warp in warps])
    areas = np.array([area_um2(picture) for picture in pictures])
    turns = areas @ headings(linear)
    down, across = np.degrees(np.arctan(guess.cutting.tilt))
    return SeriesFit(
        placements=[
            _placement(*p, planes, guess.cutting) for p in zip(sections, warps, strict=True)
        ],
        agreement=agreement,
        typical_agreement=float(np.quantile(agreement, 0.5, weights=areas, method="inverted_cdf")),
        span=np.ptp(guess.cutting.z_um(positions)) / planes.grid.extent_um[0],
        hemisphere=side,
        scale=(1 / guess.cutting.depth_um[1], np.median(np.abs(np.linalg.det(linear))) ** -0.5),
        tilt_degrees=(down, across),
        turn_degrees=np.degrees(np.angle(turns)) * (abs(turns) > _ALIKE_TURNS * areas.sum()),
        reversed_lead=backward.score / max(forward.score, 1e-6),
    )


def _face_up(section: Section) -> Picture:
    """A mirrored section's x is negated."""
    picture = section.picture
    if not section.mirrored:
        return picture
    right_um = picture.origin_um[1] + (picture.mask.shape[1] - 1) * picture.pixel_um[1]
    image, mask = picture.image[:, ::-1], picture.mask[:, ::-1]
    return Picture(image, mask, picture.pixel_um, (picture.origin_um[0], -right_um))


def _find_side(
    probes: Sequence[Chained], atlas: Atlas, orientation: str, given: str | None
) -> tuple[str, AtlasPlanes, list[Guess]]:
    sides = [given] if given else list(_SIDES)
    halves = [AtlasPlanes(atlas, orientation, _SIDES[side]) for side in sides]
    search = DepthSearch(probes, halves[0].grid)
    trials = zip(sides, halves, map(search.guess, halves), strict=True)
    return max(trials, key=lambda t: t[2][0].score * (_WHOLE_LEAD if t[0] == "both" else 1))


def _placement(section: Section, warp: Warp, planes: AtlasPlanes, cutting: Cutting) -> Placement:
    def place(points_um: np.ndarray) -> np.ndarray:
        within = warp(points_um[:, 1:] * (1, -1 if section.mirrored else 1))
        return planes.to_atlas(cutting, section.position_um + points_um[:, 0], within)

    height, width = section.extent_um
    return Placement.sampled(place, (height, width), section.reach_um)
