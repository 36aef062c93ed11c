"""Cutting does not show, and the outputs agree with each other."""

import json

import nibabel as nib
import numpy as np
import pytest
import tifffile
import zarr
from scipy import ndimage

import plaquemap
from benchmarks.accuracy import MODEL_UM, detect, planted
from benchmarks.phantoms import make_phantom
from plaquemap.runtime.steps import Tasks
from tests.end_to_end.outputs import read_labels, read_level, same_result


@pytest.mark.parametrize(("block", "workers"), [((1, 1, 1), 1), ((64, 64, 200), 2)])
def test_blocks_and_workers_change_nothing(stack, finished, tmp_path, block, workers):
    plaquemap.run(stack, tmp_path, voxel_size=MODEL_UM, block_size=block, workers=workers)
    assert same_result(tmp_path, finished.out)
    assert (
        read_level(tmp_path, "labels/objects/2") == read_level(finished.out, "labels/objects/2")
    ).all()


def test_the_order_of_tasks_changes_nothing(stack, finished, tmp_path, monkeypatch):
    in_order = Tasks.boxes
    monkeypatch.setattr(Tasks, "boxes", lambda tasks: reversed(list(in_order(tasks))))
    plaquemap.run(stack, tmp_path, voxel_size=MODEL_UM, block_size=(1, 1, 1), workers=1)
    assert same_result(tmp_path, finished.out)


def test_the_file_format_changes_nothing(phantom, planes, finished, tmp_path):
    nifti = nib.Nifti1Image(phantom.image, np.diag([0.004, 0.004, 0.004, 1]))
    nifti.to_filename(tmp_path / "image.nii.gz")
    for number, image in enumerate([planes, tmp_path / "image.nii.gz"]):
        out = plaquemap.run(image, tmp_path / str(number), voxel_size=MODEL_UM, workers=1).out
        assert same_result(out, finished.out)
    again = plaquemap.run(finished.out / "image.ome.zarr", tmp_path / "zarr", workers=1)
    assert same_result(again.out, finished.out)


@pytest.mark.parametrize("diameter_um", [16, 60, 190])
def test_a_plaque_where_eight_blocks_meet_is_one_object(diameter_um):
    shape = (224, 224, 224)
    ball = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - 111.5, axis=-1) < diameter_um / 8
    light = 500 + 300 * ndimage.gaussian_filter(ball.astype(np.float32), 0.5)
    image = np.random.default_rng(0).normal(light, 15).astype(np.uint16)
    objects, _ = detect(image, MODEL_UM, block_size=(1, 1, 1))
    assert objects[["z_um", "y_um", "x_um"]].to_numpy() == pytest.approx(
        np.full((1, 3), 446), abs=2
    )
    assert objects["volume_um3"].item() == pytest.approx(64 * ball.sum(), rel=0.15)


def test_the_table_describes_the_labels_and_the_image(phantom, finished):
    objects, labels = finished.objects(), read_labels(finished.out)
    assert np.array_equal(read_level(finished.out), phantom.image)
    assert list(objects["id"]) == list(range(1, labels.max() + 1))
    assert list(objects["volume_um3"]) == list(64 * np.bincount(labels.ravel())[1:])
    centres = ndimage.center_of_mass(labels > 0, labels, objects["id"])
    assert objects[["z_um", "y_um", "x_um"]].to_numpy() == pytest.approx(4 * np.array(centres))
    assert list(objects["max_intensity"]) == list(
        ndimage.maximum(phantom.image, labels, objects["id"])
    )


def test_every_level_shows_a_plaque_at_its_place_in_the_raw_image(tmp_path):
    phantom = make_phantom(5, (30, 100, 3000), [60.0], (5.0, 1.5, 1.5), contrast=30)
    tifffile.imwrite(tmp_path / "raw.tif", phantom.image)
    result = plaquemap.run(
        tmp_path / "raw.tif", tmp_path / "out", voxel_size=phantom.voxel_um, full_resolution=True
    )
    true_um = np.multiply(ndimage.center_of_mass(phantom.labels > 0), phantom.voxel_um)
    largest = result.objects().nlargest(1, "volume_um3")
    assert largest[["z_um", "y_um", "x_um"]].to_numpy()[0] == pytest.approx(true_um, abs=1.5)
    labels = zarr.open_group(result.out / "image.ome.zarr/labels/objects", mode="r")
    datasets = labels.attrs["ome"]["multiscales"][0]["datasets"]
    assert len(datasets) == 4
    for dataset in datasets:
        scale, shift = (step[step["type"]] for step in dataset["coordinateTransformations"])
        centre = ndimage.center_of_mass(labels[dataset["path"]][:] == largest["id"].item())
        assert np.multiply(centre, scale) + shift == pytest.approx(true_um, abs=scale[0] / 2)
    full = zarr.open_array(result.out / "image_full.ome.zarr/0", mode="r")[:]
    assert np.array_equal(full, phantom.image)


def test_markers_are_measured_as_if_each_were_alone(phantom, stack, finished, tmp_path):
    tau = planted(2001, phantom.image.shape, 0.01, MODEL_UM)
    tifffile.imwrite(tmp_path / "tau.tif", tau.image)
    sample = {"markers": {"abeta": str(stack), "tau": "tau.tif"}, "voxel_size": MODEL_UM}
    (tmp_path / "sample.yaml").write_text(json.dumps(sample))
    result = plaquemap.run(tmp_path / "sample.yaml", tmp_path / "out", workers=1)
    assert np.array_equal(read_labels(result.out, "objects_abeta"), read_labels(finished.out))
    assert np.array_equal(read_labels(result.out, "objects_tau"), detect(tau.image, MODEL_UM)[1])
    assert np.array_equal(read_level(result.out), [phantom.image, tau.image])
    assert (result.objects()["marker"] == "abeta").sum() == len(finished.objects())
