"""Simulated plaques for judging the detector, from a generator that training never sees.

It shares no code or shape model with `plaquemap.simulate`. Plaques here are clumps of overlapping
balls, drawn in µm at the camera's voxel size and counted as photons. Vessels are helices.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

CAMERA_UM = (4.0, 2.0, 2.0)
_PSF_UM = (2.6, 1.2, 1.2)


@dataclass(frozen=True)
class Phantom:
    image: np.ndarray
    labels: np.ndarray
    voxel_um: tuple[float, float, float]

    @property
    def volume_mm3(self):
        return self.image.size * np.prod(self.voxel_um) / 1e9


def draw_diameters(rng, load, volume_um3, median_um=28.0):
    """Log-normal diameters of 10 to 200 µm that fill a share `load` of the volume."""
    diameters = median_um * np.exp(rng.normal(0, 0.5, int(load * volume_um3 / 1000) + 100))
    diameters = diameters[(diameters >= 10) & (diameters <= 200)]
    return diameters[np.cumsum(np.pi / 6 * diameters**3) <= load * volume_um3]


def make_phantom(seed, shape, diameters_um, voxel_um=CAMERA_UM, background=None, contrast=8.0):
    """Plant plaques in simulated tissue, or in a real `background` of this shape.

    `contrast` is the typical brightness of a plaque, in standard deviations of the background.
    """
    rng = np.random.default_rng(seed)
    voxel = np.array(voxel_um)
    stain, labels = _plaques(rng, shape, diameters_um, voxel)
    blur = np.array(_PSF_UM) / voxel
    if background is None:
        tissue = _tissue(rng, shape, voxel)
        light = tissue + contrast * 22 * (stain + _vessels(rng, shape, voxel))
        photons = rng.poisson(ndimage.gaussian_filter(light, blur) * _shading(rng, shape, voxel))
        image = 100 + 2 * photons + rng.normal(0, 4, shape).astype(np.float32)
    else:
        plain = background.astype(np.float32)
        spread = 1.48 * np.median(np.abs(plain - ndimage.gaussian_filter(plain, 30 / voxel)))
        image = plain + contrast * spread * ndimage.gaussian_filter(stain, blur)
    return Phantom(image.clip(0, 65535).round().astype(np.uint16), labels, tuple(voxel_um))


def _plaques(rng, shape, diameters_um, voxel):
    stain, labels = np.zeros(shape, np.float32), np.zeros(shape, np.int32)
    centres, radii = _positions(rng, np.array(shape) * voxel, np.sort(diameters_um)[::-1] / 2)
    for label, (centre, radius) in enumerate(zip(centres, radii, strict=True), 1):
        low = np.maximum((centre - 1.4 * radius) // voxel, 0).astype(int)
        high = np.minimum((centre + 1.4 * radius) // voxel + 2, shape).astype(int)
        window = tuple(map(slice, low, high, strict=True))
        offsets = np.moveaxis(np.mgrid[window], 0, -1) * voxel - centre
        from_centre = np.linalg.norm(offsets, axis=-1) / radius
        inside = from_centre < 0.93
        for direction in rng.normal(size=(6, 3)):
            lobe = direction / np.linalg.norm(direction) * radius * rng.uniform(0.4, 0.65)
            inside |= np.linalg.norm(offsets - lobe, axis=-1) < radius * rng.uniform(0.45, 0.65)
        if rng.random() < 0.5:
            density = 0.8 + 2.0 * np.clip(1 - from_centre / 0.55, 0, 1)
        else:
            density = rng.gamma(4, 0.25, inside.shape)
        inside &= labels[window] == 0
        labels[window][inside] = label
        stain[window][inside] = (density * rng.uniform(0.7, 1.8))[inside]
    return stain, labels


def _positions(rng, extent_um, radii):
    """At random, so that some touch, but without one sinking into another."""
    centres = np.empty((len(radii), 3))
    for index, radius in enumerate(radii):
        margin = np.minimum(radius, extent_um / 2.5)
        while True:
            centres[index] = rng.uniform(margin, extent_um - margin)
            distances = np.linalg.norm(centres[:index] - centres[index], axis=1)
            if (distances > radii[:index] + radius).all():
                break
    return centres, radii


def _tissue(rng, shape, voxel):
    """About 250 photons, with texture at every scale and lipofuscin granules."""
    frequencies = [fft.fftfreq(n, v).astype("f4") for n, v in zip(shape, voxel, strict=True)]
    z, y, x = np.ix_(*frequencies[:2], frequencies[2][: shape[2] // 2 + 1])
    spectrum = fft.rfftn(rng.standard_normal(shape, np.float32))
    texture = fft.irfftn(spectrum / (z**2 + y**2 + x**2 + 1e-4) ** 0.75, shape)
    tissue = 250 * np.exp(0.07 * texture / texture.std())
    granules = rng.integers(shape, size=(int(2000e-9 * np.prod(shape) * voxel.prod()), 3))
    tissue[tuple(granules.T)] += rng.uniform(0, 12000, len(granules)) / voxel.prod()
    return tissue


def _vessels(rng, shape, voxel):
    """Ten per mm³, of 6 to 24 µm, about as bright as a plaque."""
    extent = np.array(shape) * voxel
    vessels = np.zeros(shape, np.float32)
    along = np.arange(-1, 1, 1.5 / np.linalg.norm(extent))[:, None] * np.linalg.norm(extent)
    for _ in range(rng.poisson(10e-9 * extent.prod())):
        axis, first, second = np.linalg.qr(rng.normal(size=(3, 3)))[0]
        turn, radius = along / rng.uniform(40, 120), rng.uniform(3, 12)
        coil = rng.uniform(5, 30) * (np.cos(turn) * first + np.sin(turn) * second)
        path = np.rint((rng.uniform(0, extent) + along * axis + coil) / voxel).astype(int)
        path = path[((path > -8) & (path < np.add(shape, 8))).all(axis=1)]
        ball = np.indices((13, 13, 13)).reshape(3, -1).T - 6
        points = (path[:, None] + ball[np.linalg.norm(ball * voxel, axis=1) <= radius]).reshape(
            -1, 3
        )
        vessels[tuple(points[((points >= 0) & (points < shape)).all(axis=1)].T)] = rng.uniform(
            0.4, 1.2
        )
    return vessels


def _shading(rng, shape, voxel):
    """Light that fades across the image, in stripes."""
    stripes = ndimage.gaussian_filter(rng.standard_normal(shape[:2]), 6 / voxel[:2])
    fade = np.linspace(1.2, 0.8, shape[2])
    return (np.exp(0.06 * stripes / stripes.std())[..., None] * fade).astype(np.float32)
