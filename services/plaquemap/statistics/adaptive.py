"""Smoothing that is wide where the cohort's burden is even, and stops where it steps.

A Gaussian spills an effect beyond its border, and a narrow one leaves noise. Here a voxel pools
only with those whose burden is like its own in a guide: the map of all animals together. Every
animal gets the same weights and no label enters them, so relabelling stays exact.

The guide is sharpened by filtering it with itself (Zhang et al. 2014, "Rolling guidance filter"),
and the filter runs on a coarse grid of space and burden (Paris and Durand 2006).
"""

import math

import numpy as np
from scipy import sparse

from plaquemap.core.geometry import Vector
from plaquemap.statistics.cohort import Burden
from plaquemap.statistics.smoothing import blur, gaussian, over_tissue

WIDENING = 1.5
"""Of the bootstrap's kernel, which had to be narrow enough for the borders."""
_ROUNDS = 3
_MOST_LEVELS = 16
_LEVEL_BLUR = 0.9


class GuidedFilter:
    """Works on the voxels of `mask`, in raster order."""

    def __init__(
        self,
        guide: np.ndarray,
        tolerance: float,
        mask: np.ndarray,
        voxel_um: Vector,
        width_um: float,
    ) -> None:
        steps = [
            max(1, int(width_um / size)) if n > 1 else 1
            for size, n in zip(voxel_um, mask.shape, strict=True)
        ]
        level = max(tolerance, float(np.ptp(guide)) / (_MOST_LEVELS - 1), 1e-12)
        places = [
            (index - index.min()) / step
            for index, step in zip(np.nonzero(mask), steps, strict=True)
        ]
        self._shape, self._weights = _interpolation([(guide - guide.min()) / level, *places])
        # Going to the coarse grid and back blurs too, by a variance of (step² - 1) / 3 voxels².
        sigmas = [
            math.sqrt((width_um / size) ** 2 - (step**2 - 1) / 3) / step
            for size, step in zip(voxel_um, steps, strict=True)
        ]
        self._sigmas = (_LEVEL_BLUR, *sigmas)

    def __call__(self, burden: Burden) -> Burden:
        return Burden(self._spread(burden.load), self._spread(burden.coverage))

    def _spread(self, shares: np.ndarray) -> np.ndarray:
        coarse = (self._weights.T @ shares).reshape(self._shape)
        return self._weights @ blur(coarse, self._sigmas).ravel()


def guided_filter(everyone: Burden, voxel_um: Vector, kernel_um: float) -> GuidedFilter:
    """The filter for a cohort whose maps add up to `everyone`, on the voxels that it covers."""
    mask = everyone.coverage > 0
    guide, tolerance = _first_guide(everyone, voxel_um, kernel_um)
    within = Burden(everyone.load[mask], everyone.coverage[mask])
    for _ in range(_ROUNDS):
        smooth = GuidedFilter(guide, tolerance, mask, voxel_um, WIDENING * kernel_um)
        guide = np.sqrt(over_tissue(smooth(within)))
    return GuidedFilter(guide, tolerance, mask, voxel_um, WIDENING * kernel_um)


def _first_guide(everyone: Burden, voxel_um: Vector, kernel_um: float) -> tuple[np.ndarray, float]:
    """The root of the smoothed burden, whose noise is even, and that noise's standard deviation.

    What a slightly narrower kernel adds is nearly all noise, and is scaled as white noise would be.
    """
    mask, kernels = everyone.coverage > 0, (kernel_um, kernel_um / math.sqrt(2))
    guide, finer = (np.sqrt(over_tissue(gaussian(everyone, voxel_um, k))[mask]) for k in kernels)
    dimensions = sum(n > 1 for n in mask.shape)
    gain = 1 + 2 ** (dimensions / 2) - 2 * (4 / 3) ** (dimensions / 2)
    return guide, math.sqrt(np.mean(np.square(guide - finer)) / max(gain, 1e-3))


def _interpolation(places: list[np.ndarray]) -> tuple[tuple[int, ...], sparse.csr_array]:
    """The shape of a grid, and the matrix that interpolates it linearly at fractional indices."""
    shape = tuple(math.ceil(place.max()) + 1 for place in places)
    cells = np.zeros((1, len(places[0])), np.int32)
    weights = np.ones(cells.shape, np.float32)
    for place, length in zip(places, shape, strict=True):
        low = place.astype(np.int32)
        cells, beyond = cells * length + low, (place - low).astype(np.float32)
        if beyond.any():
            cells = np.concatenate([cells, cells + (beyond > 0)])
            weights = np.concatenate([weights * (1 - beyond), weights * beyond])
    starts = np.arange(0, cells.size + 1, len(cells), dtype=np.int32)
    parts = weights.T.ravel(), cells.T.ravel(), starts
    return shape, sparse.csr_array(parts, shape=(cells.shape[1], math.prod(shape)))
