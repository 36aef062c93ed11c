"""The slides that settings name, whether by a table, by folders or one by one."""

import os
from collections.abc import Sequence
from pathlib import Path

from natsort import natsorted
from pydantic import ValidationError

from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath, Place, parse_place, places_in
from plaquemap.core.series_settings import MAX_SLIDES, SeriesKeys, SlideRow
from plaquemap.core.settings import Settings
from plaquemap.formats.delimited import Table, read_delimited
from plaquemap.formats.images import is_zarr
from plaquemap.formats.slides import is_slide_name
from plaquemap.formats.slides.kinds import is_mosaic, is_table
from plaquemap.store.inputs import InputPath, reach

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
    table = _read_table(path)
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
            reason = problem["msg"].removeprefix("Value error, ")
            reason = reason[0].lower() + reason[1:]
            raise table.mistake(str(problem["loc"][0]), row, f"will not do: {reason}") from None
    return tuple(rows), [table.headings[name] for name in table.columns if name not in known]


def refuse_absolute_paths(path: InputPath) -> None:
    """For a table that is to be moved along with its files."""
    table = _read_table(path)
    for name in set(_FILES) & set(table.columns):
        for row, cell in enumerate(table.columns[name]):
            if cell.startswith("/"):
                raise table.mistake(
                    name, row, "is only on this computer. Write it from the table's folder"
                )


def _read_table(path: InputPath) -> Table:
    return read_delimited(path, ["image"], _ALIASES)


def _values(table: Table, name: str) -> list[object]:
    """None for an empty cell."""
    cells = table.columns[name]
    if name in _FILES:
        return [_locate(table.path.parent, cell) if cell else None for cell in cells]
    if name not in _NUMBERS:
        return [cell or None for cell in cells]
    filled = [row for row, cell in enumerate(cells) if cell]
    numbers = dict(zip(filled, table.numbers(name, filled).tolist(), strict=True))
    return [numbers.get(row) for row in range(len(cells))]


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
    sources = _sources(settings)
    if table := next(filter(is_table, sources.values()), None):
        if settings.markers:
            raise InputError(f"Leave out `markers`, and give {table} a column `marker` instead.")
        rows, unused = read_slide_table(reach(table).absolute())
        note = f"These columns of {table.name} are not used: {', '.join(unused)}."
        return rows, [note] * bool(unused)
    rows = tuple(
        SlideRow(image=parse_place(path), marker=marker)
        for marker, place in sources.items()
        for path in _slides_at(reach(place).absolute(), settings)
    )
    if len(rows) > MAX_SLIDES:
        raise InputError(f"There are {len(rows):,} slides. Run at most {MAX_SLIDES:,} at once.")
    return rows, []


def images_in(folder: InputPath) -> list[InputPath]:
    return [entry for entry in _entries(folder) if is_slide_name(entry.name) and entry.is_file()]


def _entries(folder: InputPath) -> list[InputPath]:
    return natsorted(folder.iterdir() if folder.is_dir() else [], key=lambda e: e.name.lower())


def _slides_at(path: InputPath, settings: Settings) -> list[InputPath]:
    if not path.is_dir() or is_zarr(path) or is_mosaic(path, settings):
        return [path]
    slides = images_in(path) or [e for e in _entries(path) if e.name[0] != "." and e.is_dir()]
    if not slides:
        raise InputError(f"{path} holds no slides. Give the folder that has them directly in it.")
    return slides


def named_beside(settings: Settings) -> list[Place]:
    """What the settings name besides slides, such as an MRI."""
    keys = [key for key in SeriesKeys.model_fields if key != "slides"]
    return [place for key in keys for place in places_in(getattr(settings, key))]


def sources_of(settings: Settings) -> list[Place]:
    """The tables, folders and single slides from which `list_rows` starts."""
    return (
        []
        if isinstance(settings.slides, tuple)
        else list(dict.fromkeys(_sources(settings).values()))
    )


def places_read(rows: Sequence[SlideRow], settings: Settings) -> list[Place]:
    """Every file and folder that a run on these rows reads."""
    own = [place for row in rows if not row.lost for place in places_in(row)]
    # A mosaic's tiles lie beside the file that lists them.
    own = [place.parent if place.suffix.lower() == ".txt" else place for place in own]
    return list(dict.fromkeys([*own, *named_beside(settings)]))


def _sources(settings: Settings) -> dict[str, Place]:
    shared = (
        settings.image if isinstance(settings.slides, tuple) else settings.slides or settings.image
    )
    sources = {name: marker.image or shared for name, marker in settings.markers.items()}
    return {name: place for name, place in (sources or {settings.marker: shared}).items() if place}
