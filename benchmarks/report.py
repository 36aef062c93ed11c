"""The report of 5 million simulated objects in the Allen mouse: python -m benchmarks.report

The overview has 25 µm voxels, which is more of them than a run ever has. Crops are noise with a
crowd of outlines, which packs worse than tissue does.
"""

import argparse
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

import plaquemap
from benchmarks.accuracy import DATA
from benchmarks.figures import at_most, record, state
from plaquemap.core.alignment import CarriedAtlas
from plaquemap.core.findings import Findings
from plaquemap.core.geometry import Volume
from plaquemap.core.model import ModelCard
from plaquemap.formats.atlases import load_atlas
from plaquemap.measurement.quantify import quantify
from plaquemap.report.overlay import draw_overlay
from plaquemap.report.volume_page import Registered, VolumeContent, render_volume_report
from tests.measurement.scene import affine_alignment
from tests.report.pages import GOOD_FIT, job_of

OBJECTS, MOST_MB = 5_000_000, 20
FILES = "template_200.nii.gz", "annotation_100.nii.gz", "structure_tree.csv"


def planted(atlas, marker, count, rng):
    """Most lie in the upper front of the brain."""
    cells = np.flatnonzero(atlas.annotation)
    z, y, _ = np.unravel_index(cells, atlas.grid.shape)
    weights = np.exp(-z / 40 - y / 12)
    cells = np.repeat(cells, rng.multinomial(count, weights / weights.sum()))
    indices = np.stack(np.unravel_index(cells, atlas.grid.shape), axis=1)
    points = atlas.grid.to_um(indices + rng.uniform(-0.49, 0.49, indices.shape))
    diameters = rng.lognormal(np.log(18), 0.4, count)
    objects = pd.DataFrame(points, columns=["z_um", "y_um", "x_um"]).assign(
        id=np.arange(1, count + 1),
        volume_um3=np.pi / 6 * diameters**3,
        diameter_um=diameters,
        length_um=3 * diameters,
        vessel_shaped=rng.random(count) < 0.01,
        max_intensity=rng.uniform(500, 4000, count),
        score=rng.uniform(0.9, 1, count),
    )
    return Findings(marker, objects, objects[["id", "volume_um3"]].assign(cell=cells))


def content_of(atlas, rng):
    def read_crop(marker, box):
        noise = rng.random(box.shape)
        return noise, ndimage.label(ndimage.gaussian_filter(noise, 2) > 0.52)[0]

    grid = atlas.grid.resampled((25.0, 25.0, 25.0))
    image, tissue = (
        array.repeat(4, 0).repeat(4, 1).repeat(4, 2)
        for array in (atlas.template.astype(np.float32), atlas.annotation > 0)
    )
    coarse = Volume(atlas.template, atlas.grid, "asr")
    overlay = draw_overlay(coarse, atlas.annotation > 0, atlas.annotation, "")
    registered = Registered(atlas.name, GOOD_FIT, overlay)
    return VolumeContent(Volume(image, grid, "asr"), tissue, read_crop, registered)


def measure(atlas, content, markers, rng):
    findings = [planted(atlas, f"marker{n}", OBJECTS // markers, rng) for n in range(markers)]
    tissue = Volume((atlas.annotation > 0).astype(np.float32), atlas.grid)
    sides = atlas.hemispheres * (atlas.annotation > 0)
    labels = replace(tissue, data=atlas.annotation)
    carried = CarriedAtlas(affine_alignment(np.eye(3)), labels, sides)
    quantities = quantify(findings, tissue, atlas, carried)
    job = job_of(atlas.grid.resampled((4.0, 4.0, 4.0)), quantities.markers)
    started = time.process_time()
    page = render_volume_report(job, ModelCard(), quantities, content).encode()
    seconds = time.process_time() - started
    title = f"{markers} markers, {quantities.regions['region_id'].nunique()} regions"
    state(f"{title}, size", len(page) / 1e6, "MB", at_most(MOST_MB))
    state(f"{title}, time", seconds, "CPU-s")
    if markers == 1:
        tracemalloc.start()
        render_volume_report(job, ModelCard(), quantities, content)
        state(f"{title}, further memory", tracemalloc.get_traced_memory()[1] / 1e6, "MB")
        tracemalloc.stop()
    return page


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--markers", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--keep", type=Path, help="a folder for the pages")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        files = (options.data / "atlas_allen_mouse" / name for name in FILES)
        plaquemap.import_atlas(*files, folder / "allen")
        atlas = load_atlas(str(folder / "allen"))
        content = content_of(atlas, rng)
        for markers in options.markers:
            path = (options.keep or folder) / f"report-{markers}.html"
            path.write_bytes(measure(atlas, content, markers, rng))


if __name__ == "__main__":
    record(main)
