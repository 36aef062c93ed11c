"""A small piece of tissue with planted plaques, and the same cut up and imaged."""

import functools

import numpy as np
from scipy import ndimage

from plaquemap.simulate.acquisition import Microscope, before_interpolation, write_slice
from plaquemap.simulate.plaques import Plaque, plant, scatter
from plaquemap.simulate.thick_sections import cut_sections

VOXEL_UM, SHAPE, THICKNESS_UM = (4.0, 4.0, 4.0), (120, 130, 150), 120.0
MICROSCOPE = Microscope(pixel_um=3.0, columns=128, overlap=0.2)


@functools.cache
def specimen():
    """The noise-free light, the tissue, and the planted labels."""
    rng = np.random.default_rng(4)
    _, y, x = np.indices(SHAPE)
    tissue = (np.hypot((y - 65) / 54, (x - 75) / 66) < 1) & (np.hypot(y - 10, x - 50) > 24)
    inner = ndimage.binary_erosion(tissue, iterations=6)
    places = zip(*scatter(rng, inner, rng.uniform(2.5, 4.5, 260), touching=0), strict=True)
    planted = plant(rng, SHAPE, [Plaque(*place, 700, "compact") for place in places])
    texture = ndimage.gaussian_filter(rng.standard_normal(SHAPE, np.float32), 5)
    light = tissue * (300 + 20 * texture / texture.std()) + planted.signal
    return ndimage.gaussian_filter(light, 0.5).astype(np.float32), tissue, planted.labels


def write_vsr(vsr, channels=1, planes=SHAPE[0], **handling):
    light = before_interpolation(specimen()[0][:planes])
    volumes = [light, np.minimum(light, 400)][:channels]
    for section in cut_sections(volumes, VOXEL_UM, THICKNESS_UM, 1, **handling):
        write_slice(vsr, section.number, section.images, VOXEL_UM, MICROSCOPE, 1)
    return vsr


def files_of(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
