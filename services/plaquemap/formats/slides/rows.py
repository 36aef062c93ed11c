"""The slides that settings name, whether by a table, by folders or one by one."""

import os
from pathlib import Path

from natsort import natsorted
from pydantic import ValidationError

from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath, Place, parse_place
from plaquemap.core.series_settings import MAX_SLIDES, SlideRow
from plaquemap.core.settings import Settings
from plaquemap.formats.delimited import Table, parse_delimited
from plaquemap.formats.images import is_zarr
from plaquemap.formats.slides import is_slide_name
from plaquemap.formats.slides.kinds import is_mosaic, is_table
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import InputPath, reach

_MAX_TABLE_BYTES = 2**22
_ALIASES = {
    **dict.fromkeys(("file", "filename", "file_name", "path", "slide"), "image"),
    **dict.fromkeys(("antibody", "stain"), "marker"),
    **dict.fromkeys(("section", "section_number", "nr"), "number"),
    **dict.fromkeys(("z_um", "position"), "position_um"),
    **dict.fromkeys(("pixel_size", "pixel_size_um"), "pixel_um"),
    "thickness": "thickness_um",
    "gray_matter": "grey_matter",
}
_NUMBERS = ("number", "position_um", "thickness_um", "pixel_um")
_FILES = ("image", "grey_matter", "damage", "normalisation_region", "landmarks")


def read_slide_table(path: InputPath) -> tuple[tuple[SlideRow, ...], list[str]]:
    """Its rows, with paths from the table's folder, and the headings that mean nothing here."""
    table = parse_delimited(path, read_text(path, _MAX_TABLE_BYTES), ["image"], _ALIASES)
    if not 0 < len(table.lines) <= MAX_SLIDES:
        raise InputError(f"{path} lists {len(table.lines):,} slides. Give 1 to {MAX_SLIDES:,}.")
    known = [name for name in table.columns if name in SlideRow.model_fields]
    columns = {name: _values(table, name) for name in known}
    rows = []
    for row in range(len(table.lines)):
        try:
            rows.append(SlideRow.model_validate({n: values[row] for n, values in columns.items()}))
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ").lower()
            raise table.mistake(str(problem["loc"][0]), row, f"will not do: {reason}") from None
    return tuple(rows), [table.headings[name] for name in table.columns if name not in known]


def _values(table: Table, name: str) -> list[object]:
    """None for an empty cell."""
    cells = table.columns[name]
    if name in _FILES:
        return [_locate(table.path.parent, cell) if cell else None for cell in cells]
    if name not in _NUMBERS:
        return [cell or None for cell in cells]
    filled = {name: [cell or "0" for cell in cells]}
    numbers = Table(table.path, filled, table.headings, table.lines).numbers(name).tolist()
    return [number if cell else None for number, cell in zip(numbers, cells, strict=True)]


def _locate(folder: InputPath, cell: str) -> Place:
    place = parse_place(cell if "/" in cell else cell.replace("\\", "/"))
    if isinstance(place, BucketPath) or place.is_absolute():
        return place
    beside, below = folder / place, folder / "images" / place
    found = below if not beside.exists() and below.exists() else beside
    return Path(os.path.normpath(found)) if isinstance(found, Path) else parse_place(found)


def list_rows(settings: Settings) -> tuple[tuple[SlideRow, ...], list[str]]:
    """A row for each slide, and notes for the user."""
    if isinstance(settings.slides, tuple):
        return settings.slides, []
    source = settings.slides or settings.image
    if source and is_table(source):
        rows, unused = read_slide_table(reach(source).absolute())
        return rows, [f"These columns of {source.name} are not used: {', '.join(unused)}."] * bool(
            unused
        )
    sources = {name: marker.image or source for name, marker in settings.markers.items()}
    rows = tuple(
        SlideRow(image=parse_place(path), marker=marker)
        for marker, place in (sources or {settings.marker: source}).items()
        if place
        for path in _slides_at(reach(place).absolute(), settings)
    )
    if len(rows) > MAX_SLIDES:
        raise InputError(f"There are {len(rows):,} slides. Run at most {MAX_SLIDES:,} at once.")
    return rows, []


def _slides_at(path: InputPath, settings: Settings) -> list[InputPath]:
    if not path.is_dir() or is_zarr(path) or is_mosaic(path, settings):
        return [path]
    entries = natsorted(path.iterdir(), key=lambda entry: entry.name.lower())
    files = [entry for entry in entries if is_slide_name(entry.name) and entry.is_file()]
    slides = files or [entry for entry in entries if entry.name[0] != "." and entry.is_dir()]
    if not slides:
        raise InputError(f"{path} holds no slides. Give the folder that has them directly in it.")
    return slides
