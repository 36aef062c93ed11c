"""Making up for the blur of interpolation, which would otherwise shrink every plaque.

A blur of variance v moves the half-height outline of a ball of radius r inwards by v / r. For
plaques a few voxels wide, two interpolations take off a twentieth of the volume.
"""

from collections.abc import Iterable

import numpy as np

from plaquemap.core.geometry import Box
from plaquemap.core.sharding import to_dtype
from plaquemap.core.source import ImageSource

LINEAR_VARIANCE = 1 / 6
"""In square voxels: what linear interpolation adds along each axis, on average."""


def sharpen(image: np.ndarray, variances: Iterable[float]) -> np.ndarray:
    """Filter with three taps whose variance is the negative of each axis's. Zeros take no part."""
    sharp, imaged = image.astype(np.float32), image != 0
    for axis, variance in enumerate(variances):
        if variance:
            along, known = np.moveaxis(sharp, axis, 0), np.moveaxis(imaged, axis, 0)
            steps = np.diff(along, axis=0) * (known[1:] & known[:-1])
            steps *= variance / 2
            along[:-1] -= steps
            along[1:] += steps
    if image.dtype.kind == "u":  # An undershoot must not pass for "not imaged".
        np.maximum(sharp, imaged, out=sharp)
    return to_dtype(sharp, image.dtype)


def read_sharpened(source: ImageSource, box: Box, variances: Iterable[float]) -> np.ndarray:
    around = box.grown(1).clipped(Box.of(source.shape))
    return sharpen(source.read(around), variances)[box.relative_to(around).slices]
