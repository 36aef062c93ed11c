"""Label images. A coarse voxel takes the highest id in it, so that small objects stay visible."""

import functools

import numba
import numpy as np

from plaquemap.core.geometry import Box, Shape


def paint(ids: np.ndarray, points: np.ndarray, block: Box, level: int) -> np.ndarray:
    """The labels of a block, halved `level` times, from its (3, n) voxels in the sample."""
    labels = np.zeros(block.coarsened(2**level).shape, np.uint32)
    _paint(labels, ids, points, block.start, level)
    return labels


def halve(labels: np.ndarray) -> np.ndarray:
    labels = np.pad(labels, [(0, n % 2) for n in labels.shape])
    corners = (labels[z::2, y::2, x::2] for z, y, x in np.ndindex(2, 2, 2))
    return functools.reduce(np.maximum, corners)


@numba.njit(cache=True)
def _paint(
    labels: np.ndarray, ids: np.ndarray, points: np.ndarray, corner: Shape, level: int
) -> None:
    for n in range(len(ids)):
        z = (points[0, n] - corner[0]) >> level
        y = (points[1, n] - corner[1]) >> level
        x = (points[2, n] - corner[2]) >> level
        labels[z, y, x] = max(labels[z, y, x], ids[n])
