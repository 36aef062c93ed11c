"""The CPU that the whole chain uses beside `plaquemap run`, and what 8 TB would then need.

python -m benchmarks.cluster    (needs 12 GB of disk)
"""

import argparse
import json
import math
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.bookkeeping import cpu_seconds, wait_for_result
from benchmarks.figures import at_most, record, state
from benchmarks.speed import apart, write_planes
from stack.rabbitmq import RabbitMQ
from stack.site import INBOX, RESULTS, Site

WARM_UP, AT_MODEL_SIZE, FROM_CAMERA = "warm-up", "4 µm", "3.5 × 1 × 1 µm"
IMAGES = {
    WARM_UP: ((64, 900, 930), (4, 4, 4)),
    AT_MODEL_SIZE: ((600, 900, 930), (4, 4, 4)),
    FROM_CAMERA: ((256, 2800, 2800), (3.5, 1, 1)),
}
BRAIN_RAW_VOXELS = 8e12 / 2
BRAIN_WORKING_VOXELS = BRAIN_RAW_VOXELS * 3.5 / 4**3
HOURS = 24, 4, 1
MOST_RATIO = 2


def write_sample(folder, title):
    shape, voxel_um = IMAGES[title]
    folder.mkdir()
    apart(write_planes, folder / "planes", shape)
    settings = {"image": "planes", "planes": shape[0], "voxel_size": voxel_um, "tissue": "all"}
    (folder / "sample.yaml").write_text(json.dumps(settings))


def run_embedded(folder):
    """CPU seconds, and run.json."""
    out, before = folder.with_name("out"), resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "plaquemap", "run", folder / "sample.yaml", "--out", out]
    subprocess.run([*command, "--workers", "1"], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    account = json.loads((out / "run.json").read_text())
    shutil.rmtree(out)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, account


def evict(folder):
    """MinIO writes past the page cache, so the chain reads from the disk, as any large run does."""
    for path in (folder / "planes").iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run_chain(site, parts, folder, name):
    """CPU seconds of each part from the sample's last file to its result, and run.json."""
    site.minio.upload(folder / "planes", INBOX, f"{name}/planes")
    before = cpu_seconds(parts)
    site.minio.upload(folder / "sample.yaml", INBOX, f"{name}/sample.yaml")
    wait_for_result(name)
    used = {part: now - before[part] for part, now in cpu_seconds(parts).items()}
    with site.minio.client.get_object(RESULTS, f"{name}/run.json") as response:
        return used, json.load(response)


def compare(site, parts, work, title):
    write_sample(folder := work / "sample", title)
    cached, ours = run_embedded(folder)
    evict(folder)
    alone, _ = run_embedded(folder)
    used, theirs = run_chain(site, parts, folder, title)
    shutil.rmtree(folder)
    if theirs["findings"] != ours["findings"]:
        raise RuntimeError(f"The chain found {theirs['findings']}, and `run` {ours['findings']}.")
    total, gigavoxels = sum(used.values()), math.prod(IMAGES[title][0]) / 1e9
    print(
        f"{title}, {gigavoxels:.2f} Gvoxel, {theirs['runtimes']} against {ours['runtimes']}: "
        f"{total:.1f} CPU-s, the embedded run {alone:.1f} from the disk and {cached:.1f} from the "
        "page cache\n  " + ", ".join(f"{part} {seconds:.1f}" for part, seconds in used.items()),
        flush=True,
    )
    if title != WARM_UP:  # It pays for every service's imports.
        for source, seconds in ("disk", alone), ("page cache", cached):
            figure = f"{title}, the chain's CPU over the embedded run's from the {source}"
            state(figure, total / seconds, "×", at_most(MOST_RATIO))
    return used


def project(costs):
    """Reading scales with the raw voxels, and all the rest with those of the working grid."""
    print(f"Projection for 8 TB at {FROM_CAMERA}: CPU hours, and cores to finish in {HOURS} h")
    for part in costs[AT_MODEL_SIZE]:
        reads = part in ("ingest", "MinIO")
        title = FROM_CAMERA if reads else AT_MODEL_SIZE
        voxels = BRAIN_RAW_VOXELS if reads else BRAIN_WORKING_VOXELS
        hours = costs[title][part] / math.prod(IMAGES[title][0]) * voxels / 3600
        print(f"  {part}: {hours:.2f}", *(math.ceil(hours / limit) for limit in HOURS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-triton", action="store_true", help="run the model in the service")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        RabbitMQ(Path(name, "rabbitmq")) as rabbitmq,
        Site(Path(name, "site"), rabbitmq, triton=not options.no_triton) as site,
    ):
        os.environ.update(site.variables)
        processes = site.serve_all() | {"RabbitMQ": rabbitmq, "MinIO": site.minio}
        if site.triton:
            processes |= {"Triton": site.triton, "triton-models": site.follow_models()}
        parts = {part: [process] for part, process in processes.items()}
        project({title: compare(site, parts, Path(name), title) for title in IMAGES})


if __name__ == "__main__":
    record(main)
