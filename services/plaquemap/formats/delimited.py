"""Tables of text as people and spreadsheets save them."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import InputPath

MAX_TABLE_BYTES = 4 * 2**20
MAX_LONG_TABLE_BYTES = 256 * 2**20
"""For lists that programs write, of points or of files."""
MAX_LINES, MAX_LINE_LENGTH, MAX_COLUMNS = 5_000_000, 2**20, 1000
_CELLS_OF_ANY_FILE = 2**20
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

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
    delimiter: str

    def numbers(self, name: str, rows: Sequence[int] | None = None) -> np.ndarray:
        """A column, or some `rows` of it, as finite float64. It may have one decimal mark."""
        rows = range(len(self.lines)) if rows is None else rows
        cells = [self.columns[name][row].replace("−", "-") for row in rows]
        values = [float(c.replace(",", ".")) if _NUMBER.fullmatch(c) else math.nan for c in cells]
        for n in np.flatnonzero(~np.isfinite(values)).tolist():
            raise self.mistake(name, rows[n], "is not a number. Write it like 1234.5")
        commas, points = ([n for n, cell in enumerate(cells) if mark in cell] for mark in ",.")
        marked = commas or points
        if (commas and points) or (
            marked
            and all(_THOUSANDS_OR_DECIMAL.fullmatch(cells[n]) for n in marked)
            and not self._is_decimal("," if commas else ".")
        ):
            cure = "Use commas between cells, decimal points, and no marks between thousands"
            raise self.mistake(name, rows[marked[0]], f"could be read in two ways. {cure}")
        return np.array(values, dtype=np.float64)

    def _is_decimal(self, mark: str) -> bool:
        """Whether the rest of the table shows that the mark in 1.234 or 1,234 is a decimal one."""
        shown = {
            own
            for cell in itertools.chain.from_iterable(self.columns.values())
            for own in ".,"
            if own in cell and _NUMBER.fullmatch(cell) and not _THOUSANDS_OR_DECIMAL.fullmatch(cell)
        }
        # Spreadsheets save semicolons where a point can stand between thousands.
        if self.delimiter == ";":
            return shown == {mark}
        return mark == "." and shown != {","}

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
    path: InputPath,
    required: Sequence[str],
    aliases: Mapping[str, str] | None = None,
    max_bytes: int = MAX_TABLE_BYTES,
    max_rows: int = MAX_LINES,
) -> Table:
    """Read the table whose header has the `required` columns, and any others.

    The header decides the delimiter, and lines above it are a title. Empty rows are skipped.
    `aliases` maps other names of a column (in lower case, with `_`) to the name wanted.
    """
    return parse_delimited(path, read_text(path, max_bytes), required, aliases, max_rows)


def column_name(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub("[µμ]", "u", heading.lower())).strip("_")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace("−", "-")))


def spelt_alike(cells: Sequence[str]) -> list[str]:
    """WT and wt are one group, named as it is first written."""
    first: dict[str, str] = {}
    keys = (" ".join(unicodedata.normalize("NFC", cell).casefold().split()) for cell in cells)
    return list(map(first.setdefault, keys, cells, strict=True))


def parse_delimited(
    path: InputPath,
    text: str,
    required: Sequence[str],
    aliases: Mapping[str, str] | None = None,
    max_rows: int = MAX_LINES,
) -> Table:
    """As `read_delimited`, for text that came from `path`."""

    def name_of(heading: str) -> str:
        name = column_name(heading)
        return (aliases or {}).get(name, name)

    content = text.encode()  # StringIO would take four bytes a character.
    if max(map(content.count, b"\r\n")) > MAX_LINES:
        raise InputError(f"{path} has more lines than the limit of {MAX_LINES:,}. Split it.")
    for delimiter in _DELIMITERS:
        rest = _lines(path, content)
        for line, header in itertools.islice(_rows(path, rest, delimiter), _ROWS_ABOVE_HEADER):
            # `image;;` is one heading and two empty ones, under another delimiter.
            headings = {each for each in header if each == each.strip(_DELIMITERS)}
            if set(required) <= set(map(name_of, headings)):
                places = _places(path, header, name_of)
                # Short rows are filled up, so a small file could stand for a vast table.
                most = min(max_rows, max(_CELLS_OF_ANY_FILE, len(content)) // len(places))
                rows = _at_most(path, _rows(path, rest, delimiter, line), most, len(places))
                return _table(path, header, places, rows, delimiter)
    first_line = text[:200].strip().partition("\n")[0]
    raise InputError(
        f"{path} has no header row with the columns {', '.join(required)}. It starts with "
        f"{first_line!r}. Add or rename the columns, and save it as CSV."
    )


def _lines(path: InputPath, content: bytes) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    while line := text.readline(MAX_LINE_LENGTH + 1):
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(
                f"{path} has a line over the limit of {MAX_LINE_LENGTH:,} characters. "
                "Is it a table?"
            )
        yield line


def _rows(
    path: InputPath, lines: Iterator[str], delimiter: str, header_line: int = 0
) -> Iterator[Row]:
    # Until the header is found the delimiter may be wrong, and quotation marks look misplaced.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=header_line > 0)
    line = header_line
    try:
        for row in reader:
            line = header_line + reader.line_num
            if any(row) and any(cells := [cell.strip() for cell in row]):
                yield line, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line + 1}: {error}. Look for a stray quotation mark."
        ) from error


def _at_most(path: InputPath, rows: Iterator[Row], most: int, columns: int) -> Iterator[Row]:
    yield from itertools.islice(rows, most)
    if next(rows, None):
        raise InputError(
            f"{path} has more rows of {columns:,} columns than the limit of {most:,}. Remove rows, "
            "or columns that are not needed."
        )


def _places(path: InputPath, header: list[str], name_of: Callable[[str], str]) -> dict[str, int]:
    if sum(map(bool, header)) > MAX_COLUMNS:
        raise InputError(f"{path} has more columns than the limit of {MAX_COLUMNS:,}. Remove some.")
    places: dict[str, int] = {}
    for place, heading in enumerate(header):
        if heading and places.setdefault(name_of(heading), place) != place:
            raise InputError(f"{path} has two columns for {name_of(heading)}. Remove one.")
    return places


def _table(
    path: InputPath,
    header: list[str],
    places: dict[str, int],
    rows: Iterator[Row],
    delimiter: str,
) -> Table:
    width = max(places.values()) + 1
    header = header[:width]
    headings = {name: header[place] for name, place in places.items()}
    table = Table(path, {name: [] for name in places}, headings, [], delimiter)
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{path}, line {line}: more cells than the header's {width}. "
                "Put quotation marks around a cell that holds the delimiter."
            )
        if cells[:width] == header:  # Tables that were joined end to end repeat it.
            continue
        table.lines.append(line)
        for name, place in places.items():
            table.columns[name].append(cells[place] if place < len(cells) else "")
    return table
