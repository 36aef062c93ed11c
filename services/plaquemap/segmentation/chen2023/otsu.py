"""Otsu's method in two dimensions, with an oblique boundary (Zhang and Hu 2008)."""

import numpy as np

_LEVELS = 300


def otsu_2d(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The voxels with first + second ≥ b, for the b that scatters the two classes most.

    Each image is clipped at 0 and divided by its maximum. If `second` is all 0, this is plain
    Otsu. If there is nothing to tell apart, every voxel is kept.
    """
    levels = [_grey_levels(image).ravel() for image in (first, second)]
    total = levels[0] + levels[1]
    below = np.cumsum(np.bincount(total))[:-1]
    sizes = below * (total.size - below)
    if not sizes.any():
        return np.ones(first.shape, bool)
    # The trace of the between-class scatter, times the square of the number of voxels.
    scatter = sum(
        (np.cumsum(np.bincount(total, level))[:-1] * total.size - below * level.sum()) ** 2
        for level in levels
    ) / np.maximum(sizes, 1)
    return total.reshape(first.shape) > scatter.argmax()


def _grey_levels(image: np.ndarray) -> np.ndarray:
    positive = np.maximum(image, 0).astype(np.float64)
    return np.rint(positive / (positive.max() or 1) * _LEVELS).astype(np.int64)
