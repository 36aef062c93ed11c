"""`compare` on what `run` wrote."""

import json
import shutil

import nibabel as nib
import pandas as pd
import pytest
import tifffile

import plaquemap
from plaquemap import InputError
from plaquemap.formats.atlases import write_atlas
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.simulate.brain import simulate_brain
from tests.study.cohorts import QUICK, write_study


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    atlas = simulate_atlas((1300, 800, 1050), 30, seed=1)
    write_atlas(atlas, folder / "atlas")
    in_cortex = {(region, side): 2000.0 for region in (4, 5) for side in (1, 2)}
    tifffile.imwrite(folder / "brain.tif", simulate_brain(atlas, in_cortex, seed=1).image)
    geometry = {"voxel_size": (4, 4, 4), "orientation": "asr", "atlas": folder / "atlas"}
    return plaquemap.run(folder / "brain.tif", folder / "out", workers=1, **geometry)


@pytest.fixture
def study(original, tmp_path):
    """Ten copies of one run, in five of which the right hemisphere has lost most plaques."""
    for n in range(10):
        out = shutil.copytree(
            original.out, tmp_path / f"m{n}", ignore=shutil.ignore_patterns("*.zarr")
        )
        image = nib.load(out / "load.nii.gz")
        load = image.get_fdata(dtype="f4") * (1 - n % 5 / 100)
        objects = original.objects()
        if n >= 5:
            load[..., : load.shape[2] // 2] *= 0.1
            objects = objects[objects["hemisphere"] != "right"]
        nib.save(nib.Nifti1Image(load, None, image.header), out / "load.nii.gz")
        objects.to_parquet(out / "objects.parquet")
    rows = [{"sample": n, "group": "ab"[n // 5], "path": f"m{n}"} for n in range(10)]
    return write_study(tmp_path, rows)


def edit_record(out, change):
    record = json.loads((out / "run.json").read_text())
    change(record)
    (out / "run.json").write_text(json.dumps(record))


def test_clusters_get_the_atlass_names_and_the_runs_objects(original, study, tmp_path):
    runtimes = ["OpenVINO bf16", "Triton, OpenVINO bf16", "Triton, ONNX Runtime fp32"]
    for n, name in enumerate(runtimes + ["OpenVINO f32"] * 7):
        edit_record(tmp_path / f"m{n}", lambda r, name=name: r.update(runtimes={"plaque": [name]}))
    result = plaquemap.compare(study, tmp_path / "out", **QUICK | {"kernel": 30}).comparison
    assert "precisions: bf16 for 0, 1; fp32 for 2, 3, 4" in result.notes[-1]
    cluster = result.clusters.iloc[0]
    assert cluster["direction"] == "lower" and "cortex" in cluster["regions"]
    assert cluster["peak_x_um"] < 525
    assert cluster["descriptive_count_mean_control"] > 2 * cluster["descriptive_count_mean"]
    assert set(result.regions["acronym"]) <= set(original.regions()["acronym"])


def test_runs_of_another_model_or_atlas_or_unfinished_are_refused(original, study, tmp_path):
    def refused(message):
        with pytest.raises(InputError, match=message):
            plaquemap.compare(study, tmp_path / "out")

    regions = pd.read_csv(tmp_path / "m7/regions.csv")
    regions.loc[4, "atlas_volume_mm3"] *= 1.01
    regions.to_csv(tmp_path / "m7/regions.csv", index=False)
    refused(r"line 9 \(7\): the samples have different atlases")
    edit_record(tmp_path / "m6", lambda record: record["settings"].update(atlas=None))
    shutil.copytree(original.out / "image.ome.zarr", tmp_path / "m6/image.ome.zarr")
    refused(r"line 8 \(6\): the samples have different atlases")
    edit_record(tmp_path / "m4", lambda record: record.update(model_sha256="other"))
    refused(r"line 6 \(4\): the samples have different models")
    (tmp_path / "m2/run.json").unlink()
    refused(r"line 4 \(2\): The run .* is not finished")
