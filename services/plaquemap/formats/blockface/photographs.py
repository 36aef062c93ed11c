"""Listing and reading blockface photographs, and finding each slide's own."""

import math
from collections.abc import Sequence

import numpy as np

from plaquemap.core.blockface import Blockface, Photograph
from plaquemap.core.errors import InputError
from plaquemap.core.places import Place, parse_place
from plaquemap.core.series import Slide, plane_grid
from plaquemap.core.series_settings import MAX_SLIDES, SlideRow
from plaquemap.core.settings import Settings
from plaquemap.formats.delimited import read_delimited
from plaquemap.formats.slides import open_slide
from plaquemap.formats.slides.positions import position_rows
from plaquemap.formats.slides.resampled import read_from_pyramid
from plaquemap.formats.slides.rows import images_in
from plaquemap.registration.slices import Picture
from plaquemap.registration.slices.landmarks import check_landmarks
from plaquemap.registration.slices.picture import Plane
from plaquemap.store.inputs import reach

_FEWEST, _SIDE, _MOST_LANDMARKS = 8, 768, 500
_LANDMARK_COLUMNS = ("section_y", "section_x", "blockface_y", "blockface_x")


def list_photographs(settings: Settings) -> tuple[Photograph, ...]:
    """They are numbered and placed by the rules for slides. Every header is checked."""
    assert settings.blockface
    files = images_in(reach(settings.blockface.photographs))
    if not _FEWEST <= len(files) <= MAX_SLIDES:
        raise InputError(
            f"{settings.blockface.photographs} holds {len(files):,} photographs. Give the folder "
            f"that has them directly in it: {_FEWEST} to {MAX_SLIDES:,} JPEG, PNG or TIFF files."
        )
    for file in files:
        open_slide(file).verify()
    own = settings.model_copy(update={"spacing": settings.blockface.spacing, "lost": ()})
    places = position_rows([SlideRow(image=parse_place(file)) for file in files], own).at_um
    listed = (Photograph(name=f.name, position_um=at) for f, at in zip(files, places, strict=True))
    return tuple(sorted(listed, key=lambda photograph: photograph.position_um))


def photograph_of(slide: Slide, photographs: Sequence[Photograph], keys: Blockface) -> str:
    """The one that the slide names, or else the one at its position."""
    if slide.blockface:
        if slide.blockface not in (photograph.name for photograph in photographs):
            raise InputError(
                f"{keys.photographs} has no {slide.blockface!r}, which is the `blockface` of "
                f"{slide.path.name}. Give the file's name, with its ending."
            )
        return slide.blockface
    nearest = min(photographs, key=lambda p: abs(p.position_um - slide.position_um))
    if abs(nearest.position_um - slide.position_um) > 0.51 * keys.spacing:
        first, last = photographs[0].position_um, photographs[-1].position_um
        raise InputError(
            f"No photograph lies at {slide.position_um:,.0f} µm, where {slide.path.name} does "
            f"(they run from {first:,.0f} to {last:,.0f} µm). Number slides and photographs alike "
            "and check both spacings, or name each slide's photograph as its `blockface`."
        )
    return nearest.name


def photograph_plane(keys: Blockface, name: str) -> Plane:
    return Plane(open_slide(keys.photographs / name).shape, (keys.pixel_size,) * 2)


def read_photograph(keys: Blockface, name: str) -> Picture:
    """In colour and made smaller. Its mask is still empty."""
    reader = open_slide(keys.photographs / name)
    raw = plane_grid(reader.shape, (keys.pixel_size,) * 2)
    pixel = keys.pixel_size * math.ceil(max(reader.shape) / _SIDE)
    grid = raw.resampled((1.0, pixel, pixel))
    rgb = read_from_pyramid(reader, raw, grid)
    return Picture(rgb, np.zeros(rgb.shape[:2], bool), grid.voxel_um[1:], grid.origin_um[1:])


def read_landmarks(slide: Slide, keys: Blockface) -> np.ndarray | None:
    """(n, 2, 2) in µm: each on the slide, and on its photograph."""
    if not slide.landmarks or not slide.blockface:
        return None
    table = read_delimited(reach(slide.landmarks), _LANDMARK_COLUMNS)
    if len(table.lines) > _MOST_LANDMARKS:
        raise InputError(f"{slide.landmarks} has too many rows. Give at most {_MOST_LANDMARKS}.")
    pairs = np.stack([table.numbers(name) for name in _LANDMARK_COLUMNS], axis=1).reshape(-1, 2, 2)
    check_within(pairs[:, 0], slide.grid.shape[1:], slide.path)
    shape = photograph_plane(keys, slide.blockface).shape
    check_within(pairs[:, 1], shape, keys.photographs / slide.blockface)
    check_landmarks(pairs, f"The landmarks in {slide.landmarks}")
    return pairs * [slide.grid.voxel_um[1:], (keys.pixel_size,) * 2]


def check_within(pixels: np.ndarray, shape: tuple[int, ...], image: Place) -> None:
    for y, x in pixels[((pixels < -0.5) | (pixels > shape)).any(axis=1)].tolist():
        raise InputError(
            f"The point y={y:g}, x={x:g} lies outside {image}, which has {shape[0]:,} rows and "
            f"{shape[1]:,} columns. Give points in its pixels, y first."
        )
