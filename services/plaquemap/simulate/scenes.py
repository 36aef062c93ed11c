"""Widely randomised pieces of stained tissue, for training.

Lengths are in voxels of the model, and brightness is in standard deviations of the noise.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from plaquemap.core.geometry import Grid, Shape, triple
from plaquemap.core.resampling import resample
from plaquemap.simulate import clutter
from plaquemap.simulate.fields import log_uniform, random_rotation, smooth_field
from plaquemap.simulate.plaques import KINDS, Planted, Plaque, plant, scatter

SMALLEST_RADIUS, LARGEST_RADIUS = 1.15, 27.0


@dataclass(frozen=True)
class Scene:
    image: np.ndarray
    tissue: np.ndarray
    truth: Planted


def random_scene(
    rng: np.random.Generator, shape: Shape, real_background: np.ndarray | None = None
) -> Scene:
    """A scene with simulated noise, or on a real background whose noise is about 1."""
    blur = _blur(rng)
    if real_background is not None:
        tissue = np.ones(shape, bool)
        unevenness = 1.5 * float(np.median(np.abs(real_background - np.median(real_background))))
        truth, brightness = _deposits(rng, tissue, max(1.0, unevenness), blur)
        light = truth.signal + _clutter(rng, truth, brightness)
        return Scene(real_background + ndimage.gaussian_filter(light, blur), tissue, truth)

    level = log_uniform(rng, 3, 80)
    clean = _stained_tissue(rng, shape, level, blur)
    return replace(clean, image=_record(rng, clean.image * _illumination(rng, shape), level))


def smeared_scene(rng: np.random.Generator, shape: Shape) -> Scene:
    """A scene from optics that draw everything out along z, perhaps at a slant.

    The truth is drawn out too, since the true depth of a plaque cannot be told from its streak.
    """
    level, stretch = log_uniform(rng, 3, 80), log_uniform(rng, 2, 10)
    flat = (int(shape[0] / stretch) + 2, shape[1], shape[2])
    blur = np.array([rng.uniform(0.2, 0.7), *_blur(rng)[1:]])
    clean = _stained_tissue(rng, flat, level, blur, small=True)
    slant = rng.uniform(-0.25, 0.25, 2) * rng.integers(2, size=2)
    matrix = np.array([[1 / stretch, 0, 0], [slant[0], 1, 0], [slant[1], 0, 1]])

    def smear(volume: np.ndarray, order: int = 0) -> np.ndarray:
        offset = (0, *(-slant * shape[0] / 2))
        return ndimage.affine_transform(volume, matrix, offset, shape, order=order, mode="mirror")

    light = smear(clean.image, 1) * _illumination(rng, shape)
    if rng.random() < 0.4:  # Each physical section is imaged from a dark cut face downwards.
        depth = (np.arange(shape[0]) + rng.integers(30)) % rng.integers(8, 30)
        gain = np.exp(-rng.uniform(0, 0.03) * depth) * np.where(depth, 1, rng.uniform(0.3, 1))
        light *= gain[:, None, None].astype(np.float32)
    truth = Planted(**{name: smear(volume) for name, volume in vars(clean.truth).items()})
    return Scene(_record(rng, light, level), smear(clean.tissue), truth)


def _stained_tissue(
    rng: np.random.Generator, shape: Shape, level: float, blur: np.ndarray, small: bool = False
) -> Scene:
    texture, roughness = _texture(rng, shape, level)
    tissue, surface = _surface(rng, shape)
    truth, brightness = _deposits(rng, tissue, math.hypot(1, roughness), blur, small)
    light = np.maximum(0, level * _anatomy(rng, shape) + texture) * surface
    if rng.random() < 0.4:
        light *= 1 - rng.uniform(0.3, 1) * clutter.vessels(rng, shape, int(rng.integers(1, 25)), 7)
    light += truth.signal + _clutter(rng, truth, brightness) * tissue
    return Scene(ndimage.gaussian_filter(light, blur), tissue, truth)


def _blur(rng: np.random.Generator) -> np.ndarray:
    lateral = rng.uniform(0.1, 0.9)
    return np.array([max(lateral, log_uniform(rng, 0.3, 1.7)), lateral, lateral])


def _deposits(
    rng: np.random.Generator,
    tissue: np.ndarray,
    unevenness: float,
    blur: np.ndarray,
    small: bool = False,
) -> tuple[Planted, float]:
    """Plaques that all stand out from a background of the given unevenness, once blurred."""
    typical = log_uniform(rng, 1.3, 5) if rng.random() < 0.8 else log_uniform(rng, 5, 18)
    typical = log_uniform(rng, 1.4, 3.5) if small else typical
    radii = typical * np.exp(rng.normal(0, rng.uniform(0.1, 0.7), int(log_uniform(rng, 15, 500))))
    radii = radii[(radii > SMALLEST_RADIUS) & (radii < LARGEST_RADIUS)]
    load = 0 if rng.random() < 0.08 else log_uniform(rng, 0.02, 0.25)
    radii = radii[np.cumsum(4.2 * radii**3) - 4.2 * radii**3 < load * tissue.size]
    centres, radii = scatter(rng, tissue, radii, rng.choice([0, 0.1, 0.3]))
    contrast = log_uniform(rng, 3.5, 40) if rng.random() < 0.8 else log_uniform(rng, 40, 1500)
    spread, kinds = rng.uniform(0.1, 0.7), rng.dirichlet([1.0, 0.7, 0.7, 0.5])
    plaques = []
    for centre, radius in zip(centres, radii.tolist(), strict=True):
        left_after_blur = float(np.prod(1 + (blur / (0.62 * radius)) ** 4) ** -0.25)
        dimmest = (2.6 + 2.4 / radius) / left_after_blur
        brightness = max(dimmest, contrast * math.exp(rng.normal(0, spread))) * unevenness
        plaques.append(Plaque(centre, radius, brightness, rng.choice(KINDS, p=kinds)))
    truth = plant(rng, triple(tissue.shape), plaques)
    if plaques and rng.random() < 0.25:
        neurites = clutter.fibres(
            rng, triple(tissue.shape), centres.repeat(2, 0), rng.uniform(6, 40)
        )
        truth.signal[...] += neurites * contrast * unevenness * rng.uniform(0.1, 0.5)
    if rng.random() < 0.3:
        glow = ndimage.gaussian_filter(truth.signal, rng.uniform(2, 5), truncate=2.5)
        truth.signal[...] += rng.uniform(0.03, 0.3) * glow
    return truth, contrast * unevenness


def _clutter(rng: np.random.Generator, truth: Planted, brightness: float) -> np.ndarray:
    """Bright things that are not deposits."""
    shape = triple(truth.labels.shape)
    light = np.zeros(shape, np.float32)
    if rng.random() < 0.7:
        tubes = clutter.vessels(rng, shape, int(log_uniform(rng, 1, 14)), rng.choice([2, 4, 7]))
        if rng.random() < 0.5:
            tubes *= np.exp(rng.uniform(0, 0.25) * smooth_field(rng, shape, rng.uniform(3, 20)))
        light += tubes * brightness * log_uniform(rng, 0.2, 3.5)
    if rng.random() < 0.35:
        points = rng.uniform(0, shape, (int(log_uniform(rng, 5, 150)), 3))
        threads = clutter.fibres(rng, shape, points, rng.uniform(25, 90))
        light += threads * brightness * log_uniform(rng, 0.15, 1.5)
    if rng.random() < 0.5:
        granules = clutter.specks(rng, shape, int(light.size * log_uniform(rng, 2e-5, 4.5e-3)))
        light += granules * log_uniform(rng, 5, 150)
    return light


def _texture(rng: np.random.Generator, shape: Shape, level: float) -> tuple[np.ndarray, float]:
    """Cells and neuropil, with their standard deviation."""
    roughness = min(0.25 * level, log_uniform(rng, 0.1, 4))
    texture = np.zeros(shape, np.float32)
    for share in rng.dirichlet([1, 1]).tolist():
        field = smooth_field(rng, shape, log_uniform(rng, 1.5, 16))
        if rng.random() < 0.3:
            field = 2.5 * np.minimum(field + 0.6, 0) + 0.4  # Dark nuclei.
        texture += roughness * math.sqrt(share) * field
    if rng.random() < 0.35:  # Faint cell bodies.
        size = rng.uniform(0.7, 1.5)
        bodies = ndimage.gaussian_filter(
            clutter.specks(rng, shape, int(texture.size * rng.uniform(5e-5, 1.7e-3))), size
        )
        texture += bodies * (2.5 * size) ** 3 * rng.uniform(1, 3.2) * math.hypot(1, roughness)
    return texture, roughness


def _anatomy(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """A gain with slow changes, and perhaps the border of a region or a bright layer."""
    gain = np.exp(rng.uniform(0, 0.25) * smooth_field(rng, shape, rng.uniform(60, 200)))
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        distance = _curved_plane(rng, shape) / log_uniform(rng, 0.7, 8)
        border = np.tanh(distance) / 2 if rng.random() < 0.6 else np.exp(-(distance**2))
        gain *= np.exp(rng.uniform(-0.7, 0.7) * border)
    return gain


def _surface(rng: np.random.Generator, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Where the tissue is, and its gain, with the rim that antibodies and meninges give."""
    if rng.random() < 0.7:
        return np.ones(shape, bool), np.ones(shape, np.float32)
    depth = _curved_plane(rng, shape)
    depth -= np.quantile(depth[::4, ::4, ::4], rng.uniform(0.05, 0.5))
    rim = rng.integers(2).item() * log_uniform(rng, 0.2, 4)
    gain = 1 + rim * np.exp(-np.abs(depth) / log_uniform(rng, 0.7, 10))
    inside = np.clip(depth + 0.5, 0, 1)
    return depth > 0, inside * gain + (1 - inside) * rng.uniform(0, 0.4)


def _curved_plane(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """The signed distance from a bent surface somewhere in the volume."""
    normal = random_rotation(rng)[0] if rng.random() < 0.8 else rng.permutation([1.0, 0, 0])
    axes = zip(
        np.indices(shape, np.float32, sparse=True), rng.uniform(0, shape), normal, strict=True
    )
    flat = sum((axis - float(origin)) * float(part) for axis, origin, part in axes)
    return flat + rng.uniform(0, 10) * smooth_field(rng, shape, rng.uniform(40, 120))


def _illumination(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    gain = np.ones(shape, np.float32)
    if rng.random() < 0.4:
        gain *= clutter.stripes(rng, shape)
    if rng.random() < 0.2:
        np.moveaxis(gain, rng.integers(3), 0)[rng.integers(min(shape)) :] *= rng.uniform(0.6, 1.4)
    if rng.random() < 0.15:
        gain *= np.exp(rng.normal(0, rng.uniform(0, 0.06), (shape[0], 1, 1))).astype(np.float32)
    return gain


def _record(rng: np.random.Generator, light: np.ndarray, level: float) -> np.ndarray:
    """Add noise and the camera's faults, at a voxel size that may be coarser than the model's."""
    grid = Grid(triple(light.shape), (1.0, 1.0, 1.0))
    lateral = rng.uniform(1, 1.6) if rng.random() < 0.15 else 1.0
    camera = grid.resampled((rng.uniform(1, 2.5) if rng.random() < 0.35 else 1.0, lateral, lateral))
    if camera != grid:
        light = resample(light, grid, camera)
    shot = rng.random()
    noise = rng.standard_normal(light.shape, np.float32) * (rng.random() > 0.04)
    image = light + noise * np.sqrt(1 - shot + shot * light / level)
    if rng.random() < 0.15:
        hot = tuple(rng.integers(light.shape, size=(rng.integers(1, 80), 3)).T)
        image[hot] += log_uniform(rng, 10, 500)
    if rng.random() < 0.1:
        image = np.minimum(image, max(3 * level + 30, 0.3 * float(image.max())))
    if rng.random() < 0.1:
        image = np.rint(image / rng.uniform(0.5, 2))
    return resample(image, camera, grid) if camera != grid else image
