"""What it costs to keep track of blocks, measured with tasks that do nothing.

python -m benchmarks.bookkeeping [--planner BLOCKS ...] [--bus BLOCKS ...]
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import tifffile

import plaquemap
from benchmarks.figures import at_most, record, state
from plaquemap.cluster.attempt import Outcome, attempt
from plaquemap.cluster.config import read_config
from plaquemap.cluster.order import Order
from plaquemap.cluster.registry import Registry
from plaquemap.cluster.schedule import Schedule
from plaquemap.cluster.service import run_service
from plaquemap.core.geometry import Grid
from plaquemap.core.messages import Job
from plaquemap.core.sample import Channel, Sample
from plaquemap.core.settings import Settings
from plaquemap.runtime.planner import plan
from plaquemap.runtime.steps import Ledger, receipt_key
from plaquemap.store.folder import FolderStore
from stack.process import wait_until
from stack.rabbitmq import RabbitMQ
from stack.site import INBOX, SERVICES, Site

MOST_GROWTH = 2
"""Of the cost of a block: 1 if the total is linear, and 100 at the default sizes if quadratic."""
_BLOCK = (16, 16, 16)
_EMPTY_SERVICE = sys.executable, "-c", "import benchmarks.bookkeeping as b; b.serve_empty()"


def job_of(blocks):
    """A sample with no files, whose blocks lie in a row. Each is detected in and labelled."""
    grid = Grid((_BLOCK[0], _BLOCK[1], _BLOCK[2] * blocks), (4.0, 4.0, 4.0))
    channel = Channel(
        path="none",
        index=0,
        grid=grid,
        fingerprint="",
        dtype="uint16",
        read_unit=(1, 1, 1),
        slow_axis=0,
        stated_orientation=None,
    )
    return Job(
        sample=Sample(markers={"plaque": channel}, reference=None, orientation=None),
        settings=Settings(image="none"),
        grid=grid,
        dtype="uint16",
        block_shape=_BLOCK,
        model_sha256="",
        notes=(),
    )


def time_planner(blocks, folder):
    """Planning, releasing each task, and taking two reports of it."""
    started, tasks, out = time.process_time(), 0, deque()
    schedule = Schedule("s", "0" * 16, plan(job_of(blocks)), Ledger(FolderStore(folder)), 64)
    out.extend(schedule.release())
    while out:
        work, tasks = out.popleft(), tasks + 1
        schedule.finish(work)
        schedule.finish(work)
        out.extend(schedule.release())
    seconds, memory = time.process_time() - started, psutil.Process().memory_info().rss
    state(f"Planner, {blocks:,} blocks", seconds / blocks * 1e6, "CPU-µs a block")
    print(f"  {tasks:,} tasks, {seconds:.2f} CPU-s, {memory / 1e6:.0f} MB", flush=True)
    return seconds / blocks


def serve_empty():
    run_service(sys.argv[-1], read_config(), _attempt_nothing)


def _attempt_nothing(config, work):
    """Locks, checks, receipts and closing are the real ones. A sample's name is its size."""
    registry = Registry(config)
    if work.action == "ingest.prepare":
        job = job_of(int(work.sample))
        order = Order(run=work.run, job=job, folders=[step.folder for step in plan(job)])
        order.write(registry.out(work.sample))
    elif work.action == "ingest.seal":
        registry.end(work.sample, work.run, "done", "")
    else:
        return attempt(config, work, _write_receipt)
    return Outcome("done")


def _write_receipt(task, store):
    store.write(receipt_key(task), json.dumps({"seconds": 0, "remark": None}).encode())


def time_bus(sizes, folder):
    costs = {}
    with ExitStack() as running:
        rabbitmq = running.enter_context(RabbitMQ(folder / "rabbitmq"))
        site = running.enter_context(Site(folder / "site", rabbitmq))
        os.environ.update(site.variables)
        parts = {"RabbitMQ": [rabbitmq], "MinIO": [site.minio]}
        for name in SERVICES:
            role = "coordinator" if name == "coordinator" else "workers"
            parts.setdefault(role, []).append(site.serve(name, program=_EMPTY_SERVICE))
        _pass_through(site, 1)  # Starts the child processes.
        for blocks in sizes:
            before = cpu_seconds(parts)
            _pass_through(site, blocks)
            each = {name: (now - before[name]) / blocks for name, now in cpu_seconds(parts).items()}
            shares = ", ".join(f"{name} {seconds * 1e3:.1f}" for name, seconds in each.items())
            costs[blocks] = sum(each.values())
            state(f"Bus, {blocks:,} blocks", costs[blocks] * 1e3, "CPU-ms a block")
            print(f"  {shares}", flush=True)
    return costs


def state_growth(title, costs):
    if len(costs) > 1:
        few, many = min(costs), max(costs)
        figure = f"{title}, cost of a block among {many:,} over that among {few:,}"
        state(figure, costs[many] / costs[few], "×", at_most(MOST_GROWTH))


def cpu_seconds(parts):
    return {name: sum(each.cpu_seconds() for each in group) for name, group in parts.items()}


def _pass_through(site, blocks):
    tifffile.imwrite(site.folder / "image.tif", np.zeros(_BLOCK, np.uint16))
    (site.folder / "sample.yaml").write_text("image: image.tif\nvoxel_size: [4, 4, 4]")
    for name in "image.tif", "sample.yaml":
        site.minio.upload(site.folder / name, INBOX, f"{blocks}/{name}")
    wait_for_result(str(blocks))


def wait_for_result(name):
    def is_done():
        time.sleep(0.9)  # Asking costs the store too.
        found = [sample for sample in plaquemap.status().samples if sample.name == name]
        if found and found[0].state == "failed":
            raise RuntimeError(found[0].summary())
        return found and found[0].state == "done"

    wait_until(is_done, name, 7200)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--planner", nargs="*", type=int, default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--bus", nargs="*", type=int, default=[200, 2_000, 20_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        state_growth("Planner", {n: time_planner(n, Path(name)) for n in options.planner})
        if options.bus:
            state_growth("Bus", time_bus(options.bus, Path(name)))


if __name__ == "__main__":
    record(main)
