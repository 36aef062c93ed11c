"""The study file: a row for each sample, as CSV or as an Excel workbook."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath, Place, parse_place
from plaquemap.formats.delimited import (
    Table,
    column_name,
    is_number,
    parse_delimited,
    read_delimited,
    spelt_alike,
)
from plaquemap.statistics.cohort import Row
from plaquemap.store.inputs import InputPath

MAX_SAMPLES = 2000
_REQUIRED = ("sample", "group", "path")
_FILES = ("path", "anatomy", "coverage")
_ALIASES = {"sample_id": "sample", "sample_name": "sample", "animal_id": "animal"}
_ALWAYS_LEVELS = ("batch", "cage", "cohort", "litter", "site")
"""Their numbers are names: batch 3 is not three times batch 1."""
_NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "?")


@dataclass(frozen=True)
class Listed:
    """A sample, and its files as the study file spells them."""

    row: Row
    where: str
    """The study file and the line, for messages."""
    path: str
    anatomy: str
    coverage: str


def read_study(path: InputPath, used: Collection[str] = ()) -> list[Listed]:
    """Among the further columns, only the `used` ones need be free of mistakes."""
    table = _read_table(path)
    if not 0 < len(table.lines) <= MAX_SAMPLES:
        raise InputError(f"{path} lists {len(table.lines):,} samples. Give 1 to {MAX_SAMPLES:,}.")
    cells = dict.fromkeys(("animal", *_FILES), [""] * len(table.lines)) | table.columns
    for name in *_REQUIRED, *(["anatomy"] if any(cells["anatomy"]) else []):
        if "" in cells[name]:
            raise table.mistake(name, cells[name].index(""), "is empty. Fill it in")
    _refuse_repeats(table, "sample", [name.casefold() for name in cells["sample"]])
    _refuse_repeats(table, "path", [str(locate(path, c).resolve()) for c in cells["path"]])
    further = [name for name in table.columns if name not in ("animal", *_REQUIRED, *_FILES)]
    wanted = set(map(column_name, used))
    values = {name: _values(table, name, name in wanted) for name in further}
    groups, animals = spelt_alike(cells["group"]), spelt_alike(cells["animal"])
    return [
        Listed(
            Row(sample, groups[n], animals[n] or None, {name: values[name][n] for name in further}),
            f"{path}, line {table.lines[n]} ({sample})",
            *(cells[name][n] for name in _FILES),
        )
        for n, sample in enumerate(cells["sample"])
    ]


def locate(study: InputPath, cell: str) -> Place:
    """A relative path starts from the study file's folder."""
    place = parse_place(cell if "/" in cell else cell.replace("\\", "/"))
    if isinstance(place, BucketPath):
        return place
    path = Path(os.path.expanduser(place))  # noqa: PTH111 (Path's raises on ~nobody)
    return path if path.is_absolute() else parse_place(study.parent / path)


def _read_table(path: InputPath) -> Table:
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return read_delimited(path, _REQUIRED, _ALIASES)
    from plaquemap.formats.workbook import read_sheets  # openpyxl is slow to import.

    sheets = read_sheets(path)
    studies = [title for title, text in sheets.items() if _has_header(text)]
    if len(studies) > 1:
        raise InputError(f"{path} has a study on each of the sheets {studies}. Keep or show one.")
    text = sheets[studies[0]] if studies else next(iter(sheets.values()), "")
    return parse_delimited(path, text, _REQUIRED, _ALIASES)


def _has_header(text: str) -> bool:
    rows = (map(column_name, line.split(",")) for line in text.splitlines())
    return any(set(_REQUIRED) <= {_ALIASES.get(name, name) for name in row} for row in rows)


def _refuse_repeats(table: Table, name: str, keys: list[str]) -> None:
    first: dict[str, int] = {}
    for row, key in enumerate(keys):
        if first.setdefault(key, row) != row:
            raise table.mistake(
                name,
                row,
                f"is a duplicate of line {table.lines[first[key]]}. List each sample once, and "
                "tie the samples of one animal together with an `animal` column",
            )


def _values(table: Table, name: str, used: bool) -> list[float | str | None]:
    cells = table.columns[name]
    filled = [row for row, cell in enumerate(cells) if cell.casefold() not in _NO_VALUE]
    given = [cells[row] for row in filled]
    found: list[float] | list[str] = spelt_alike(given)
    if used and name not in _ALWAYS_LEVELS and any(map(is_number, given)):
        found = table.numbers(name, filled).tolist()
    by_row: dict[int, float | str] = dict(zip(filled, found, strict=True))
    return [by_row.get(row) for row in range(len(cells))]
