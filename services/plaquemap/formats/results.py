"""Writing a run's tables and maps."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from plaquemap.core.geometry import Volume
from plaquemap.core.quantities import Quantities
from plaquemap.formats.layout import load_key
from plaquemap.store.base import Store

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def write_quantities(store: Store, quantities: Quantities) -> None:
    with store.writing("objects.parquet") as path:
        parquet.write_table(_to_arrow(quantities.objects), path)
    tables = {
        "objects.csv": quantities.objects,
        "summary.csv": quantities.summary,
        "depth.csv": quantities.depth,
        "regions.csv": quantities.regions,
    }
    for key, table in tables.items():
        if table is not None:
            with store.writing(key) as path:
                write_csv(path, table)
    for marker, load in quantities.loads.items():
        _write_map(store, load_key(marker, quantities.markers), load)
    if quantities.coverage is not None:
        _write_map(store, "coverage.nii.gz", quantities.coverage)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write UTF-8, with an apostrophe before text that a spreadsheet would run as a formula."""
    plain = _to_arrow(table)
    columns = [
        pc.replace_substring_regex(column, _FORMULA_START, r"'\1")
        if column.type == pa.string()
        else column
        for column in plain.columns
    ]
    csv.write_csv(
        pa.table(columns, plain.column_names), path, csv.WriteOptions(quoting_header="none")
    )


def _to_arrow(table: pd.DataFrame) -> pa.Table:
    """Text becomes plain strings, whatever type pandas holds it in, and NaN becomes null."""
    columns = {name: pa.array(column, from_pandas=True) for name, column in table.items()}
    return pa.table(
        {
            name: column if pd.api.types.is_numeric_dtype(table[name]) else column.cast(pa.string())
            for name, column in columns.items()
        }
    )


def _write_map(store: Store, key: str, volume: Volume) -> None:
    from plaquemap.formats.nifti_writer import write_nifti  # nibabel is slow to import

    with store.writing(key) as path:
        write_nifti(path, volume)
