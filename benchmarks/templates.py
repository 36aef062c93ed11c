"""How well each study template brings five real mouse brains together, and whom it favours.

python -m benchmarks.templates --data ../shared/data
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np

from benchmarks.figures import record, state
from plaquemap.core.geometry import Box, Grid, Volume
from plaquemap.core.warping import pull_labels
from plaquemap.formats.images import open_image
from plaquemap.registration.fit import register_images
from plaquemap.registration.free_form import register_free_form
from plaquemap.registration.template import Anatomy, reference_template, unbiased_template
from plaquemap.segmentation.tissue import find_tissue

METHODS = {
    "vandenberghe2018": (reference_template, register_free_form),
    "unbiased": (unbiased_template, register_images),
}


def read(path):
    source = open_image(path)
    grid = Grid(source.shape, source.voxel_um)
    return Volume(source.read(Box.of(source.shape)), grid, source.orientation)


def mean_dice(labels):
    """Over every structure and every pair of animals."""
    ids = sorted(set.intersection(*(set(np.unique(each)) for each in labels)) - {0})
    pairs = itertools.combinations(labels, 2)
    masks = ((a == n, b == n) for a, b in pairs for n in ids)
    return np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in masks])


def measure(name, animals, labels):
    build, register = METHODS[name]

    def align(target):
        fits = [register(a.image, a.tissue, target.image, target.tissue) for a in animals]
        assert not any(fit.problem for fit in fits), [fit.problem for fit in fits]
        return [fit.alignment for fit in fits]

    started = time.process_time()
    template = build(animals, align)
    seconds, grid = time.process_time() - started, template.mean.image.grid
    carried = [
        pull_labels([own.data], own.grid, grid, alignment.to_sample)[0]
        for own, alignment in zip(labels, template.alignments, strict=True)
    ]
    volume = np.mean([np.count_nonzero(each) for each in carried]) * grid.voxel_um3
    usual = np.mean([np.count_nonzero(own.data) * own.grid.voxel_um3 for own in labels])
    state(f"{name}, Dice", mean_dice(carried))
    state(f"{name}, volume's difference from the animals' mean", volume / usual - 1, "%")
    state(f"{name}, time", seconds / len(animals), "CPU-s an animal")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data / "mouse_mri"
    images = [read(path) for path in sorted(folder.glob("*_t2.nii.gz"))]
    animals = [Anatomy(image, find_tissue(image.data, image.grid.voxel_um)) for image in images]
    labels = [read(path) for path in sorted(folder.glob("*_labels.nii.gz"))]
    for name in METHODS:
        measure(name, animals, labels)


if __name__ == "__main__":
    record(main)
