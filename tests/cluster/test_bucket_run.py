"""`run` from a bucket into a bucket gives what it gives on a disk."""

import subprocess

import pytest
import tifffile

import plaquemap
from benchmarks.accuracy import MODEL_UM, planted
from plaquemap.cli.main import main
from plaquemap.core.places import parse_place
from plaquemap.formats.model_folder import DEFAULT_MODEL
from plaquemap.store import open_store
from plaquemap.store.ownership import claim
from stack.process import wait_until
from tests.end_to_end.outputs import run_command

TABLES = "objects.csv", "summary.csv", "depth.csv"
SETTINGS = "image: planes\nvoxel_size: [4, 4, 4]\nmodel: ../model\nworkers: 1\n"


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    (folder / "planes").mkdir()
    for z, plane in enumerate(planted(2000, (40, 120, 200), 0.04, MODEL_UM).image):
        tifffile.imwrite(folder / "planes" / f"z{z}.tif", plane)
    return plaquemap.run(folder / "planes", folder / "out", voxel_size=MODEL_UM, workers=1)


@pytest.fixture
def bucket(minio, on_disk):
    name = minio.new_bucket()
    minio.upload(on_disk.out.parent / "planes", name, "mouse 1/planes")
    return f"s3://{name}"


def tables(out):
    return [open_store(out).read(name) for name in TABLES]


def test_the_tables_are_the_same_and_follow_a_replaced_plane(bucket, minio, on_disk):
    store = open_store(bucket)
    store.write("mouse 1/sample.yaml", SETTINGS.encode())
    minio.upload(DEFAULT_MODEL, store.root.bucket, "model")
    arguments = f"{bucket}/mouse 1/sample.yaml", f"{bucket}/out/mouse 1/"
    result = plaquemap.run(*arguments)
    assert tables(result.out) == tables(on_disk.out)
    assert len(result.objects()) == len(on_disk.objects()) > 10
    assert result.record["settings"]["model"] == f"{bucket}/model"
    assert not [key for key in store.keys("out") if "/scratch/" in key or key.endswith("lock")]
    assert plaquemap.run(*arguments).record == result.record
    store.write("mouse 1/planes/z20.tif", store.read("mouse 1/planes/z3.tif"))
    assert tables(plaquemap.run(*arguments).out) != tables(on_disk.out)


def test_a_killed_run_goes_on(bucket, on_disk):
    planes, out = f"{bucket}/mouse 1/planes", f"{bucket}/out"
    command = run_command(planes, out, "--workers", "1")
    with subprocess.Popen(command) as process:
        wait_until(lambda: open_store(out).exists("image.ome.zarr/0"), "the first step", 120)
        process.kill()
    assert open_store(out).exists(".plaquemap/lock")
    assert tables(plaquemap.run(planes, out, voxel_size=MODEL_UM).out) == tables(on_disk.out)


def test_other_peoples_objects_and_commands_are_respected(bucket):
    planes, store = f"{bucket}/mouse 1/planes", open_store(bucket)
    store.write("thesis/objects.csv", b"mine")
    store.write("elsewhere/.plaquemap/lock", b"node7:/tmp/lock")
    refusals = {
        "thesis": "did not write, such as objects.csv",
        "thesis/objects.csv": "is a file",
        "mouse 1": "overlap",
        "elsewhere": r"on 'node7' is writing.*delete s3://.*/elsewhere/.plaquemap/lock",
        "busy": "Another plaquemap command",
    }
    with claim(parse_place(f"{bucket}/busy"), "run"):
        before = set(store.keys(""))
        for out, message in refusals.items():
            with pytest.raises(plaquemap.InputError, match=message):
                plaquemap.run(planes, f"{bucket}/{out}", voxel_size=MODEL_UM)
        assert set(store.keys("")) == before


def test_check_reads_a_bucket_and_mistakes_exit_with_2(bucket, tmp_path, capsys):
    flags = ["--voxel-size", "4", "4", "4", "--preview", str(tmp_path / "preview.png")]
    assert main(["check", f"{bucket}/mouse 1/planes", "--out", f"{bucket}/out", *flags]) == 0
    assert "40 × 120 × 200 voxels" in capsys.readouterr().out
    assert main(["check", "s3://absent/planes", *flags]) == 2
    assert "Check the bucket's name" in capsys.readouterr().err
