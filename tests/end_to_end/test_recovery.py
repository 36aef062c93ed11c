"""Finished means whole: failures are clear, leave nothing that looks done, and can be resumed."""

import json
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest
import tifffile

import plaquemap
from benchmarks.accuracy import MODEL_UM
from plaquemap import InputError
from plaquemap.formats.model_folder import DEFAULT_MODEL
from plaquemap.store.ownership import claim_folder
from tests.end_to_end.outputs import rewritten, run_command, same_result, written_at

TABLES = {"objects.csv", "objects.parquet", "summary.csv", "depth.csv", "report.html"}
SMALL_BLOCKS = ("--block-size", "1", "1", "1")


def run(image, out, **settings):
    return plaquemap.run(image, out, **{"voxel_size": MODEL_UM, "workers": 1} | settings)


def looks_whole(out):
    return any((out / name).exists() for name in [*TABLES, "run.json"])


def image_files(out):
    return written_at(out / "image.ome.zarr" / "0")


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished.out, tmp_path / "out")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_goes_on_where_it_was(stack, finished, tmp_path, stop):
    process = psutil.Popen(run_command(stack, tmp_path, "--workers", "2", *SMALL_BLOCKS))
    while not list(tmp_path.glob(".plaquemap/steps/objects*/*/scratch/receipts/detect*")):
        assert process.poll() is None
        time.sleep(0.005)
    workers = process.children(recursive=True)
    process.send_signal(stop)
    assert process.wait() in (130, -signal.SIGKILL)
    _, left = psutil.wait_procs(workers, timeout=30)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)
    assert not looks_whole(tmp_path)
    before = image_files(tmp_path)
    run(stack, tmp_path, block_size=(1, 1, 1))
    assert image_files(tmp_path) == before
    assert same_result(tmp_path, finished.out)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_full_disk_is_named_and_the_rerun_finishes(stack, finished, tmp_path, workers):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    command = run_command(stack, tmp_path, "--workers", workers)
    failed = subprocess.run(command, preexec_fn=little_room, capture_output=True, text=True)
    assert failed.returncode == 2
    assert "disk is full" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert not looks_whole(tmp_path)
    assert same_result(run(stack, tmp_path).out, finished.out)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), r"z40\.tif"),
        (lambda path: tifffile.imwrite(path, np.zeros((50, 60), np.uint16)), r"z40\.tif"),
        (lambda path: path.unlink(), "40"),
    ],
    ids=["truncated", "another size", "missing"],
)
def test_a_bad_plane_is_named_and_the_rerun_finishes(planes, finished, tmp_path, spoil, message):
    plane, out = planes / "z40.tif", tmp_path / "out"
    good = plane.read_bytes()
    spoil(plane)
    with pytest.raises(InputError, match=message):
        run(planes, out)
    assert not looks_whole(out)
    plane.write_bytes(good)
    assert same_result(run(planes, out).out, finished.out)


def test_nans_in_a_replaced_input_take_the_old_tables_with_them(phantom, tmp_path):
    image = phantom.image[:, :100, :100].astype(np.float32)
    tifffile.imwrite(tmp_path / "image.tif", image)
    out = run(tmp_path / "image.tif", tmp_path / "out").out
    image[50, 20, 30] = np.nan
    tifffile.imwrite(tmp_path / "image.tif", image)
    with pytest.raises(InputError, match="NaN"):
        run(tmp_path / "image.tif", out, workers=2)
    assert not looks_whole(out)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"voxel_size": None}, "--voxel-size"),
        ({"model": "nowhere"}, "not a model"),
        ({"voxel_size": (9000, 0.1, 0.1), "orientation": "aaa"}, "orientation"),
    ],
)
def test_a_mistake_in_the_command_leaves_earlier_results_alone(stack, out, mistake, message):
    before = written_at(out)
    with pytest.raises(InputError, match=message):
        run(stack, out, **mistake)
    assert written_at(out) == before


def test_a_folder_with_other_files_is_refused(stack, tmp_path):
    (tmp_path / "objects.csv").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        run(stack, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_output_cannot_be_its_own_input(out):
    with pytest.raises(InputError, match="overlap"):
        run(out / "image.ome.zarr", out)


def test_a_second_run_on_one_folder_is_refused(stack, tmp_path):
    with claim_folder(tmp_path, "run"):
        second = subprocess.run(run_command(stack, tmp_path), capture_output=True, text=True)
    assert second.returncode == 2
    assert "Another plaquemap command" in second.stderr


def test_blocks_and_workers_redo_nothing(stack, out):
    before = written_at(out)
    run(stack, out, workers=2, block_size=(1, 1, 1))
    assert rewritten(out, before) == set()


def test_a_deleted_output_comes_back_without_detecting_again(stack, finished, out):
    (out / "objects.csv").unlink()
    before = written_at(out)
    run(stack, out)
    assert rewritten(out, before) == TABLES
    shutil.rmtree(out / "image.ome.zarr")
    assert same_result(run(stack, out).out, finished.out)


def test_another_model_redoes_detection_only_and_spares_the_users_files(stack, finished, out):
    model = shutil.copytree(DEFAULT_MODEL, out.with_name("model"))
    card = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(card | {"least_voxels": 200}))
    mine = [out / "notes.txt", out / "image.ome.zarr/labels/mine.txt"]
    for path in mine:
        path.write_text("mine")
    before, stamp = written_at(out), stack.stat().st_mtime_ns
    assert len(run(stack, out, model=model).objects()) < 0.8 * len(finished.objects())
    assert rewritten(out, before) == {"labels", *TABLES}
    run(stack, out, voxel_size=(5, 4, 4))
    assert same_result(run(stack, out).out, finished.out)
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert stack.stat().st_mtime_ns == stamp


def test_a_users_file_is_not_replaced_by_a_new_output(stack, out):
    (out / "image_full.ome.zarr").mkdir()
    (out / "image_full.ome.zarr/zarr.json").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        run(stack, out, full_resolution=True)
    assert (out / "run.json").exists()


def test_the_record_says_what_made_the_result(stack, finished):
    record = json.loads((finished.out / "run.json").read_text())
    assert record["format_version"] == 1
    assert record["inputs"]["markers"]["plaque"]["path"] == str(stack)
    assert record["settings"]["voxel_size"] == [4, 4, 4]
    assert set(record["stage_seconds"]) == {
        "ingest",
        "preprocess",
        "detect",
        "postprocess",
        "stats",
    }
    times = written_at(finished.out)
    assert times["run.json"] == max(times.values())
    assert not list(finished.out.glob(".plaquemap/steps/*/*/scratch"))
