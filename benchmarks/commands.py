"""Every command of one computer, on an input and ten times as much: python -m benchmarks.commands

The Python function of each name does the same work, less the start-up that `--help` shows.
"""

import argparse
import json
import shlex
import tempfile
from contextlib import chdir
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import tifffile

from benchmarks.figures import at_most, record, state
from benchmarks.speed import apart, time_command
from plaquemap.core.atlas import LEFT, RIGHT
from plaquemap.simulate import tau
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.simulate.brain import simulate_brain
from plaquemap.simulate.tiles import cut_tiles, write_tiles

GROWTH = 10
_BRAIN = "brain.tif --voxel-size 4 4 4"
COMMANDS = {
    "--help": "--help",
    "atlas import": "atlas import --template template.tif --labels labels.tif --names names.json "
    "--out atlas --voxel-size 16 16 16 --orientation asr",
    "check": f"check {_BRAIN}",
    "run": f"run {_BRAIN} --out plain --workers 1",
    "run with an atlas": f"run {_BRAIN} --out out --orientation asr --atlas ./atlas --workers 1",
    "run, finished": f"run {_BRAIN} --out out --orientation asr --atlas ./atlas --workers 1",
    "register": f"register {_BRAIN} --out fit --orientation asr --atlas ./atlas",
    "transform points": "transform fit points.csv --out moved.csv",
    "transform an image": "transform fit brain.tif --out moved.nii.gz",
    "export": "export out --out exported",
    "evaluate": "evaluate plain truth.tif",
    "pick": f"pick {_BRAIN} --out blocks --size 40 48 48 --count {{blocks}}",
    "train": "train blocks --out model",
    "stitch": "stitch tiles --out stitched --workers 1",
    "run on a slide": "run slide.png --voxel-size 1.22 1.22 --out slide --workers 1",
    "explain": "explain slide.png --voxel-size 1.22 1.22 --out why",
    "simulate": "simulate cohort --animals {animals}",
    "compare": "compare cohort/study.csv --control control --out compared",
    "triton-models": "triton-models --out models",
}


def write_inputs(times, seed):
    rng = np.random.default_rng(seed)
    atlas = simulate_atlas(tuple(np.array([1000, 640, 800]) * times ** (1 / 3)), 16.0, seed)
    brain = simulate_brain(atlas, {(r, s): 3000 for r in (4, 5, 6) for s in (LEFT, RIGHT)}, seed)
    images = {"template": atlas.template, "labels": atlas.annotation, "truth": brain.labels}
    for name, image in (images | {"brain": brain.image}).items():
        tifffile.imwrite(f"{name}.tif", image, photometric="minisblack")
    names = [
        {"id": s.id, "acronym": s.acronym, "name": s.name, "parent_structure_id": s.parent_id}
        for s in atlas.structures
    ]
    Path("names.json").write_text(json.dumps(names))
    points = rng.uniform(0, brain.grid.extent_um, (100_000 * times, 3))
    pd.DataFrame(points, columns=["z_um", "y_um", "x_um"]).to_csv("points.csv", index=False)
    write_tiles(cut_tiles(brain.image, (2, 2)), Path("tiles"))
    tissue = rng.normal((215, 210, 222), 4, (1024, 1024, 3)).astype(np.uint8)
    imagecodecs.imwrite("slide.png", np.tile(tau.stain(tissue, 1.22, rng)[0], (2, 2 * times, 1)))


def measure(times, seed):
    with tempfile.TemporaryDirectory() as work, chdir(work):
        apart(write_inputs, times, seed)
        counts = {"blocks": 3 * times, "animals": 3 * times}
        return {
            name: time_command(*shlex.split(command.format(**counts)))
            for name, command in COMMANDS.items()
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=31)
    seed = parser.parse_args().seed
    # The first round compiles numba's kernels, which happens once after installing.
    _, small, large = (measure(times, seed) for times in (1, 1, GROWTH))
    for name in COMMANDS:
        state(f"{name}, small", small[name].cpu_seconds, "CPU-s")
        state(f"{name}, large", large[name].cpu_seconds, "CPU-s")
        growth = large[name].cpu_seconds / small[name].cpu_seconds
        state(f"{name}, growth", growth, "×", at_most(GROWTH))
        state(f"{name}, memory when large", large[name].peak_gb, "GB")


if __name__ == "__main__":
    record(main)
