"""Estimates of one animal's local burden: binning alone, Voronoi cells and a Gaussian kernel.

Deposit and tissue are spread alike and then divided, so an edge or a gap dilutes nothing.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import linalg, ndimage

from plaquemap.core.geometry import Vector
from plaquemap.statistics.cohort import Burden

_KERNEL_REACH = 4
_ROWS_AT_ONCE = 64


def over_tissue(burden: Burden) -> np.ndarray:
    """Deposit over tissue, and 0 where there is no tissue."""
    out = np.zeros_like(burden.load)
    return np.divide(burden.load, burden.coverage, out=out, where=burden.coverage > 0)


def gaussian(burden: Burden, voxel_um: Vector, kernel_um: float) -> Burden:
    sigmas = [kernel_um / size for size in voxel_um]
    return Burden(blur(burden.load, sigmas), blur(burden.coverage, sigmas))


def blur(image: np.ndarray, sigmas: Sequence[float]) -> np.ndarray:
    """A Gaussian filter with zeros beyond the edge, whose kernel is cut to the image's length.

    As products with banded matrices it is several times as fast as `scipy.ndimage`'s.
    """
    for sigma in sigmas:
        # Each product moves the first axis to the end, so together they restore the order.
        lines = image.reshape(len(image), -1).T
        image = _blur_lines(lines, sigma).reshape(*image.shape[1:], -1)
    return image


def _blur_lines(lines: np.ndarray, sigma: float) -> np.ndarray:
    length = lines.shape[1]
    band = _band(sigma, min(int(_KERNEL_REACH * sigma + 0.5), length - 1))
    reach = (len(band) - _ROWS_AT_ONCE) // 2
    out = np.empty(lines.shape, np.float32)
    for start in range(0, length, _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, length)
        low, high = max(start - reach, 0), min(stop + reach, length)
        weights = band[low - start + reach : high - start + reach, : stop - start]
        np.matmul(lines[:, low:high], weights, out=out[:, start:stop])
    return out


@lru_cache(maxsize=32)
def _band(sigma: float, reach: int) -> np.ndarray:
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return linalg.convolution_matrix(taps / taps.sum(), _ROWS_AT_ONCE).astype(np.float32)


def voronoi(burden: Burden, voxel_um: Vector) -> Burden:
    """Pool over the cells around the plaques, which in a binned map are its local maxima."""
    peaks = (burden.load > 0) & (burden.load == ndimage.maximum_filter(burden.load, 3))
    if not peaks.any():
        return burden
    nearest = ndimage.distance_transform_edt(
        ~peaks, sampling=voxel_um, return_distances=False, return_indices=True
    )
    cells = np.ravel_multi_index(tuple(nearest), peaks.shape)
    load, coverage = (
        np.bincount(cells.ravel(), shares.ravel()).astype(np.float32)[cells]
        for shares in (burden.load, burden.coverage)
    )
    return Burden(load, coverage)
