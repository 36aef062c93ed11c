"""A slide of 80,000 × 50,000 pixels from file to heatmap: under 5 minutes on 2 cores, in 2 GB.

The slide is the hardest of its size: nearly all tissue, and a tiled JPEG TIFF without a pyramid.
It repeats real amyloid tiles, so its load must be that of a small slide of the same tiles.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pandas as pd
import tifffile

from benchmarks.figures import at_most, record, state, within
from benchmarks.speed import apart, time_command

SHAPE, SMALL_SHAPE, TILE = (50_000, 80_000), (4096, 4096), 512
PIXEL_UM, SOURCE_UM, KINDS = 1.22, 0.5, 6
MOST_SECONDS, MOST_GB, CORES, LOAD_TOLERANCE = 300, 2.0, 2, 0.03


def write_slide(path, shape, data):
    """Rows of a few real tiles in turn, inside one tile's width of glass."""
    chosen = []
    for file in sorted((data / "ihc_amyloid/images").iterdir())[3::7][:KINDS]:
        scale, rgb = SOURCE_UM / PIXEL_UM, imagecodecs.jpeg8_decode(file.read_bytes())
        rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        chosen.append(np.pad(rgb, ((0, TILE), (0, TILE), (0, 0)), "symmetric")[:TILE, :TILE])
    glass, *tissue = (
        imagecodecs.jpeg8_encode(np.ascontiguousarray(rgb), level=80)
        for rgb in (np.full((TILE, TILE, 3), 250, np.uint8), *chosen)
    )
    rows, columns = (-(-side // TILE) for side in shape)
    tiles = (
        tissue[(y + x) % KINDS] if 0 < y < rows - 1 and 0 < x < columns - 1 else glass
        for y, x in itertools.product(range(rows), range(columns))
    )
    tifffile.imwrite(
        path,
        tiles,
        shape=(*shape, 3),
        dtype=np.uint8,
        bigtiff=True,
        photometric="ycbcr",
        subsampling=(2, 2),
        compression="jpeg",
        tile=(TILE, TILE),
        resolution=(1e4 / PIXEL_UM,) * 2,
        resolutionunit="centimeter",
    )


def measure(work, shape, data, workers):
    slide, out = work / f"{shape[0]}.tif", work / f"out{shape[0]}"
    apart(write_slide, slide, shape, data)
    cost = time_command("run", slide, "--out", out, "--workers", str(workers))
    return cost, pd.read_csv(out / "summary.csv").iloc[0], out


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--workers", type=int, default=CORES)
    parser.add_argument("--shrink", type=int, default=1, help="of each side, for a quick look")
    given = parser.parse_args()
    shape = tuple(side // given.shrink for side in SHAPE)
    with tempfile.TemporaryDirectory() as work:
        _, small, _ = measure(Path(work), SMALL_SHAPE, given.data, 1)
        cost, large, out = measure(Path(work), shape, given.data, given.workers)
        stages = pd.read_json(out / "run.json", typ="series")["stage_seconds"]
        disk_gb = sum(file.stat().st_size for file in out.rglob("*")) / 1e9
    title = f"{shape[1]:,} × {shape[0]:,} pixels, {given.workers} workers"
    state(f"{title}, elapsed", cost.seconds, "s", at_most(MOST_SECONDS * CORES / given.workers))
    state(f"{title}, CPU", cost.cpu_seconds, "CPU-s")
    state(f"{title}, memory per process", cost.peak_gb, "GB", at_most(MOST_GB))
    change = large["load_percent"] / small["load_percent"] - 1
    state(f"{title}, load's difference from a small slide's", change, "%", within(LOAD_TOLERANCE))
    print(
        f"{disk_gb:.2f} GB of output, {large['count']:,} profiles, "
        f"load {large['load_percent']:.3f}%\nSeconds by stage: {stages}"
    )


if __name__ == "__main__":
    record(main)
