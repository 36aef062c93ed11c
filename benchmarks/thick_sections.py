"""Cut a real brain into warped thick sections, rebuild it, and see where its voxels come back.

python -m benchmarks.thick_sections --data ../shared/data
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.figures import record, require, state, under
from plaquemap.core.source import ArraySource
from plaquemap.simulate.thick_sections import Handling, cut_sections
from plaquemap.stitching.thick.joints import match_sections
from plaquemap.stitching.thick.reconstruction import reconstruct
from plaquemap.stitching.thick.survey import survey_section

VOXEL_UM = (50.0, 40.0, 40.0)
THICKNESS_UM = 300.0
TARGET_VOXELS = 2.0
TISSUE_LEVEL, SURROUND, READ_NOISE = 40, 6.0, 3.0
CASES = {
    "Stretched by 1% of the width": (Handling(surround=SURROUND), (), ()),
    "The same at any rotation, with 2 sections lost and 3 flipped": (
        Handling(turn_degrees=180, surround=SURROUND),
        (14, 30),
        (8, 21, 22),
    ),
}


def noisy(image, rng):
    return np.rint(image + 100 + rng.normal(0, READ_NOISE, image.shape)).astype(np.uint16)


def rebuild(sections, voxel_um, thickness_um):
    surveys = [
        survey_section([(ArraySource(image), section.grid) for image in section.images], "it")
        for section in sections
    ]
    joints = [match_sections(*pair) for pair in itertools.pairwise(surveys)]
    return reconstruct(surveys, joints, [s.number for s in sections], voxel_um, thickness_um)


def errors_um(rebuilt, sections, is_tissue):
    """From where points of the tissue were put to where they came from, with one rigid fit."""
    nodes = np.indices(rebuilt.ends_um.shape[-2:]).reshape(2, -1).T * rebuilt.node_um
    placed, true = [], []
    for section, (start, stop), ends in zip(
        sections, rebuilt.bounds_um, rebuilt.ends_um, strict=True
    ):
        for share in (0.1, 0.5, 0.9):
            origins = section.to_brain((ends[0] + share * (ends[1] - ends[0])).reshape(3, -1).T)
            here = np.c_[np.full(len(nodes), start + share * (stop - start)), nodes]
            placed.append(here[is_tissue(origins)])
            true.append(origins[is_tissue(origins)])
    placed, true = (np.concatenate(points) for points in (placed, true))
    placed, true = placed - placed.mean(axis=0), true - true.mean(axis=0)
    left, _, right = np.linalg.svd(placed.T @ true)
    left[:, 2] *= np.linalg.det(left @ right)  # A mirror image is no fit.
    return placed @ left @ right - true


def tissue_test(mask, voxel_um):
    def is_tissue(points_um):
        at = np.rint(points_um / voxel_um).astype(int)
        inside = ((at >= 0) & (at < mask.shape)).all(axis=1)
        return inside & mask[tuple(at.clip(0, np.subtract(mask.shape, 1)).T)]

    return is_tissue


def measure(name, brain, seed):
    handling, lost, flipped = CASES[name]
    sections = list(cut_sections([brain], VOXEL_UM, THICKNESS_UM, seed, handling, lost, flipped))
    rng = np.random.default_rng(seed)
    for section in sections:
        section.images[0] = noisy(section.images[0], rng)
    started = time.process_time()
    rebuilt = rebuild(sections, VOXEL_UM, THICKNESS_UM)
    seconds = time.process_time() - started
    errors = errors_um(rebuilt, sections, tissue_test(brain > TISSUE_LEVEL, VOXEL_UM))
    lengths, voxels = (np.linalg.norm(e, axis=1) for e in (errors, errors / VOXEL_UM))
    title = f"{name}, seed {seed}"
    state(f"{title}, mean error", voxels.mean(), "voxels", under(TARGET_VOXELS))
    state(f"{title}, mean error in µm", lengths.mean(), "µm")
    found = tuple(rebuilt.lost), tuple(rebuilt.numbers[rebuilt.flipped])
    require(f"{title}, lost and flipped sections are named", found == (lost, flipped))
    spread = f"  95% within {np.quantile(lengths, 0.95):.0f} µm, {seconds:.0f} CPU-s"
    print(spread, *rebuilt.notes(), sep="\n  ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101])
    options = parser.parse_args()
    brain = tifffile.imread(options.data / "mouse_brain_stp" / "brain.tif")
    for name, seed in itertools.product(CASES, options.seeds):
        measure(name, brain, seed)


if __name__ == "__main__":
    record(main)
