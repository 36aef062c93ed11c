"""Turning simulated scenes into examples for the network."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from scipy import ndimage

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Shape
from plaquemap.core.resampling import coarsen
from plaquemap.segmentation import normalisation
from plaquemap.simulate.fields import log_uniform
from plaquemap.simulate.scenes import random_scene, smeared_scene

SIDE = 96
_SCENE: Shape = (SIDE, SIDE, SIDE)
_REAL_SHARE, _SMEARED_SHARE = 0.15, 0.3


class Example(NamedTuple):
    voxels: np.ndarray
    """Normalised, as codes."""
    targets: np.ndarray
    """uint8: bit 0 is the mask, bit 1 the core, and the rest the voxel's weight in the loss."""
    upright: bool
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
            if image.ndim != 3 or min(image.shape) < SIDE:
                raise InputError(f"{path} is {image.shape}; a background needs {_SCENE} or more.")
            image = image[:SIDE, :SIDE, :SIDE]
            backgrounds.append(_in_deviations(image, np.ones(_SCENE, bool)))
    return backgrounds


def make_example(rng: np.random.Generator, backgrounds: list[np.ndarray]) -> Example:
    real = None
    if backgrounds and rng.random() < _REAL_SHARE:
        real = backgrounds[rng.integers(len(backgrounds))]
    smeared = real is None and rng.random() < _SMEARED_SHARE
    scene = smeared_scene(rng, _SCENE) if smeared else random_scene(rng, _SCENE, real)
    voxels = _in_deviations(scene.image, scene.tissue)
    weights = _weights(scene.truth.labels, voxels > 4)
    if real is not None:
        # Nobody has said what the bright cells in a real image are, so they teach nothing.
        weights[ndimage.maximum_filter(ndimage.gaussian_filter(real, 1) > 3.5, 5)] = 0
    codes = normalisation.encode((voxels + rng.normal(0, 0.25)) * log_uniform(rng, 0.8, 1.25))
    targets = (weights << 2) | (scene.truth.cores.view(np.uint8) << 1) | (scene.truth.labels > 0)
    return Example(codes, targets, smeared)


def _in_deviations(image: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    raw = normalisation.measure_patches(image)
    background = normalisation.settle_background(raw, coarsen(tissue, normalisation.PATCH), 0.3)
    cells = normalisation.normalise(image, Box.of(_SCENE), background)
    return normalisation.decode(normalisation.unfold(cells))


def _weights(labels: np.ndarray, bright: np.ndarray) -> np.ndarray:
    """More for small plaques, which count as much as large ones, and for bright clutter.

    A plaque's surroundings weigh what it does, or the network would learn to inflate it.
    """
    by_label = np.clip(60 / np.sqrt(np.bincount(labels.ravel()) + 1), 2, 10).astype(np.uint8)
    by_label[0] = 0
    near = ndimage.maximum_filter(by_label[labels], 5)
    return np.where(near, near, np.where(bright, np.uint8(4), np.uint8(2)))
