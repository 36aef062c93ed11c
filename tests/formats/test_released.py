"""What a release has stored opens, whole, in every later one."""

import json
import shutil

import pandas as pd
import pytest

import plaquemap
from plaquemap.formats.model_folder import load_model
from tests.study.cohorts import QUICK, write_study

MEASURES = ["id", "z_um", "y_um", "x_um", "volume_um3", "mean_intensity", "score"]


def test_a_stored_model_keeps_its_hash_and_finds_the_same_objects(released, tmp_path):
    record = json.loads((released / "result/run.json").read_text())
    assert load_model(str(released / "model")).sha256 == record["model_sha256"]
    settings = {"voxel_size": (24, 24, 24), "precision": "fp32", "model": released / "model"}
    again = plaquemap.run(released / "brain.tif", tmp_path / "out", workers=1, **settings)
    stored = pd.read_parquet(released / "result/objects.parquet")
    pd.testing.assert_frame_equal(again.objects()[MEASURES], stored[MEASURES])
    assert plaquemap.evaluate(tmp_path / "out", released / "result").overall.dice == 1


def test_a_stored_registration_carries_points_where_it_did(released, tmp_path):
    plaquemap.transform(released / "result", released / "result/objects.csv", tmp_path / "to.csv")
    moved = pd.read_csv(tmp_path / "to.csv")
    for axis in "zyx":
        expected = moved[f"atlas_{axis}_um"].tolist()
        assert moved[f"{axis}_um"].tolist() == pytest.approx(expected, abs=0.01)


def test_stored_results_can_be_compared(released, tmp_path):
    rows = [{"sample": n, "group": "ab"[n // 3], "path": f"m{n}"} for n in range(6)]
    for row in rows:
        shutil.copytree(released / "result", tmp_path / row["path"])
    study = write_study(tmp_path, rows)
    settings = QUICK | {"atlas": released / "atlas", "kernel": 40}
    assert "precisions" not in plaquemap.compare(study, tmp_path / "out", **settings).summary()
    regions = pd.read_csv(released / "result/regions.csv", index_col=["acronym", "hemisphere"])
    loads = pd.read_csv(tmp_path / "out/animals.csv")["load_percent"].tolist()
    assert loads == pytest.approx([regions.loc[("root", "both"), "load_percent"]] * 6, rel=0.05)
