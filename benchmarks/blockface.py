"""A simulated donor through `run`, with no manual step: python -m benchmarks.blockface"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.accuracy import DATA
from benchmarks.figures import at_least, record, state, within
from plaquemap.core.resampling import coarsen
from plaquemap.formats.blockface.scans import read_scan
from plaquemap.simulate.blockface.sample import Protocol, write_donor

LEAST_DICE, LEAST_BURDEN_R, MOST_PET_ERROR = 0.92, 0.95, 0.05
CUBE_MM = 4


def burden_r(out, donor, cube_mm=CUBE_MM):
    """Of the deposit's share of the imaged tissue, in cubes that are at least half imaged."""
    load, coverage = (nib.load(out / f"{n}.nii.gz").get_fdata() for n in ("load", "coverage"))
    side = max(1, round(cube_mm / donor.voxel_mm))
    load, coverage, burden, tissue = (
        coarsen(values, side) for values in (load, coverage, donor.burden, donor.tissue)
    )
    used = coverage > 0.5
    return np.corrcoef(load[used] / coverage[used], burden[used] / tissue[used].clip(0.01))[0, 1]


def dice_by_stage(out):
    stages = pd.read_csv(out / "check_masks.csv").groupby("stage")
    return {s: (np.average(t.dice, weights=t.mean_area_mm2), t.dice.mean()) for s, t in stages}


def score(out, truth):
    dice, r = dice_by_stage(out), burden_r(out, truth.donor)
    pet = pd.read_csv(out / "pet_correlation.csv").set_index("by").r
    sections = pd.read_csv(out / "sections.csv")
    placed = sections.dropna(subset="strain")
    sided = (placed.mirrored == placed.number.map(truth.mirrored)).sum()
    for stage, (pooled, mean) in dice.items():
        state(f"Ventricle Dice, {stage}, pooled", pooled, "", at_least(LEAST_DICE))
        state(f"Ventricle Dice, {stage}, mean of the images", mean, "", at_least(LEAST_DICE))
    state("Planted against measured burden, r", r, "", at_least(LEAST_BURDEN_R))
    error = pet["voxel"] - truth.pet_r
    state(f"PET, error of r, planted at {truth.pet_r:.3f}", error, "", within(MOST_PET_ERROR))
    state("Sections with tissue whose side was found", sided, f"of {len(placed)}")
    print(sections.filter(["section", "concern"]).dropna().to_string(index=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seed", type=int, default=12)
    parser.add_argument("--keep", type=Path, help="a folder for the sample and the results")
    options = parser.parse_args()
    template = read_scan(next((options.data / "atlas_mni_human").glob("*.nii.gz")))
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        truth = write_donor(template, folder / "sample", options.seed, Protocol())
        command = ["run", folder / "sample" / "sample.yaml", "--out", folder / "out"]
        subprocess.run([sys.executable, "-m", "plaquemap", *command, "--workers", "1"], check=True)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        state("Time", used.ru_utime + used.ru_stime, "CPU-s")
        state("Memory", used.ru_maxrss / 1e6, "GB")
        score(folder / "out", truth)


if __name__ == "__main__":
    record(main)
