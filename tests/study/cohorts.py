"""Small studies on disk, with a planted effect."""

import csv

import numpy as np
import tifffile

from plaquemap.core.geometry import Grid, Volume
from plaquemap.formats.nifti_writer import write_nifti

SHAPE, UM = (36, 48, 60), (30.0, 30.0, 30.0)
EFFECT = np.s_[9:27, 12:36, 6:27]
QUICK = {"permutations": 200, "kernel": 90}


def mask(seed, treated):
    chance = np.full(SHAPE, 0.02)
    chance[EFFECT] = 0.002 if treated else 0.02
    return (np.random.default_rng(seed).random(SHAPE) < chance).astype(np.uint8)


def save(path, array, voxel_um=UM, orientation="asr"):
    if path.suffix == ".tif":
        tifffile.imwrite(path, array, photometric="minisblack")
    else:
        write_nifti(path, Volume(array, Grid(array.shape, voxel_um), orientation))
    return path.name


def write_study(folder, rows, name="study.csv"):
    with (folder / name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return folder / name


def planted_rows(folder, suffix=".nii", change=lambda array: array, groups=("control", "drug")):
    return [
        {
            "sample": f"m{n}",
            "group": group,
            "path": save(folder / f"m{n}{suffix}", change(mask(n, group != "control"))),
        }
        for n, group in enumerate(np.repeat(groups, 5).tolist())
    ]
