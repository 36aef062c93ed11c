"""How right the detector is, through `plaquemap.run`: python -m benchmarks.accuracy"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tifffile
import zarr
from defusedxml import ElementTree
from scipy import ndimage

import plaquemap
from benchmarks.figures import at_least, record, skip, state, under, within
from benchmarks.phantoms import CAMERA_UM, Phantom, draw_diameters, make_phantom
from plaquemap.measurement.scoring import Score, match_objects
from plaquemap.simulate.plaques import KINDS, Plaque, plant, scatter

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
STP_UM = (5.0, 2.0, 2.0)
MODEL_UM = (4.0, 4.0, 4.0)
LOADS = (0.001, 0.01, 0.05, 0.15)


def detect(image, voxel_um, **settings):
    """The object table, and the labels on the image's own grid."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tifffile.imwrite(folder / "image.tif", image, photometric="minisblack")
        result = plaquemap.run(
            folder / "image.tif", folder / "out", voxel_size=voxel_um, workers=1, **settings
        )
        labels = zarr.open_array(result.out / "image.ome.zarr/labels/objects/0", mode="r")[:]
        for axis, size in enumerate(voxel_um):
            nearest = ((np.arange(image.shape[axis]) + 0.5) * size / MODEL_UM[axis]).astype(int)
            labels = labels.take(nearest, axis, mode="clip")
        return result.objects(), labels


def score_phantoms(phantoms, **settings):
    """Pooled one-to-one score, and found over planted volume."""
    counts, found_um3, true_um3 = np.zeros(3, int), 0.0, 0.0
    for phantom in phantoms:
        objects, labels = detect(phantom.image, phantom.voxel_um, **settings)
        counts += list(vars(match_objects(labels, phantom.labels)).values())
        found_um3 += objects["volume_um3"].sum()
        true_um3 += np.count_nonzero(phantom.labels) * np.prod(phantom.voxel_um)
    return Score(*counts.tolist()), found_um3 / true_um3


def planted(seed, shape, load, voxel_um=CAMERA_UM, **options):
    volume_um3 = np.prod(shape) * np.prod(voxel_um)
    diameters = draw_diameters(np.random.default_rng(seed), load, volume_um3)
    return make_phantom(seed, shape, diameters, voxel_um, **options)


def on_real_tissue(seed, data, load=0.01):
    """Plaques planted in the part of the two-photon autofluorescence that is all tissue."""
    tissue = tifffile.imread(data / "stp_cells/background.tif")[:, 170:, 120:]
    return planted(seed, tissue.shape, load, STP_UM, background=tissue)


def of_one_kind(seed, kind, shape=(128, 192, 192)):
    """Plaques from the generator that training uses, imaged as in the demo."""
    rng = np.random.default_rng(seed)
    radii = np.clip(3.2 * np.exp(rng.normal(0, 0.4, 250)), 1.5, 15)
    places = zip(*scatter(rng, np.ones(shape, bool), radii, touching=0.05), strict=True)
    truth = plant(rng, shape, [Plaque(*place, rng.uniform(270, 900), kind) for place in places])
    light = ndimage.gaussian_filter(300 + truth.signal, (0.7, 0.4, 0.4))
    return Phantom(rng.poisson(light).astype(np.uint16), truth.labels, MODEL_UM)


def recovered_drops(seeds, shape, load, **settings):
    """Measured minus planted drop in points: of count when halved, and of size when halved."""
    totals = np.zeros((3, 2, 2))  # Control, fewer, smaller; found, true; count, µm³.
    for seed in seeds:
        diameters = draw_diameters(np.random.default_rng(seed), load, np.prod(shape) * 64.0, 34.0)
        diameters = diameters[diameters >= 10 * 2 ** (1 / 3)]
        groups = diameters, np.sort(diameters)[::2], diameters / 2 ** (1 / 3)
        for total, sizes in zip(totals, groups, strict=True):
            phantom = make_phantom(seed, shape, sizes, MODEL_UM)
            volumes = detect(phantom.image, MODEL_UM, **settings)[0]["volume_um3"]
            total[0] += len(volumes), volumes.sum()
            total[1] += len(sizes), 64 * np.count_nonzero(phantom.labels)
    counts, sizes = totals[..., 0], totals[..., 1] / totals[..., 0]
    found, true = 100 * np.transpose([counts[1] / counts[0], sizes[2] / sizes[0]])
    return tuple(true - found)


def false_objects_per_mm3(seeds, shape, contrast=8.0, **settings):
    count, volume = 0, 0.0
    for seed in seeds:
        phantom = make_phantom(seed, shape, [], MODEL_UM, contrast=contrast)
        count += len(detect(phantom.image, MODEL_UM, **settings)[0])
        volume += phantom.volume_mm3
    return count / volume, volume


def marked_cells(data, **settings):
    """How many marked cells lie in an object or a voxel from one, all objects, and their share."""
    markers = ElementTree.parse(data / "stp_cells/cell_classification.xml").iter("Marker_Type")
    points = [
        [int(marker.findtext(f"Marker{axis}")) for axis in "ZYX"]
        for kind in markers
        if kind.findtext("Type") == "2"
        for marker in kind.iter("Marker")
    ]
    objects, labels = detect(tifffile.imread(data / "stp_cells/signal.tif"), STP_UM, **settings)
    hits = sum(labels[z - 1 : z + 2, y - 1 : y + 2, x - 1 : x + 2].any() for z, y, x in points)
    return hits, len(points), len(objects), np.count_nonzero(labels) / labels.size


def microglia(data, **settings):
    """Cell bodies that their authors outlined: the nearest real stand-in for small plaques."""
    counts = np.zeros(3, int)
    for path in sorted((data / "lightsheet_microglia/images").glob("*.tif")):
        _, labels = detect(tifffile.imread(path), (6.0, 1.62, 1.62), tissue="all", **settings)
        mask = tifffile.imread(path.parents[1] / "masks" / path.name)
        true = ndimage.label(mask, np.ones((3, 3, 3)))[0]
        counts += list(vars(match_objects(labels, true)).values())
    return Score(*counts.tolist())


def real_autofluorescence(data, **settings):
    image = tifffile.imread(data / "stp_cells/background.tif")
    return len(detect(image, STP_UM, **settings)[0]), image.size * np.prod(STP_UM) / 1e9


def report_simulated(seed, **settings):
    phantoms = (
        planted(seed + n, (128, 320, 320), load) for n, load in enumerate((0.005, 0.02, 0.05) * 2)
    )
    _state_score("simulated tissue", *score_phantoms(phantoms, **settings))
    for kind in KINDS:
        ratio = score_phantoms([of_one_kind(seed, kind)], **settings)[1]
        state(f"Training's own {kind} plaques, volume error", ratio - 1, "%")
    for load in LOADS:
        # A light load needs more tissue to hold a hundred plaques or so.
        shape, volumes = ((256, 384, 384), 4) if load < 0.005 else ((192, 256, 256), 1)
        count, size = recovered_drops(
            range(seed + 10, seed + 10 + volumes), shape, load, **settings
        )
        for what, error in ("count", count), ("size", size):
            state(f"50% drop in {what} at {load:.1%} load, error", error, "points", within(5))
    rate, volume = false_objects_per_mm3(range(seed + 20, seed + 41), (256, 384, 384), **settings)
    state("Plaque-free simulated tissue, volume", volume, "mm³", at_least(50))
    state("Plaque-free simulated tissue, objects", rate, "per mm³", under(0.2))
    rate, volume = false_objects_per_mm3(
        range(seed + 50, seed + 52), (256, 384, 384), 40, **settings
    )
    state(f"Objects in {volume:.1f} mm³ with vessels five times as bright", rate, "per mm³")


def report_real(seed, data, **settings):
    phantoms = (on_real_tissue(seed + n, data) for n in range(8))
    _state_score("real autofluorescence", *score_phantoms(phantoms, **settings))
    count, volume = real_autofluorescence(data, **settings)
    state(f"Real autofluorescence, {volume:.2f} mm³, objects", count / volume, "per mm³", under(2))
    score = microglia(data, **settings)
    print(f"Real microglia, against their masks: {score}")
    state("Real microglia, F1", score.f1)
    hits, marked, count, share = marked_cells(data, **settings)
    state("Real cells, marked ones found", hits, f"of {marked}", at_least(50))
    state("Real cells, all objects", count)
    state("Real cells, volume in objects", share, "%", under(0.03))


def _state_score(background, score, ratio):
    title = f"Simulated plaques on {background}"
    print(f"{title}: {score.true_count} planted, {score.found_count} found")
    state(f"{title}, F1", score.f1, "", at_least(0.92))
    state(f"{title}, volume error", ratio - 1, "%", within(0.1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--seed", type=int, default=9000)
    parser.add_argument("--data", type=Path, default=DATA)
    options = parser.parse_args()
    if options.data.is_dir():
        report_real(options.seed, options.data, model=options.model)
    else:
        skip("Real images", f"{options.data} is absent")
    report_simulated(options.seed, model=options.model)


if __name__ == "__main__":
    record(main)
