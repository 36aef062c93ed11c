"""Writing a run's tables and maps."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from plaquemap.core.geometry import Volume
from plaquemap.core.quantities import Quantities
from plaquemap.formats.formulas import defused
from plaquemap.formats.layout import load_key
from plaquemap.store.base import Store

_CSV_OPTIONS = csv.WriteOptions(quoting_header="none")


def write_quantities(store: Store, quantities: Quantities) -> None:
    write_objects(store, [quantities.objects])
    tables = {
        "summary.csv": quantities.summary,
        "depth.csv": quantities.depth,
        "regions.csv": quantities.regions,
    }
    for key, table in tables.items():
        if table is not None:
            write_table(store, key, table)
    for marker, load in quantities.loads.items():
        write_map(store, load_key(marker, quantities.markers), load)
    if quantities.coverage is not None:
        write_map(store, "coverage.nii.gz", quantities.coverage)


def write_objects(store: Store, parts: Iterable[pd.DataFrame]) -> None:
    """The object table in both formats, from one or more parts with the same columns."""
    tables = map(_to_arrow, parts)
    first = next(tables)
    with (
        store.writing("objects.parquet") as binary,
        store.writing("objects.csv") as text,
        parquet.ParquetWriter(binary, first.schema) as parquet_writer,
        csv.CSVWriter(text, first.schema, write_options=_CSV_OPTIONS) as csv_writer,
    ):
        for table in itertools.chain([first], tables):
            parquet_writer.write_table(table)
            csv_writer.write_table(_defused(table))


def write_table(store: Store, key: str, table: pd.DataFrame) -> None:
    with store.writing(key) as path:
        write_csv(path, table)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write UTF-8, with an apostrophe before text that a spreadsheet would run as a formula."""
    csv.write_csv(_defused(_to_arrow(table)), path, _CSV_OPTIONS)


def _defused(plain: pa.Table) -> pa.Table:
    columns = [defused(cells) if cells.type == pa.string() else cells for cells in plain.columns]
    return pa.table(columns, plain.column_names)


def _to_arrow(table: pd.DataFrame) -> pa.Table:
    """Text becomes plain strings, whatever type pandas holds it in, and NaN becomes null."""
    columns = {name: pa.array(column, from_pandas=True) for name, column in table.items()}
    return pa.table(
        {
            name: column if pd.api.types.is_numeric_dtype(table[name]) else column.cast(pa.string())
            for name, column in columns.items()
        }
    )


def write_map(store: Store, key: str, volume: Volume, affine_mm: np.ndarray | None = None) -> None:
    from plaquemap.formats.nifti_writer import write_nifti  # nibabel is slow to import

    with store.writing(key) as path:
        write_nifti(path, volume, affine_mm)
