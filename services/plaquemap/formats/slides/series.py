"""From what the user gave to a series whose files and geometry have been checked."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from plaquemap.core.errors import InputError
from plaquemap.core.places import places_in
from plaquemap.core.series import Series, Slide, plane_grid
from plaquemap.core.series_settings import SlideRow
from plaquemap.core.settings import MAX_MARKERS, Settings
from plaquemap.formats.slides import fingerprint, open_slide
from plaquemap.formats.slides.kinds import is_mosaic
from plaquemap.formats.slides.positions import position_rows
from plaquemap.formats.slides.rows import list_rows, named_beside
from plaquemap.store.inputs import InputPath, reach

_MASKS = ("grey_matter", "damage", "normalisation_region")
_COPIED = ("thickness_um", "batch", "blockface", "landmarks", "mirrored", *_MASKS)
_ONLY_FOR_VOLUMES = ("channel", "reference", "reference_channel", "thick_sections", "destripe")
_LARGEST_SLIDE_UM = 500_000
_UNKNOWN_DISTANCES = (
    "The images are taken as separate sections at unknown distances, so no volumes are given. "
    "Give --spacing for a series, or --overlap if they are camera tiles."
)


def describe_series(settings: Settings) -> Series:
    """Check every file's header, and put the sections in order."""
    for key in _ONLY_FOR_VOLUMES:
        if getattr(settings, key) is not None:
            raise InputError(f"`{key}` is for 3D images, and these are slides. Leave it out.")
    listed, notes = list_rows(settings)
    rows = _completed(listed, settings)
    own = [row for row in rows if not row.control]
    positions = position_rows(own, settings)
    places = zip(own, positions.numbers, positions.at_um, positions.reach_um, strict=True)
    names, slides, lost = _names(rows), [], set(settings.lost)
    for row, number, at_um, reach_um in places:
        if row.lost or number in settings.lost:
            lost.add(number)
        else:
            where = {"number": number, "position_um": at_um, "reach_um": reach_um}
            slides.append(_describe(row, names[row], settings, where))
    nowhere = {"number": 0, "position_um": 0, "reach_um": (0, 0)}
    controls = [_describe(row, names[row], settings, nowhere) for row in rows if row.control]
    _refuse_wrong_count(slides, settings)
    if len(slides) > 1 and not (positions.known or settings.anchoring or settings.blockface):
        notes.append(_UNKNOWN_DISTANCES)
    series = Series(
        slides=tuple(sorted(slides, key=lambda slide: slide.position_um)),
        controls=tuple(controls),
        lost=tuple(sorted(lost)),
        positions_known=positions.known,
        orientation=settings.orientation,
        fingerprints=_other_fingerprints(rows, settings),
        notes=tuple(notes),
    )
    if settings.blockface or settings.mri or settings.pet or settings.check_masks:
        from plaquemap.formats.blockface.describing import with_photographs  # Slow to import.

        return with_photographs(series, settings)
    return series


def _other_fingerprints(rows: Sequence[SlideRow], settings: Settings) -> dict[str, str]:
    own = (p for row in rows if not row.lost for p in places_in(row) if p != row.image)
    return {str(place): fingerprint(place) for place in (*own, *named_beside(settings))}


def _completed(rows: Sequence[SlideRow], settings: Settings) -> list[SlideRow]:
    """With what the settings say of all slides. Markers are spelt as they first are."""
    spellings: dict[str, str] = {}
    completed, named = [], any(row.marker for row in rows)
    for row in rows:
        if row.image is None and (row.control or not row.lost):
            raise InputError("A slide has no `image`. Name one, or say that it is `lost`.")
        if row.marker is None and named:
            raise InputError(
                f"{row.image or 'A lost section'} has no `marker`. Give each slide one."
            )
        marker = row.marker or settings.marker
        shared = {
            "marker": spellings.setdefault(marker.lower(), marker),
            "thickness_um": row.thickness_um or settings.thickness,
        }
        completed.append(row.model_copy(update=shared))
    if len(spellings) > MAX_MARKERS:
        raise InputError(f"There are {len(spellings)} markers. Run at most {MAX_MARKERS} at once.")
    for image, count in Counter(row.image for row in rows if row.image).items():
        if count > 1:
            raise InputError(f"{image} is listed {count} times. Give each slide one row.")
    return completed


def _names(rows: Sequence[SlideRow]) -> dict[SlideRow, str]:
    """From the file names, so that a slide keeps its finished work when others are added."""
    several = len({row.marker for row in rows}) > 1
    names, taken = {}, set()
    for row in rows:
        stem = re.sub(r"(?i)(\.ome)?\.[a-z][a-z0-9]{1,3}$", "", row.image.name if row.image else "")
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", stem).strip("_-")[-80:] or "slide"
        name = first = f"{row.marker}_{stem}" if several else stem
        copies = 1
        while name.lower() in taken or name.upper() == "OME":
            copies += 1
            name = f"{first}_{copies}"
        taken.add(name.lower())
        names[row] = name
    return names


def _describe(row: SlideRow, name: str, settings: Settings, where: dict[str, Any]) -> Slide:
    from plaquemap.formats.slides.masks import check_mask  # OpenCV is slow to import.

    assert row.image and row.marker
    given = settings.voxel_size[1:] if settings.voxel_size else settings.pixel_size
    shape, pixel_um, source = _inspect(reach(row.image).absolute(), row.pixel_um or given, settings)
    if not pixel_um:
        raise InputError(
            f"{row.image} does not state its pixel size. Give it in µm with --voxel-size Y X."
        )
    grid = plane_grid(shape, pixel_um)
    if max(grid.extent_um) > _LARGEST_SLIDE_UM:
        raise InputError(
            f"{row.image} would be {max(grid.extent_um) / 1000:,.0f} mm wide. Check that the pixel "
            "size is in µm."
        )
    for mask in filter(None, (getattr(row, kind) for kind in _MASKS)):
        check_mask(mask, grid)
    copied = {key: getattr(row, key) for key in _COPIED}
    return Slide(name=name, marker=row.marker, grid=grid, **source, **where, **copied)


def _inspect(
    path: InputPath, given_um: tuple[float, float] | None, settings: Settings
) -> tuple[tuple[int, int], tuple[float, float] | None, dict[str, Any]]:
    """The shape, the pixel size, and the fields of `Slide` that say how to read it."""
    if is_mosaic(path, settings):
        from plaquemap.formats.slides.mosaics import find_camera_tiles, frame_of

        tiles = find_camera_tiles(path, given_um, settings.overlap)
        digest = hashlib.sha256(tiles.model_dump_json().encode()).hexdigest()[:32]
        source = {"path": path, "fingerprint": digest, "read_width": 1, "tiles": tiles}
        return frame_of(tiles), tiles.voxel_um[1:] if tiles.voxel_um else None, source
    reader = open_slide(path)
    reader.verify()
    source = {"path": path, "fingerprint": fingerprint(path), "read_width": reader.read_width}
    return reader.shape, given_um or reader.pixel_um, source


def _refuse_wrong_count(slides: Sequence[Slide], settings: Settings) -> None:
    if not slides:
        raise InputError("Every slide is lost or a control. Give at least one to measure.")
    if settings.planes not in (None, len(slides)):
        raise InputError(
            f"There are {len(slides):,} slides, but {settings.planes:,} are declared. Restore the "
            "missing ones, remove extra ones, or correct `planes`."
        )
