"""Samples to drop in the inbox, and the comparison of what comes out with the embedded run."""

import json
import math
import re
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pika
import psutil
import tifffile
from prometheus_client.parser import text_string_to_metric_families

import plaquemap
from benchmarks.accuracy import MODEL_UM, planted
from plaquemap.core.tiling import Tiling
from stack.process import fetch, wait_until
from stack.site import INBOX, RESULTS
from tests.cluster import small_brain

WIDE = (24, 210, 400)
WIDE_BLOCKS = math.prod(Tiling.of(WIDE).counts)
_NAMING_PATHS = {"run.json", "report.html"}
_STEP_KEY = re.compile(r"/[0-9a-f]{16}/")


@dataclass(frozen=True)
class Specimen:
    folder: Path
    """What is uploaded."""
    expected: Path
    """The embedded run's output."""
    atlas: Path | None = None

    def drop(self, site, name):
        if self.atlas and not keys(site, "atlases", INBOX):
            site.minio.upload(self.atlas, INBOX, f"atlases/{self.atlas.name}")
        site.minio.upload(self.folder, INBOX, name)


def specimen(folder, **settings):
    """Of the files in `folder`/sample."""
    (folder / "sample/sample.yaml").write_text(json.dumps(settings))
    return _with_expectation(folder / "sample")


def simulated(folder, seed, shape=(40, 90, 120)):
    """One stack with planted plaques, cut into blocks of one tile."""
    (folder / "sample").mkdir(parents=True)
    image = planted(seed, shape, 0.03, MODEL_UM).image
    tifffile.imwrite(folder / "sample/image.tif", image, tile=(64, 64))
    settings = {"voxel_size": MODEL_UM, "block_size": (1, 1, 1), "tissue": "all"}
    return specimen(folder, image="image.tif", **settings)


def simulated_brain(folder):
    small_brain.write_inbox(folder, block_size=[1, 1, 1])
    return _with_expectation(folder / small_brain.NAME, folder / "atlases/small")


def _with_expectation(sample, atlas=None):
    out, local = sample.with_name("expected"), {"atlas": atlas} if atlas else {}
    plaquemap.run(sample / "sample.yaml", out, workers=1, **local)
    return Specimen(sample, out, atlas)


def status(name):
    return next((sample for sample in plaquemap.status().samples if sample.name == name), None)


def wait_for(name, state, saying="", seconds=150):
    """Until a sample is in a state, with some words in its status."""

    def is_there():
        nonlocal found
        found = status(name)
        assert state == "failed" or not found or found.state != "failed", found.message
        return found and found.state == state and saying in found.summary()

    found = None
    wait_until(is_there, f"{name} to be {state} {saying}", seconds)
    return found


def keys(site, prefix, bucket=RESULTS):
    found = site.minio.client.list_objects(bucket, f"{prefix}/", recursive=True)
    return sorted(each.object_name.removeprefix(f"{prefix}/") for each in found)


def read(site, key):
    with site.minio.client.get_object(RESULTS, key) as response:
        return response.read()


def assert_same(site, name, specimen):
    """Every table, map and shard has the embedded run's bytes, and nothing else is left."""
    files = (path for path in specimen.expected.rglob("*") if path.is_file())
    expected = {str(path.relative_to(specimen.expected)) for path in files} - {".plaquemap/lock"}
    found = set(keys(site, name)) - {".plaquemap/order.json"}
    assert _without_step_keys(found) == _without_step_keys(expected)
    for key in sorted(found - _NAMING_PATHS):
        if not key.startswith(".plaquemap/"):
            assert read(site, f"{name}/{key}") == (specimen.expected / key).read_bytes(), key
    ours = json.loads(read(site, f"{name}/run.json"))
    theirs = json.loads((specimen.expected / "run.json").read_text())
    assert ours["findings"] == theirs["findings"]
    assert ours["model_sha256"] == theirs["model_sha256"]


def _without_step_keys(names):
    """They cover the input's fingerprint, which differs between a disk and a bucket."""
    return sorted(_STEP_KEY.sub("/KEY/", name) for name in names)


def logged(service, **fields):
    """The lines of a service's log that have these values."""
    lines = service.log.read_text().splitlines()
    records = (json.loads(line) for line in lines if line.startswith("{") and line.endswith("}"))
    return [record for record in records if fields.items() <= record.items()]


def metric(service, name, **labels):
    families = text_string_to_metric_families(fetch(f"http://{service.address}/metrics").decode())
    series = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in series if labels.items() <= sample.labels.items())


def task_process(service):
    """The child that does a service's tasks, if it has one now."""
    for child in psutil.Process(service.pid).children():
        try:
            if any("popen_loky" in word for word in child.cmdline()):
                return child
        except psutil.NoSuchProcess:
            continue
    return None


@contextmanager
def channel(site):
    with pika.Connection(pika.URLParameters(site.variables["PLAQUEMAP_BUS_URL"])) as connection:
        yield connection.channel()
