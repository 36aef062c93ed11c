import csv
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from plaquemap.formats.layout import quantity_keys
from plaquemap.formats.results import write_csv, write_quantities
from plaquemap.measurement.quantify import quantify
from plaquemap.store.folder import FolderStore
from tests.measurement.scene import RIM, make_scene


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("count", [0, 20])
@pytest.mark.parametrize("with_atlas", [False, True])
@pytest.mark.parametrize("markers", [["plaque"], ["abeta", "tau"]])
def test_the_promised_files_are_written_with_their_columns(tmp_path, markers, with_atlas, count):
    scene = make_scene(count=count)
    anatomy = (scene.atlas, scene.carried) if with_atlas else (None, None)
    quantities = quantify([scene.findings(marker) for marker in markers], scene.tissue, *anatomy)
    write_quantities(FolderStore(tmp_path), quantities)
    assert {path.name for path in tmp_path.iterdir()} == set(quantity_keys(markers, with_atlas))
    assert (tmp_path / "load.nii.gz").exists() == (with_atlas and len(markers) == 1)
    assert (tmp_path / "load_tau.nii.gz").exists() == (with_atlas and len(markers) == 2)

    objects = pd.read_parquet(tmp_path / "objects.parquet")
    assert len(objects) == count * len(markers)
    assert {"marker", "id", "z_um", "volume_um3", "score", "size_class", "depth_um"} < set(objects)
    assert ({"region_id", "acronym", "hemisphere", "atlas_x_um"} < set(objects)) == with_atlas
    text = pd.read_csv(
        tmp_path / "objects.csv", keep_default_na=False, na_values="", dtype=dict(objects.dtypes)
    )
    pd.testing.assert_frame_equal(text, objects)


def test_what_was_not_imaged_is_an_empty_cell_and_ids_stay_whole(tmp_path):
    quantities = make_scene(only=1).quantify()
    write_quantities(FolderStore(tmp_path), quantities)
    rows = {(r["region_id"], r["hemisphere"]): r for r in read_rows(tmp_path / "regions.csv")}
    missing = rows[str(RIM), "right"]
    assert (missing["parent_id"], missing["coverage"]) == ("315", "0")
    assert missing["count"] == missing["load_percent"] == missing["density_per_mm3"] == ""
    assert rows["997", "left"]["count"] == str((quantities.objects["hemisphere"] == "left").sum())

    image = nib.load(tmp_path / "load.nii.gz")
    assert nib.aff2axcodes(image.affine) == ("P", "I", "L")
    np.testing.assert_array_equal(image.dataobj, quantities.loads["plaque"].data)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    formulas = ["=1+1", "+SUM(A1)", "-2+3", "@A1", "\t=1", " =1"]
    plain = ['a, "b"\nc', "Aβ", "CA1-2", "NA", "-3", "+1,5e3"]
    names = formulas + plain
    table = pd.DataFrame({"name": names, "marker": pd.Categorical(names), "x_um": -1.5})
    write_csv(tmp_path / "table.csv", table)
    assert read_rows(tmp_path / "table.csv") == [
        {"name": text, "marker": text, "x_um": "-1.5"}
        for text in [f"'{formula}" for formula in formulas] + plain
    ]


def test_an_atlas_cannot_plant_a_formula_in_any_table(tmp_path):
    scene = make_scene()
    renamed = tuple(replace(s, acronym="=A1", name="=A1") for s in scene.atlas.structures)
    scene.atlas = replace(scene.atlas, structures=renamed)
    write_quantities(FolderStore(tmp_path), scene.quantify())
    for name in ("objects.csv", "regions.csv"):
        assert {row["acronym"] for row in read_rows(tmp_path / name)} == {"'=A1", "outside"}
    assert "=A1" in set(pd.read_parquet(tmp_path / "objects.parquet")["acronym"])


def test_every_column_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "outputs.md").read_text(encoding="utf-8")
    quantities = make_scene(count=1).quantify()
    tables = quantities.objects, quantities.summary, quantities.depth, quantities.regions
    assert [name for table in tables for name in table if f"`{name}`" not in manual] == []
