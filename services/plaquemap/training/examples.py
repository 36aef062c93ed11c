"""Turning simulated scenes into batches for the network."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Shape, triple
from plaquemap.core.resampling import coarsen
from plaquemap.segmentation import normalisation
from plaquemap.simulate.fields import log_uniform
from plaquemap.simulate.scenes import random_scene, smeared_scene

_SIDE = 96
_SCENE: Shape = (_SIDE, _SIDE, _SIDE)
_REAL_SHARE, _SMEARED_SHARE = 0.15, 0.3
_CROPS: list[tuple[int, Shape]] = [
    (6, (64, 64, 64)),
    (6, (64, 64, 64)),
    (6, (48, 64, 80)),
    (3, (80, 80, 80)),
    (2, (96, 96, 96)),
    (8, (32, 80, 80)),
    (8, (16, 96, 96)),
]
"""Batch sizes and shapes. Thin crops teach thin samples, and whole scenes teach deep context."""


@dataclass(frozen=True)
class Example:
    """Whole volumes, or a batch folded into cells."""

    voxels: np.ndarray
    targets: np.ndarray
    """uint8: bit 0 is the mask, bit 1 the core, and the rest the voxel's weight in the loss."""
    upright: bool = False
    """Whether z must stay z. A streak along another axis is a vessel."""


def load_backgrounds(folders: list[Path]) -> list[np.ndarray]:
    """Normalised real tissue from folders of 3D TIFFs."""
    backgrounds = []
    for folder in folders:
        paths = sorted(folder.glob("*.tif"))
        if not paths:
            raise InputError(f"{folder} holds no .tif files to take backgrounds from.")
        for path in paths:
            image = tifffile.imread(path).astype(np.float32)
            if image.ndim != 3 or min(image.shape) < _SIDE:
                raise InputError(f"{path} is {image.shape}; a background needs {_SCENE} or more.")
            image = image[:_SIDE, :_SIDE, :_SIDE]
            backgrounds.append(np.sinh(_normalised(image, np.ones(_SCENE, bool))))
    return backgrounds


def make_example(rng: np.random.Generator, backgrounds: list[np.ndarray]) -> Example:
    real = None
    if backgrounds and rng.random() < _REAL_SHARE:
        real = backgrounds[rng.integers(len(backgrounds))]
    smeared = real is None and rng.random() < _SMEARED_SHARE
    scene = smeared_scene(rng, _SCENE) if smeared else random_scene(rng, _SCENE, real)
    voxels = np.sinh(_normalised(scene.image, scene.tissue))
    weights = _weights(scene.truth.labels, voxels > 4)
    if real is not None:
        # Nobody has said what the bright cells in a real image are, so they teach nothing.
        weights[ndimage.maximum_filter(ndimage.gaussian_filter(real, 1) > 3.5, 5)] = 0
    voxels = np.arcsinh((voxels + rng.normal(0, 0.25)) * log_uniform(rng, 0.8, 1.25))
    targets = (weights << 2) | (scene.truth.cores.view(np.uint8) << 1) | (scene.truth.labels > 0)
    return Example(voxels.astype(np.float16), targets, smeared)


def draw_batch(rng: np.random.Generator, pool: list[Example]) -> Example:
    """Crops in any of the 48 orientations, folded into cells."""
    count, shape = _CROPS[rng.integers(len(_CROPS))]
    shape = triple(rng.permutation(shape))
    voxels: list[np.ndarray] = []
    targets: list[np.ndarray] = []
    for index in rng.integers(len(pool), size=count):
        order = (*rng.permutation(2), 2) if rng.random() < 0.8 else rng.permutation(3)
        order = (0, *rng.permutation(2) + 1) if pool[index].upright else order
        start = rng.integers(np.subtract(_SCENE, shape) + 1)
        crop = Box(triple(start), triple(start + shape)).slices
        flips = tuple(np.flatnonzero(rng.integers(2, size=3)).tolist())
        for volume, crops in ((pool[index].voxels, voxels), (pool[index].targets, targets)):
            crops.append(normalisation.fold(np.flip(volume.transpose(order)[crop], flips)))
    return Example(np.stack(voxels), np.stack(targets))


def _normalised(image: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    raw = normalisation.measure_patches(image)
    background = normalisation.settle_background(raw, coarsen(tissue, normalisation.PATCH), 0.3)
    cells = normalisation.normalise(np.ascontiguousarray(image), Box.of(image.shape), background)
    return normalisation.unfold(cells)


def _weights(labels: np.ndarray, bright: np.ndarray) -> np.ndarray:
    """More for small plaques, which count as much as large ones, and for bright clutter.

    A plaque's surroundings weigh what it does, or the network would learn to inflate it.
    """
    by_label = np.clip(60 / np.sqrt(np.bincount(labels.ravel()) + 1), 2, 10).astype(np.uint8)
    by_label[0] = 0
    near = ndimage.maximum_filter(by_label[labels], 5)
    return np.where(near, near, np.where(bright, np.uint8(4), np.uint8(2)))
