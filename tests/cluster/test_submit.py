"""What `submit` uploads is found whole, and means what it meant on the disk."""

import dataclasses
import os
import shutil

import numpy as np
import pytest

import plaquemap
from plaquemap.cli.main import main
from plaquemap.cluster.inbox import Inbox, Ready, Waiting
from plaquemap.core.geometry import Box
from plaquemap.formats.atlases import load_atlas, write_atlas
from plaquemap.formats.images.channels import open_channel
from plaquemap.formats.model_folder import DEFAULT_MODEL, load_model
from plaquemap.formats.sample import describe_sample
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.store import open_store
from tests.formats.test_images import CHANNELS, ONE_CHANNEL, SHAPE, ZCYX, ome_set, planes, tiff

VOXELS = {"voxel_size": (4.1, 1 / 3, 4)}


@pytest.fixture
def inbox(minio, monkeypatch):
    location = f"s3://{minio.new_bucket()}"
    monkeypatch.setenv("PLAQUEMAP_INBOX", location)
    return location


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mouse, é 1").mkdir()
    return tmp_path / "mouse, é 1"


def voxels_of(channel):
    return open_channel(channel).read(Box.of(SHAPE))


def only_sample(inbox):
    (found,) = Inbox(inbox).scan().values()
    return found


@pytest.mark.parametrize("kind", ["planes", "ome", "nii.gz", "zarr 0.4", "zarr 0.5", "set"])
def test_every_kind_of_image_arrives_whole(inbox, folder, kind):
    if kind == "set":
        result = plaquemap.submit(ome_set(folder, ZCYX), channel=1, **VOXELS)
    else:
        result = plaquemap.submit(ONE_CHANNEL[kind](folder, CHANNELS[1]), **VOXELS)
    found = Inbox(inbox).scan()
    assert list(found) == [result.name] and "." not in result.name
    sample = describe_sample(found[result.name].settings)
    assert sample.grid.voxel_um == VOXELS["voxel_size"]
    assert (voxels_of(sample.markers["plaque"]) == CHANNELS[1]).all()


def test_images_from_anywhere_an_atlas_and_a_model_go_with_it(inbox, folder, tmp_path):
    for name, voxels in zip(["a/planes", "b/planes"], CHANNELS, strict=False):
        (tmp_path / name).mkdir(parents=True)
        planes(tmp_path / name, voxels)
    write_atlas(simulate_atlas((500.0, 400.0, 400.0), 25.0, 0), folder / "atlas")
    shutil.copytree(DEFAULT_MODEL, folder / "net")
    (folder / "sample.yaml").write_text(
        f"markers: {{tau: ../a/planes}}\nreference: {tmp_path}/b/planes\nvoxel_size: [4, 4, 4]\n"
        "atlas: atlas\nmodel: net\norientation: asr\nexclude_regions: TH\nworkers: 9"
    )
    assert main(["submit", str(folder / "sample.yaml"), "--hemisphere", "left"]) == 0
    chosen = Inbox(inbox).scan()[folder.name].settings
    assert (chosen.hemisphere, chosen.exclude_regions, chosen.workers) == ("left", ("TH",), None)
    sample = describe_sample(chosen)
    assert (voxels_of(sample.markers["tau"]) == CHANNELS[0]).all()
    assert (voxels_of(sample.reference) == CHANNELS[1]).all()
    assert load_model(chosen.model) == load_model("default")
    atlases = (load_atlas(name) for name in (chosen.atlas, str(folder / "atlas")))
    np.testing.assert_equal(*map(dataclasses.asdict, atlases))

    staged = {kind: getattr(chosen, kind).rpartition("/")[2] for kind in ("atlas", "model")}
    plaquemap.submit(folder / "sample.yaml", name="cohort/again", **staged)
    again = Inbox(inbox).scan()["cohort/again"].settings
    assert (again.atlas, again.model) == (chosen.atlas, chosen.model)


def test_a_stopped_upload_waits_and_is_resumed(inbox, folder):
    result = plaquemap.submit(planes(folder, CHANNELS[0]), **VOXELS)
    whole = only_sample(inbox)
    assert plaquemap.submit(folder, **VOXELS).uploaded == 0
    assert only_sample(inbox) == whole
    for key in "sample.yaml", f"{folder.name}/plane_14.tif":
        open_store(result.location).delete(key)
    assert only_sample(inbox) == Waiting(f"6 of 8 files ({folder.name}/plane_14.tif is missing)")
    assert plaquemap.submit(folder, **VOXELS).uploaded == 1
    assert isinstance(only_sample(inbox), Ready)


def test_other_files_under_a_name_need_replace(inbox, folder):
    plaquemap.submit(planes(folder, CHANNELS[0]), **VOXELS)
    first = only_sample(inbox)
    planes(folder, CHANNELS[1][:2])
    os.utime(folder / "plane_8.tif", (1, 1))
    (folder / "plane_14.tif").unlink()
    with pytest.raises(plaquemap.InputError, match="--replace"):
        plaquemap.submit(folder, **VOXELS)
    assert only_sample(inbox) == first
    assert plaquemap.submit(folder, replace=True, **VOXELS).uploaded == 2
    source = open_channel(describe_sample(only_sample(inbox).settings).markers["plaque"])
    expected = np.concatenate([CHANNELS[1][:2], CHANNELS[0][2:6]])
    np.testing.assert_array_equal(source.read(Box.of(source.shape)), expected)


def test_a_mistake_uploads_and_deletes_nothing(inbox, folder):
    stack, store = tiff(folder, CHANNELS[0]), open_store(inbox)
    theirs = {"theirs/sample.yaml", "theirs/brain.tif", "drop/m.tif"}
    for key in theirs:
        store.write(key, b"raw")
    mistakes = {
        "voxel size": {"voxel_size": None},
        "has 7 planes, but 8 are declared": {"planes": 8},
        "is not a model": {"model": "absent"},
        "did not write": {"name": "theirs", "replace": True},
        "cannot hold one": {"name": "theirs/inner"},
        "is a file": {"name": "drop/m.tif"},
        "kept for staging": {"name": "models/a"},
        "empty or hidden": {"name": "../a"},
        "longer than": {"name": "é" * 251},
        "must be s3://": {"inbox": str(folder)},
    }
    for message, given in mistakes.items():
        with pytest.raises(plaquemap.InputError, match=message):
            plaquemap.submit(stack, **VOXELS | given)
    assert set(store.keys("")) == theirs
