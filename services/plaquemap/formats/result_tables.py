"""Reading a run's tables, of one marker or of all."""

import pandas as pd

from plaquemap.formats.images.reader import naming_damage
from plaquemap.store.inputs import InputPath, open_binary


def read_objects(
    out: InputPath, marker: str | None = None, columns: list[str] | None = None
) -> pd.DataFrame:
    path, own = out / "objects.parquet", [("marker", "==", marker)] if marker else None
    with naming_damage(path), open_binary(path, in_order=True) as file:
        return pd.read_parquet(file, columns=columns, filters=own)


def read_regions(out: InputPath, marker: str | None = None) -> pd.DataFrame:
    path, text = out / "regions.csv", dict.fromkeys(("marker", "acronym", "name"), str)
    with naming_damage(path), open_binary(path, in_order=True) as file:
        # NA is an acronym.
        table = pd.read_csv(file, keep_default_na=False, na_values=[""], dtype=text)
        return table[table["marker"] == marker].reset_index(drop=True) if marker else table
