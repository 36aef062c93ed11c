"""H&E against four other stains, with no landmarks given: python -m benchmarks.landmarks"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.interpolate import RBFInterpolator

from benchmarks.accuracy import DATA
from benchmarks.figures import at_most, record, state
from plaquemap.registration.slices import Picture, register_slices
from plaquemap.segmentation.section_tissue import find_section

STAINS = ("CD31", "Cc10", "Ki67", "proSPC")
RECORDED_SYN_PX = (36, 7, 13, 25)
"""The medians that the target was set against."""
PIXEL_UM = 3.5


def load(data, stain):
    """The file, the picture, and annotator PS's landmarks in µm."""
    folder = data / "histology_landmarks"
    [path] = (folder / "images_scale-5pc").glob(f"*-{stain}-*")
    rgb = np.array(Image.open(path))
    points = pd.read_csv(folder / "landmarks_PS_scale-50pc" / f"{path.stem}.csv")[["Y", "X"]]
    picture = Picture(rgb, find_section(rgb, PIXEL_UM), (PIXEL_UM, PIXEL_UM))
    return path, picture, points.to_numpy() / 10 * PIXEL_UM


def by_ants(python, fixed, moving, points_um):
    with tempfile.TemporaryDirectory() as folder:
        given, moved = Path(folder, "given.csv"), Path(folder, "moved.csv")
        pd.DataFrame(points_um / PIXEL_UM, columns=["y", "x"])[["x", "y"]].to_csv(
            given, index=False
        )
        script = Path(__file__).with_name("registration_peers.py")
        command = [python, script, "ants-points", fixed, moving, given, moved]
        one_thread = os.environ | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"}
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=one_thread)
        return pd.read_csv(moved)[["y", "x"]].to_numpy() * PIXEL_UM


def by_other_landmarks(ours, theirs):
    """Each landmark as a spline through all the others places it: what clicking would give."""
    rests = (np.arange(len(ours)) != index for index in range(len(ours)))
    return np.vstack([RBFInterpolator(ours[rest], theirs[rest])(ours[~rest]) for rest in rests])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--peers", help="a Python that has antspyx")
    options = parser.parse_args()
    target_path, target, theirs = load(options.data, "He")
    rows = {}
    for stain in STAINS:
        path, picture, ours = load(options.data, stain)
        start = time.process_time()
        placed = {"plaquemap": register_slices(picture, target).warp(ours)}
        seconds = time.process_time() - start
        placed |= {"unregistered": ours, "other landmarks": by_other_landmarks(ours, theirs)}
        if options.peers:
            placed["ANTs SyN"] = by_ants(options.peers, path, target_path, ours)
        errors = {
            name: np.linalg.norm(at - theirs, axis=1) / PIXEL_UM for name, at in placed.items()
        }
        rows[stain] = {name: np.median(px) for name, px in errors.items()} | {"CPU-s": seconds}
    table = pd.DataFrame(rows).T
    table.loc["median"] = table.median()
    print("Median error in pixels", table.round(1), sep="\n")
    medians, half_of_syn = table.loc["median"], at_most(np.median(RECORDED_SYN_PX) / 2)
    state("Median error", medians["plaquemap"], "px", half_of_syn)
    if options.peers:
        state("Median error of ANTs SyN in this run", medians["ANTs SyN"], "px")


if __name__ == "__main__":
    record(main)
