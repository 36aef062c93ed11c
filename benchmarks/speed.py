"""Speed, scaling and memory of `plaquemap run`, from files to finished OUT.

python -m benchmarks.speed --peers PYTHON    (needs 25 GB of disk for its largest images)
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.accuracy import DATA, MODEL_UM, planted
from benchmarks.figures import at_least, record, skip, state, under

SHAPES = {
    "0.5 Gvoxel": (600, 900, 930),
    "5 Gvoxel": (1250, 2000, 2000),
    "0.5 Gvoxel, wide": (14, 5000, 7000),
    "5 Gvoxel, wide": (143, 5000, 7000),
}
PEER_SHAPE = (180, 1020, 1334)
LEAST_OVER_PEER, LEAST_SCALING, MOST_GB = 10, 1.8, 1.5


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    seconds: float
    peak_gb: float
    """Of the largest process."""


def write_planes(folder, shape):
    """Simulated tissue with a load of 2%, mirrored until it fills `shape`."""
    unit = planted(7, (160, 256, 256), 0.02, MODEL_UM).image
    z, y, x = (
        np.pad(np.arange(n), (0, size), "symmetric")[:size]
        for n, size in zip(unit.shape, shape, strict=True)
    )
    folder.mkdir()
    for number, source in enumerate(z):
        tifffile.imwrite(folder / f"plane{number}.tif", unit[source].take(x, 1).take(y, 0))
    os.sync()


def write_cells(path, data):
    cells = tifffile.imread(data / "stp_cells/signal.tif")
    tifffile.imwrite(path, np.tile(cells, np.floor_divide(PEER_SHAPE, cells.shape)))


def apart(function, *arguments):
    """A child's peak memory starts at its parent's, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(function, *arguments).result()


def time_command(*words):
    command = [sys.executable, "-m", "plaquemap", *words]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        raise RuntimeError(f"{command} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(usage.ru_utime + usage.ru_stime, seconds, peak_bytes / 1e9)


def time_run(image, *flags):
    out = image.with_name("out")
    cost = time_command("run", image, "--out", out, *flags, "--voxel-size", "4", "4", "4")
    account = json.loads((out / "run.json").read_text())
    shutil.rmtree(out)
    os.sync()
    return cost, account


def report(title, image, shape, peer_rate, *flags, judged=True):
    """Memory always has its target. Speed has one if `judged`: one worker, default precision."""
    cost, account = time_run(image, *flags)
    rate = math.prod(shape) / 1e6 / cost.cpu_seconds
    title = f"{title}, {' '.join(flags)} ({account['runtimes']['plaque'][0]})"
    state(f"{title}, speed", rate, "Mvoxel per CPU-s")
    if peer_rate:
        target = at_least(LEAST_OVER_PEER) if judged else None
        state(f"{title}, speed over cellfinder's", rate / peer_rate, "×", target)
    state(f"{title}, elapsed", cost.seconds, "s")
    state(f"{title}, memory per process", cost.peak_gb, "GB", under(MOST_GB))
    return cost


def compare_with_cellfinder(work, peers, data):
    image = work / "cells.tif"
    apart(write_cells, image, data)
    script = Path(__file__).with_name("cellfinder_peer.py")
    printed = subprocess.run([peers, script, image], capture_output=True, text=True, check=True)
    rate = math.prod(PEER_SHAPE) / 1e6 / float(printed.stdout.split()[-1])
    state("cellfinder's detection step, on tiled real cells", rate, "Mvoxel per CPU-s")
    report("cellfinder's file", image, PEER_SHAPE, rate, "--workers", "1", "--tissue", "all")
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="a Python that has cellfinder")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work, planes, peer_rate = Path(name), Path(name) / "planes", None
        apart(write_planes, planes, (64, 256, 256))
        time_run(planes)  # Compiles the kernels, as happens once after installing.
        state("4 Mvoxel, elapsed", time_run(planes)[0].seconds, "s")
        if options.peers and options.data.is_dir():
            peer_rate = compare_with_cellfinder(work, options.peers, options.data)
        else:
            skip("Speed over cellfinder's", "it needs --peers and the real images")
        for title in options.shapes:
            shutil.rmtree(planes)
            apart(write_planes, planes, SHAPES[title])
            case = (title, planes, SHAPES[title], peer_rate)
            one = report(*case, "--workers", "1")
            if "wide" not in title:
                scaling = one.seconds / report(*case, "--workers", "2", judged=False).seconds
                state(f"{title}, two workers over one", scaling, "×", at_least(LEAST_SCALING))
            if title == "0.5 Gvoxel":
                report(*case, "--workers", "1", "--precision", "fp32", judged=False)


if __name__ == "__main__":
    record(main)
