"""Accuracy of `plaquemap stitch` on real images, and its speed beside two other stitchers.

python -m benchmarks.stitching [--peers PYTHON] [--parts accuracy shading 2d 3d]
"""

import argparse
import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
import zarr
from PIL import Image

import plaquemap
from benchmarks.accuracy import DATA
from benchmarks.figures import at_least, at_most, record, require, skip, state, under
from plaquemap.simulate.tiles import cut_tiles, write_tiles

MOST_ERROR, MOST_FROM_MIST, LEAST_RATIO = 0.5, 1.0, 5.0
EQUAL_PX = 0.05
"""Errors that differ by less than this count as equal."""


def errors(found, truth, centre=np.mean):
    """Distances, once the shift of the whole image is taken out."""
    difference = found - truth
    return np.linalg.norm(difference - centre(difference, axis=0), axis=1)


def positions(out):
    return pd.read_csv(out / "positions.csv")[["z_px", "y_px", "x_px"]].to_numpy()


def real_images(data):
    """Each with the grid into which it is cut."""
    for name in "stp_cells/signal", "stp_cells/background", "mouse_brain_stp/brain":
        yield name, [tifffile.imread(data / f"{name}.tif")], (3, 3)
    cells = tifffile.imread(data / "stp_cells/signal.tif")[:22]
    yield "camera-sized", [np.pad(cells, [(0, 0), (0, 1544), (0, 3128)], "symmetric")], (1, 2)
    for name in "lightsheet_microglia", "lightsheet_cfos":
        files = sorted((data / name / "images").glob("*.tif"))[1::4]
        yield name, [tifffile.imread(file) for file in files], (2, 2)
    files = sorted((data / "ihc_amyloid/images").glob("*.jpg"))[1::18]
    yield "ihc_amyloid (RGB)", [np.array(Image.open(file))[None] for file in files], (3, 4)


def cut_images(work, data, seed):
    """The tiles are only numbered, so their grid has to be found too."""
    for name, images, grid in real_images(data):
        found, weak = [], 0
        for trial in range(3):
            overlap = 0.25 if grid == (2, 2) else 0.15
            tiles = cut_tiles(images[trial % len(images)], grid, overlap, seed=seed + trial)
            write_tiles(tiles, work / "tiles", "numbered")
            result = plaquemap.stitch(work / "tiles", work / "out", overlap=overlap)
            found += list(errors(positions(work / "out"), tiles.truth))
            weak += len(result.weak_seams)
            shutil.rmtree(work / "tiles")
        state(f"{name}, mean error", np.mean(found), "voxels", at_most(MOST_ERROR))
        print(f"  worst {max(found):.2f}, {weak} weak seams")


def shading_left(work, data, seed):
    """The fused image over the uncut one, summed along z, in the brighter half of its voxels."""
    for name in "stp_cells/background", "mouse_brain_stp/brain":
        image = tifffile.imread(data / f"{name}.tif")
        tiles = cut_tiles(image, (3, 3), seed=seed, whole_voxels=True)
        write_tiles(tiles, work / "tiles")
        start, left = tiles.truth.min(axis=0).astype(int), []
        for flat_field in False, True:
            plaquemap.stitch(work / "tiles", work / "out", flat_field=flat_field)
            fused = zarr.open_group(work / "out/image.ome.zarr")["0"][:]
            uncut = image[tuple(map(slice, start, start + fused.shape, strict=True))]
            bright = (fused > 0) & (uncut > np.median(uncut))
            sums = [(voxels * bright).sum(axis=0)[bright.sum(0) > 5] for voxels in (fused, uncut)]
            left.append(np.sqrt(np.mean((sums[0] / sums[1] - 1) ** 2)))
        state(f"{name}, brightness error", left[0], "%")
        state(f"{name}, brightness error once corrected", left[1], "%", under(left[0] / 3))
        shutil.rmtree(work / "tiles")


def real_mosaics(work, data):
    stated = (data / "tiles_mist/global-positions-1.txt").read_text()
    rows = sorted(re.findall(r"file: (\S+);.*position: \((\d+), (\d+)\)", stated))
    plaquemap.stitch(data / "tiles_mist", work / "out", overlap=0.06)
    apart = errors(positions(work / "out"), [(0, int(y), int(x)) for _, x, y in rows], np.median)
    state("Median distance from MIST's positions", np.median(apart), "px", at_most(MOST_FROM_MIST))
    print(f"  {(apart > 1).sum()} of 25 tiles over 1 px (most {apart.max():.1f})")
    czi = plaquemap.stitch(data / "formats/czi/mosaic_test.czi", work / "out").solutions[0]
    print(f"CZI: {np.diff(czi.positions, axis=0)[0].round(1)}, confidence {czi.confidence[0]:.2f}")
    require("The CZI mosaic stitches from its metadata with no weak seam", not czi.weak.any())


def slide_tiles(data, seed):
    """4 × 4 tiles of about 2,000 pixels, from real stained fields laid side by side."""
    files = sorted((data / "ihc_amyloid/images").glob("*.jpg"))
    fields = [np.array(Image.open(file).convert("L")) for file in files]
    strip = np.concatenate([field for field in fields if field.shape[1] == 1536])
    columns = [np.roll(strip, 5000 * column, axis=0)[:7680] for column in range(5)]
    image = np.concatenate(columns, axis=1)[None].astype(np.uint16) * 16
    return cut_tiles(image, (4, 4), 0.1, jitter=8, noise=0.01, seed=seed)


def brain_tiles(data, seed):
    """3 × 3 stacks of about 54 × 500 × 500 voxels, from a real volume mirrored to that size."""
    cells = tifffile.imread(data / "stp_cells/signal.tif")
    image = np.pad(cells, [(0, 30), (0, 890), (0, 733)], "symmetric")
    return cut_tiles(image, (3, 3), 0.1, jitter=3, seed=seed)


def cpu_seconds(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed


def race(work, python, peer, tiles):
    """From files to a pyramid on disk. Our time includes start-up, and the peer's does not."""
    folder, out = work / peer, work / f"{peer}-out"
    write_tiles(tiles, folder)
    np.save(folder / "stage.npy", tiles.stage)
    command = sys.executable, "-m", "plaquemap", "stitch", folder, "--out", out, "--workers", "1"
    seconds, error = cpu_seconds(*command)[0], errors(positions(out), tiles.truth).mean()
    shutil.rmtree(out)
    script = Path(__file__).with_name("stitching_peers.py")
    theirs = json.loads(cpu_seconds(python, script, peer, folder, out)[1].splitlines()[-1])
    their_error = errors(np.array(theirs["positions"]), tiles.truth).mean()
    print(
        f"{len(tiles.images)} tiles of {tiles.images[0].shape}: plaquemap {seconds:.1f} CPU-s; "
        f"{peer} {theirs['work']:.1f} CPU-s ({theirs['placing']:.1f} to place), "
        f"error {their_error:.2f}"
    )
    state(f"Against {peer}, speed", theirs["work"] / seconds, "×", at_least(LEAST_RATIO))
    state(f"Against {peer}, mean error", error, "voxels", at_most(their_error + EQUAL_PX))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="a Python that has ashlar and multiview-stitcher")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seed", type=int, default=300)
    parser.add_argument("--parts", nargs="+", default=["accuracy", "shading", "2d", "3d"])
    options = parser.parse_args()
    data, seed, peers = options.data, options.seed, options.peers
    parts = {
        "accuracy": lambda work: (cut_images(work, data, seed), real_mosaics(work, data)),
        "shading": lambda work: shading_left(work, data, seed),
        "2d": lambda work: race(work, peers, "ashlar", slide_tiles(data, seed)),
        "3d": lambda work: race(work, peers, "multiview-stitcher", brain_tiles(data, seed)),
    }
    if not peers:
        skip("Against ASHLAR and multiview-stitcher", "no --peers")
    for part in options.parts if peers else sorted({"accuracy", "shading"} & set(options.parts)):
        with tempfile.TemporaryDirectory() as work:
            parts[part](Path(work))


if __name__ == "__main__":
    record(main)
