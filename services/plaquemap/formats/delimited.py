"""Tables of text as people and spreadsheets save them."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import (
    InputPath,
)

MAX_TABLE_BYTES = 256 * 2**20
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    path: InputPath
    columns: dict[str, list[str]]
    """Cells without surrounding space, by name in lower case with `_` between words."""
    headings: dict[str, str]
    """Each column's name as the file spells it."""
    lines: list[int]
    """The line of the file on which each row ends, for messages."""

    def numbers(self, name: str) -> np.ndarray:
        """A column as finite float64. It may have decimal points or decimal commas, not both."""
        cells = [cell.replace("−", "-") for cell in self.columns[name]]
        values = [float(c.replace(",", ".")) if _NUMBER.fullmatch(c) else math.nan for c in cells]
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            raise self.mistake(name, row, "is not a number. Write it like 1234.5")
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        if commas and (
            any("." in cell for cell in cells)
            or all(_THOUSANDS_OR_DECIMAL.fullmatch(cells[row]) for row in commas)
        ):
            cure = "Use decimal points, and no marks between thousands"
            raise self.mistake(name, commas[0], f"could be read in two ways. {cure}")
        return np.array(values, dtype=np.float64)

    def integers(self, name: str) -> np.ndarray:
        """A column as int64."""
        values = self.numbers(name)
        for row in np.flatnonzero((values % 1 != 0) | (abs(values) >= 2**53)).tolist():
            raise self.mistake(name, row, "is not a whole number of at most 15 digits. Correct it")
        return values.astype(np.int64)

    def mistake(self, name: str, row: int, problem: str) -> InputError:
        """An error that points at one cell."""
        cell = f"{self.headings[name]} {self.columns[name][row]!r:.60}"
        return InputError(f"{self.path}, line {self.lines[row]}: {cell} {problem}.")


def read_delimited(
    path: InputPath, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Table:
    """Read the table whose header has the `required` columns, and any others.

    The header decides the delimiter, and lines above it are a title. Empty rows are skipped.
    `aliases` maps other names of a column (in lower case, with `_`) to the name wanted.
    """
    return parse_delimited(path, read_text(path, MAX_TABLE_BYTES), required, aliases)


def column_name(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub("[µμ]", "u", heading.lower())).strip("_")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace("−", "-")))


def parse_delimited(
    path: InputPath, text: str, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Table:
    """As `read_delimited`, for text that came from `path`."""

    def name_of(heading: str) -> str:
        name = column_name(heading)
        return (aliases or {}).get(name, name)

    for delimiter in _DELIMITERS:
        rest = io.StringIO(text, newline="")
        for line, header in itertools.islice(_rows(path, rest, delimiter), _ROWS_ABOVE_HEADER):
            if set(required) <= set(map(name_of, header)):
                return _table(path, header, _rows(path, rest, delimiter, line), name_of)
    first_line = text[:200].strip().partition("\n")[0]
    raise InputError(
        f"{path} has no header row with the columns {', '.join(required)}. It starts with "
        f"{first_line!r}. Add or rename the columns, and save it as CSV."
    )


def _rows(
    path: InputPath, text: io.StringIO, delimiter: str, header_line: int = 0
) -> Iterator[Row]:
    # Until the header is found the delimiter may be wrong, and quotation marks look misplaced.
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=header_line > 0)
    line = header_line
    try:
        for row in reader:
            line, cells = header_line + reader.line_num, [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line + 1}: {error}. Look for a stray quotation mark."
        ) from error


def _table(
    path: InputPath, header: list[str], rows: Iterator[Row], name_of: Callable[[str], str]
) -> Table:
    places: dict[str, int] = {}
    for place, heading in enumerate(header):
        if heading and places.setdefault(name_of(heading), place) != place:
            raise InputError(f"{path} has two columns for {name_of(heading)}. Remove one.")
    width = max(places.values()) + 1
    table = Table(path, {n: [] for n in places}, {n: header[p] for n, p in places.items()}, [])
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{path}, line {line}: more cells than the header's {width}. "
                "Put quotation marks around a cell that holds the delimiter."
            )
        if cells[:width] == header[:width]:  # Tables that were joined end to end repeat it.
            continue
        table.lines.append(line)
        for name, place in places.items():
            table.columns[name].append(cells[place] if place < len(cells) else "")
    return table
