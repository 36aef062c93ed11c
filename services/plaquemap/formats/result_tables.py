"""Reading a run's tables, of one marker or of all."""

from collections.abc import Mapping

import pandas as pd
from pyarrow import parquet

from plaquemap.formats.images.reader import naming_damage
from plaquemap.store.base import Store
from plaquemap.store.inputs import InputPath, open_binary


def read_objects(
    out: InputPath, marker: str | None = None, columns: list[str] | None = None
) -> pd.DataFrame:
    path, own = out / "objects.parquet", [("marker", "==", marker)] if marker else None
    with naming_damage(path), open_binary(path, in_order=True) as file:
        return pd.read_parquet(file, columns=columns, filters=own)


def read_every(store: Store, steps: Mapping[str, int]) -> pd.DataFrame:
    """Where every nth object of each marker lies in the atlas. Memory follows what is kept."""
    columns = ["marker", "id", "diameter_um", "region_id", *(f"atlas_{a}_um" for a in "zyx")]
    with store.reading("objects.parquet") as path, parquet.ParquetFile(path) as file:
        kept = [file.schema_arrow.empty_table().select(columns).to_pandas()]
        for batch in file.iter_batches(columns=columns):
            rows = batch.to_pandas()
            kept.append(rows[rows["id"] % rows["marker"].map(steps) == 0])
    return pd.concat(kept, ignore_index=True)


def read_regions(out: InputPath, marker: str | None = None) -> pd.DataFrame:
    table = read_table(out / "regions.csv")
    return table[table["marker"] == marker].reset_index(drop=True) if marker else table


def read_table(path: InputPath) -> pd.DataFrame:
    """A CSV file that a run wrote. Names stay text, be they NA or 007."""
    text = dict.fromkeys(("marker", "acronym", "name", "tile", "neighbour"), str)
    with naming_damage(path), open_binary(path, in_order=True) as file:
        return pd.read_csv(file, keep_default_na=False, na_values=[""], dtype=text)
