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

SHAPES = {
    "0.5 Gvoxel": (600, 900, 930),
    "5 Gvoxel": (1250, 2000, 2000),
    "0.5 Gvoxel, wide": (14, 5000, 7000),
    "5 Gvoxel, wide": (143, 5000, 7000),
}
PEER_SHAPE = (180, 1020, 1334)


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
    record = json.loads((out / "run.json").read_text())
    shutil.rmtree(out)
    os.sync()
    return cost, record


def report(title, image, shape, peer_rate, *flags):
    cost, record = time_run(image, *flags)
    rate = math.prod(shape) / 1e6 / cost.cpu_seconds
    ratio = f" = {rate / peer_rate:.1f}× cellfinder" if peer_rate else ""
    runtime = record["runtimes"]["plaque"][0]
    print(
        f"{title}, {' '.join(flags)} ({runtime}): {rate:.1f} Mvoxel per CPU-s{ratio}, "
        f"{cost.seconds:.1f} s, {cost.peak_gb:.2f} GB per process",
        flush=True,
    )
    return cost


def compare_with_cellfinder(work, peers, data):
    image = work / "cells.tif"
    apart(write_cells, image, data)
    script = Path(__file__).with_name("cellfinder_peer.py")
    printed = subprocess.run([peers, script, image], capture_output=True, text=True, check=True)
    rate = math.prod(PEER_SHAPE) / 1e6 / float(printed.stdout.split()[-1])
    print(f"cellfinder's detection step, on tiled real cells: {rate:.2f} Mvoxel per CPU-s")
    report("The same file", image, PEER_SHAPE, rate, "--workers", "1", "--tissue", "all")
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="a Python that has cellfinder")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args()
    print("Targets: 10× cellfinder; two workers 1.8× one; 1.5 GB per process at any size")
    with tempfile.TemporaryDirectory() as name:
        work, planes, peer_rate = Path(name), Path(name) / "planes", None
        apart(write_planes, planes, (64, 256, 256))
        time_run(planes)  # Compiles the kernels, as happens once after installing.
        print(f"4 Mvoxel: {time_run(planes)[0].seconds:.1f} s")
        if options.peers and options.data.is_dir():
            peer_rate = compare_with_cellfinder(work, options.peers, options.data)
        for title in options.shapes:
            shutil.rmtree(planes)
            apart(write_planes, planes, SHAPES[title])
            case = (title, planes, SHAPES[title], peer_rate)
            one = report(*case, "--workers", "1")
            if "wide" not in title:
                two = report(*case, "--workers", "2")
                print(f"{title}: two workers are {one.seconds / two.seconds:.2f}× one")
            if title == "0.5 Gvoxel":
                report(*case, "--workers", "1", "--precision", "fp32")


if __name__ == "__main__":
    main()
