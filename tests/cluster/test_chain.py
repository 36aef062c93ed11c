"""From the inbox to the results bucket, through one set of services that the tests share."""

import io
import json
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime

import numpy as np
import pytest
import tifffile

import plaquemap
from plaquemap import InputError
from plaquemap.cluster.topology import CRASH_LIMIT
from plaquemap.store import open_store
from stack.process import wait_until
from stack.site import INBOX, RESULTS, Site
from tests.cluster import samples
from tests.cluster.samples import (
    WIDE_BLOCKS,
    assert_same,
    keys,
    logged,
    metric,
    read,
    status,
    task_process,
    wait_for,
)
from tests.raw import acquired

WINDOW, RETRY_SECONDS = 4, 0.2
# With no listing, only bucket events can start a sample.
SETTINGS = {"WINDOW": WINDOW, "RETRIES": 2, "RETRY_SECONDS": RETRY_SECONDS, "LISTING_SECONDS": 9999}


@pytest.fixture(scope="module")
def site(_rabbitmq, tmp_path_factory):
    variables = {f"PLAQUEMAP_{name}": str(value) for name, value in SETTINGS.items()}
    with (
        Site(tmp_path_factory.mktemp("site"), _rabbitmq.start(), variables=variables) as started,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in started.variables.items():
            patch.setenv(name, value)
        yield started


@pytest.fixture(scope="module")
def services(site):
    return site.serve_all()


@pytest.fixture(autouse=True)
def _all_running(services):
    for service in services.values():
        service.start()


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return samples.simulated(tmp_path_factory.mktemp("wide"), seed=1, shape=samples.WIDE)


@pytest.fixture(scope="module")
def one_block(tmp_path_factory):
    return samples.simulated(tmp_path_factory.mktemp("one"), seed=2)


@contextmanager
def stopped(service):
    assert service.stop() == 0
    yield
    service.start()


def command(*words):
    line = [sys.executable, "-m", "plaquemap", *words]
    return subprocess.run(line, capture_output=True, text=True)


def put(site, key, content, bucket=INBOX):
    site.minio.client.put_object(bucket, key, io.BytesIO(content), len(content))


def ended(service, name, **fields):
    return logged(service, message="Task ended", sample=name, **fields)


def freeze_detection(site, services, specimen, name):
    """Drop a sample, and return the suspended process that has its first block."""
    detect = services["detect"]
    if not task_process(detect):
        specimen.drop(site, f"before {name}")
        wait_for(f"before {name}", "done")
    (child := task_process(detect)).suspend()
    specimen.drop(site, name)
    wait_until(lambda: metric(detect, "plaquemap_busy"), "detection to begin")
    return child


def test_a_real_sample_gives_the_embedded_result_once_its_last_plane_is_there(site, data, tmp_path):
    planes = tmp_path / "sample/planes"
    planes.mkdir(parents=True)
    for number, plane in enumerate(tifffile.imread(data / "stp_cells/signal.tif")):
        tifffile.imwrite(planes / f"z{number}.tif", plane)
    (planes.parent / "auto.tif").write_bytes((data / "stp_cells/background.tif").read_bytes())
    real = samples.specimen(
        tmp_path, image="planes", planes=30, reference="auto.tif", voxel_size=(5, 2, 2)
    )
    name, last = "lab 1/cortex+é", (planes / "z29.tif").rename(tmp_path / "z29.tif")
    real.drop(site, name)
    wait_for(name, "waiting", "29 of 30")
    assert command("status", name).stdout.startswith(f"{name}  waiting: 29 of 30")
    assert not keys(site, name)
    site.minio.upload(last, INBOX, f"{name}/planes/z29.tif")
    assert "objects, load" in wait_for(name, "done").message
    assert len(read(site, f"{name}/objects.csv").splitlines()) > 20
    assert_same(site, name, real)


def test_a_section_is_read_once_and_before_the_next_has_arrived(site, services, tmp_path):
    (tmp_path / "sample").mkdir()
    acquired.write_vsr(tmp_path / "sample/brain.vsr", planes=90)
    brain = samples.specimen(tmp_path, image="brain.vsr", thick_sections=3)
    files = acquired.files_of(brain.folder)
    second, last = (max(n for n in files if f"slice_{k}" in n and "/c/" in n) for k in (2, 3))
    inbox = open_store(f"s3://{INBOX}/cut")
    for name in sorted(files.keys() - {second, last}):
        inbox.write(name, files[name])
    wait_for("cut", "waiting", "1 of 3 sections; 1 ingested")
    inbox.write(second, files[second])
    wait_for("cut", "waiting", "2 of 3 sections; 2 ingested")
    finished = [key.split("/")[2] for key in keys(site, "cut") if key.endswith("/done")]
    assert finished == ["section-1", "section-2"]

    inbox.write(last, files[last])
    wait_for("cut", "done")
    assert_same(site, "cut", brain)
    reads = ended(services["ingest"], "cut", action="ingest.tiles.shrink_tile", outcome="done")
    assert len(reads) == sum(name.endswith("/0/0/0/0") and "/c/" in name for name in files)

    inbox.delete(last)
    inbox.write("sample.yaml", files["sample.yaml"])
    wait_for("cut", "waiting", "2 of 3 sections")
    assert open_store(f"s3://{RESULTS}/cut").has("run.json")


def test_a_replaced_file_gives_a_fresh_result(site, wide, one_block):
    wide.drop(site, "replaced")
    first = wait_for("replaced", "done")
    one_block.drop(site, "replaced")
    wait_until(lambda: status("replaced") != first, "the change to be seen")
    wait_for("replaced", "done")
    assert_same(site, "replaced", one_block)


def test_a_task_of_a_replaced_file_is_killed_and_the_queued_ones_are_dropped(
    site, services, wide, one_block
):
    stale = freeze_detection(site, services, wide, "midway")
    one_block.drop(site, "midway")
    wait_for("midway", "done")
    assert not stale.is_running()
    detect = services["detect"]
    wait_until(lambda: len(ended(detect, "midway", outcome="outdated")) == WINDOW, "the drops")
    assert_same(site, "midway", one_block)


def test_bad_samples_are_explained_and_block_nobody(site, one_block):
    image = tifffile.imread(one_block.folder / "image.tif").astype(np.float32)
    image[5, 5, 5] = np.nan
    tifffile.imwrite(with_nan := io.BytesIO(), image)
    settings = (one_block.folder / "sample.yaml").read_bytes()
    faults = {
        "`voxel_size`": (b"image: image.tif\nvoxel_sise: 4", with_nan.getvalue()),
        "image.tif": (settings, b"no TIFF"),
        "NaN": (settings, with_nan.getvalue()),
    }
    for number, (yaml, tiff) in enumerate(faults.values()):
        put(site, f"bad/{number}/image.tif", tiff)
        put(site, f"bad/{number}/sample.yaml", yaml)
    one_block.drop(site, "good")
    for number, cause in enumerate(faults):
        wait_for(f"bad/{number}", "failed", cause)
        assert cause in read(site, f"bad/{number}/error.txt").decode()
        assert "run.json" not in keys(site, f"bad/{number}")
    wait_for("good", "done")
    with pytest.raises(InputError, match="starts by itself"):
        plaquemap.retry("bad/0")
    one_block.drop(site, "bad/2")
    wait_until(lambda: status("bad/2").state == "done", "the repaired sample")
    assert_same(site, "bad/2", one_block)


def test_an_error_is_retried_ever_later_then_fails_its_sample_until_a_retry(
    site, services, one_block
):
    detect = services["detect"]
    with stopped(detect):
        one_block.drop(site, "damaged")
        wait_for("damaged", "running", "detect")
        [survey] = (f"damaged/{k}" for k in keys(site, "damaged") if "scratch/survey.npz" in k)
        whole = read(site, survey)
        put(site, survey, whole[:100], RESULTS)
    wait_for("damaged", "failed", "failed in each of 3 attempts, with BadZipFile")
    attempts = ended(detect, "damaged", outcome="error")
    first, second = np.diff([datetime.fromisoformat(each["time"]).timestamp() for each in attempts])
    assert first >= RETRY_SECONDS
    assert second >= 4 * RETRY_SECONDS
    [letter] = logged(services["coordinator"], message="Dead letter", sample="damaged")
    kept = json.loads(read(site, letter["kept_at"].removeprefix(f"s3://{RESULTS}/")))
    assert kept["action"] == "detect.detect_block"
    put(site, survey, whole, RESULTS)
    assert command("retry", "damaged").stdout == "damaged  queued\n"
    wait_for("damaged", "done")
    assert len(ended(services["ingest"], "damaged", action="ingest.copy_box")) == 2
    assert_same(site, "damaged", one_block)


def test_crashes_have_a_higher_limit_of_their_own(site, services, one_block):
    def crash():
        if child := task_process(services["stats"]):
            child.kill()
        return (found := status("crashing")) and found.state == "failed"

    one_block.drop(site, "crashing")
    wait_until(crash, "the sample to fail")
    assert "want of memory" in read(site, "crashing/error.txt").decode()
    assert len(ended(services["stats"], "crashing", outcome="crash")) == CRASH_LIMIT + 1


def test_cancel_stops_the_running_task_and_retry_goes_on(site, services, wide):
    child = freeze_detection(site, services, wide, "unwanted")
    progress = wait_for("unwanted", "running", f"detect 0 of {WIDE_BLOCKS}")
    assert 0 < progress.progress < 1
    assert command("cancel", "unwanted/").stdout.startswith("unwanted  cancelled")
    wait_until(lambda: not child.is_running(), "the task to be killed")
    assert "run.json" not in keys(site, "unwanted")
    plaquemap.retry("unwanted")
    wait_for("unwanted", "done")
    assert_same(site, "unwanted", wide)
    for words, complaint in {"unwanted": "is not running", "unwonted": "Did you mean"}.items():
        refused = command("cancel", words)
        assert (refused.returncode, complaint in refused.stderr) == (2, True)


def test_a_small_sample_overtakes_a_large_one_whose_queue_is_bounded(
    site, services, wide, one_block
):
    detect = services["detect"]
    with stopped(detect):
        wide.drop(site, "large")
        wait_for("large", "running", "detect")
        one_block.drop(site, "small")
        wait_for("small", "running", "detect")
        with samples.channel(site) as channel:
            queued = channel.queue_declare("plaquemap.detect", passive=True).method.message_count
        assert queued == WINDOW + 1
        backlog = metric(services["coordinator"], "plaquemap_backlog_tasks", stage="detect")
        assert backlog == WIDE_BLOCKS + 1 > queued
    for name in "large", "small":
        wait_for(name, "done")
    order = [line["sample"] for line in logged(detect, outcome="done")][-WIDE_BLOCKS - 1 :]
    assert order.index("small") <= 1


def test_sigterm_lets_a_task_finish_that_has_outlasted_the_heartbeat(site, services, wide):
    with stopped(services["detect"]), pytest.MonkeyPatch.context() as patch:
        url = site.variables["PLAQUEMAP_BUS_URL"]
        patch.setitem(site.variables, "PLAQUEMAP_BUS_URL", f"{url}?heartbeat=2")
        detect = site.serve("detect")
        child = freeze_detection(site, {"detect": detect}, wide, "slow")
        child.parent().terminate()
        time.sleep(7)
        assert detect.running
        child.resume()
        wait_until(lambda: not detect.running, "the service to end")
        assert detect.stop() == 0
    wait_for("slow", "done")
    assert [line["outcome"] for line in ended(detect, "slow")] == ["done"]
    assert len(ended(services["detect"], "slow")) == WIDE_BLOCKS - 1
    assert_same(site, "slow", wide)


def test_work_that_was_purged_from_its_queue_is_asked_for_again(site, services, one_block):
    with stopped(services["coordinator"]), pytest.MonkeyPatch.context() as patch:
        patch.setitem(site.variables, "PLAQUEMAP_REMINDER_SECONDS", "0.5")
        with site.serve("coordinator"), samples.channel(site) as channel:
            with stopped(services["preprocess"]):
                one_block.drop(site, "purged")
                wait_for("purged", "running", "preprocess")
                assert channel.queue_purge("plaquemap.preprocess").method.message_count == 1
            wait_for("purged", "done")
    assert_same(site, "purged", one_block)


def test_replicas_share_the_reading_of_one_sample(site, services, tmp_path):
    deep = samples.simulated(tmp_path, seed=3, shape=(400, 64, 64))
    with site.serve("ingest") as second:
        deep.drop(site, "before deep")
        wait_for("before deep", "done")
        deep.drop(site, "deep")
        wait_for("deep", "done")
    done = {"action": "ingest.copy_box", "outcome": "done"}
    counts = [len(ended(replica, "deep", **done)) for replica in (services["ingest"], second)]
    assert min(counts) > 0
    assert sum(counts) == 13
    assert_same(site, "deep", deep)


def test_a_listing_finds_what_no_event_told_of_and_what_was_taken_away(site, services, one_block):
    with stopped(services["ingest"]), pytest.MonkeyPatch.context() as patch:
        patch.setitem(site.variables, "PLAQUEMAP_LISTING_SECONDS", "0.5")
        with samples.channel(site) as channel, site.serve("ingest") as listing:
            wait_until(lambda: logged(listing, role="watcher"), "the watcher to take over")
            channel.queue_unbind("plaquemap.events", "plaquemap.events", "")
            one_block.drop(site, "unannounced")
            site.minio.upload(one_block.folder / "sample.yaml", INBOX, "given up/sample.yaml")
            wait_for("unannounced", "done")
            wait_for("given up", "waiting")
            for key in "unannounced/image.tif", "unannounced/sample.yaml", "given up/sample.yaml":
                site.minio.client.remove_object(INBOX, key)
            wait_until(lambda: not status("given up"), "the sample to be forgotten")
            wait_for("unannounced", "done")
    assert_same(site, "unannounced", one_block)
