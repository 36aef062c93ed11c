"""Tables of points. Columns other than the coordinates pass through as they were written."""

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa

from plaquemap.formats.delimited import MAX_LONG_TABLE_BYTES, Table, read_delimited
from plaquemap.formats.formulas import defused

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_COORDINATES = ("z_um", "y_um", "x_um")


def read_points(path: Path) -> tuple[np.ndarray, Table]:
    """The (n, 3) coordinates in µm, and the whole table."""
    table = read_delimited(path, _COORDINATES, max_bytes=MAX_LONG_TABLE_BYTES)
    return np.stack([table.numbers(name) for name in _COORDINATES], axis=1), table


def write_points(path: Path, points_um: np.ndarray, table: Table) -> None:
    """Write `table` with other coordinates."""
    columns = {
        name: defused(pa.array([table.headings[name], *cells])).to_pylist()
        for name, cells in table.columns.items()
        if name not in _COORDINATES
    }
    for name, values in zip(_COORDINATES, points_um.T.tolist(), strict=True):
        columns[name] = [name, *(f"{value:.3f}" for value in values)]
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = zip(*(columns[name] for name in table.columns), strict=True)
        csv.writer(file, lineterminator="\n").writerows(rows)
