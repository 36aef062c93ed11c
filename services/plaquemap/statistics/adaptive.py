"""Smoothing that is wide where the cohort's burden is even, and stops where it steps.

A Gaussian spills an effect beyond its border, and a narrow one leaves noise. Here a voxel pools
only with those whose burden is like its own in a guide: the map of all animals together. Every
animal gets the same weights and no label enters them, so relabelling stays exact.

The guide is sharpened by filtering it with itself (Zhang et al. 2014, "Rolling guidance filter"),
and the filter runs on a coarse grid of space and burden (Paris and Durand 2006).
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from plaquemap.core.geometry import Grid, Vector
from plaquemap.statistics.animals import pooled
from plaquemap.statistics.bootstrap import kernel_ladder
from plaquemap.statistics.cohort import Burden
from plaquemap.statistics.smoothing import blur, gaussian, over_tissue

# No narrower than two voxels, nor than pools about 100 plaques of the whole cohort.
_FIRST_RUNG, _QUIET = 4, 0.05
_PROBES = 20_000
_REWEIGHINGS = 3
_HEAVIEST = 50
_ROUNDS = 2
_MOST_LEVELS = 16
_LEVEL_BLUR = 0.6
# How many times the voxels of the bootstrap's kernel are pooled, at the mean burden. That kernel
# had to be narrow enough for the borders.
_GUIDE_POOLS, _FINAL_POOLS = 2.25, 4
# As in Abramson's estimator, the kernel widens where plaques are few and narrows where they abound.
_SPARSITY_POWER, _NARROWEST, _WIDEST = 1.2, 0.16, 1.7


class GuidedFilter:
    """Works on the voxels of `mask`, in raster order."""

    def __init__(
        self,
        guide: np.ndarray,
        tolerance: float,
        mask: np.ndarray,
        sigmas: np.ndarray,
        pools: float,
    ) -> None:
        spacing = max(tolerance, float(np.ptp(guide)) / (_MOST_LEVELS - 1), 1e-12)
        root = 1 / _dimensions(mask)
        steps = np.maximum(sigmas * pools**root, 1).astype(int)
        places = [
            (index - index.min()) / step
            for index, step in zip(np.nonzero(mask), steps, strict=True)
        ]
        self._shape, self._weights = _interpolation([(guide - guide.min()) / spacing, *places])
        levels = guide.min() + spacing * np.arange(self._shape[0]) + 1e-12
        # The blur across levels, as a matrix. A sigma of 0.1 leaves an axis as it is.
        self._mixing = blur(np.eye(len(levels), dtype=np.float32), (_LEVEL_BLUR, 0.1))
        sparsity = np.clip((guide.mean() / levels) ** _SPARSITY_POWER, _NARROWEST, _WIDEST)
        widths = np.outer((pools * sparsity) ** root, sigmas)
        # Going to the coarse grid and back blurs too, by a variance of (step² - 1) / 3 voxels².
        self._sigmas = np.sqrt(np.maximum(widths**2 - (steps**2 - 1) / 3, 0.01)) / steps

    def __call__(self, burden: Burden) -> Burden:
        return Burden(self._spread(burden.load), self._spread(burden.coverage))

    def _spread(self, shares: np.ndarray) -> np.ndarray:
        coarse = (self._weights.T @ shares).reshape(self._shape[0], -1)
        levels = (self._mixing @ coarse).reshape(self._shape)
        for level, sigmas in zip(levels, self._sigmas, strict=True):
            level[:] = blur(level, sigmas)
        return self._weights @ levels.ravel()


def narrowed(animals: Sequence[Burden], grid: Grid, kernel_um: float) -> float:
    """The bootstrap's kernel, or the narrowest below it that still pools enough plaques.

    In even tissue the widest kernel predicts best, but it would wash out a small effect.
    """
    everyone, ladder = pooled(animals), kernel_ladder(grid)
    for narrower in ladder[_FIRST_RUNG:][ladder[_FIRST_RUNG:] < kernel_um][::-1]:
        guide, noise = _first_guide(everyone, grid.voxel_um, narrower)
        if noise > _QUIET * guide.mean():
            break
        kernel_um = float(narrower)
    return kernel_um


def pool_by_precision(animals: Sequence[Burden], voxel_um: Vector, kernel_um: float) -> Burden:
    """Add the animals up, with less weight on those whose maps stray further from the others'.

    A plain sum would follow the noise of the more variable group. A filter guided by it would keep
    that group's mean noise and smooth the rest away, which looks like an effect.
    """
    tissue = np.flatnonzero(pooled(animals).coverage)
    probes = tissue[:: len(tissue) // _PROBES + 1]
    roots = np.array(
        [np.sqrt(over_tissue(gaussian(own, voxel_um, kernel_um)).flat[probes]) for own in animals]
    )
    covered = np.array([own.coverage.flat[probes] > 0 for own in animals])
    weights = np.ones(len(animals))
    for _ in range(_REWEIGHINGS):
        shares = covered * weights[:, None]
        errors = roots - (shares * roots).sum(axis=0) / shares.sum(axis=0)
        # An animal draws the mean towards itself, which hides part of its error.
        errors /= np.sqrt((1 - shares / shares.sum(axis=0)).clip(min=1e-6))
        strays = np.array([_spread(e[c]) for e, c in zip(errors, covered, strict=True)]) ** 2
        typical = np.median(strays) + 1e-30
        weights = typical / strays.clip(typical / _HEAVIEST, typical * _HEAVIEST)
    return pooled(
        Burden(own.load * np.float32(w), own.coverage * np.float32(w))
        for own, w in zip(animals, weights, strict=True)
    )


def _spread(values: np.ndarray) -> float:
    return float(np.subtract(*np.quantile(values, [0.75, 0.25]))) if len(values) else 0.0


def guided_filter(everyone: Burden, voxel_um: Vector, kernel_um: float) -> GuidedFilter:
    """The filter for a cohort whose maps add up to `everyone`, on the voxels that it covers."""
    mask, sigmas = everyone.coverage > 0, kernel_um / np.array(voxel_um)
    guide, tolerance = _first_guide(everyone, voxel_um, kernel_um)
    within = Burden(everyone.load[mask], everyone.coverage[mask])
    for _ in range(_ROUNDS):
        guide = np.sqrt(
            over_tissue(GuidedFilter(guide, tolerance, mask, sigmas, _GUIDE_POOLS)(within))
        )
    return GuidedFilter(guide, tolerance, mask, sigmas, _FINAL_POOLS)


def _first_guide(everyone: Burden, voxel_um: Vector, kernel_um: float) -> tuple[np.ndarray, float]:
    """The root of the smoothed burden, whose noise is even, and that noise's standard deviation.

    What a slightly narrower kernel adds is nearly all noise, and is scaled as white noise would be.
    """
    mask, kernels = everyone.coverage > 0, (kernel_um, kernel_um / math.sqrt(2))
    guide, finer = (np.sqrt(over_tissue(gaussian(everyone, voxel_um, k))[mask]) for k in kernels)
    dimensions = _dimensions(mask)
    gain = 1 + 2 ** (dimensions / 2) - 2 * (4 / 3) ** (dimensions / 2)
    return guide, math.sqrt(np.mean(np.square(guide - finer)) / gain)


def _dimensions(mask: np.ndarray) -> int:
    return max(sum(n > 1 for n in mask.shape), 1)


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
