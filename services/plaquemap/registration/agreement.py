"""How well the inner anatomy of two brains agrees, whatever their contrasts."""

import numpy as np

from plaquemap.core.geometry import Grid
from plaquemap.registration.brain import Brain

_BINS = 6


def pick_points(mask: np.ndarray, grid: Grid, count: int) -> np.ndarray:
    """The (n, 3) positions of a repeatable random choice of a mask's voxels."""
    cells = np.flatnonzero(mask)
    cells = np.random.default_rng(0).choice(cells, min(count, len(cells)), replace=False)
    return grid.to_um(np.stack(np.unravel_index(cells, mask.shape), axis=1))


def look_up(array: np.ndarray, grid: Grid, points_um: np.ndarray) -> np.ndarray:
    """The nearest voxel at each of (..., 3) points, and 0 beyond the grid."""
    indices = np.moveaxis(np.rint(grid.to_index(points_um)).astype(np.intp), -1, 0)
    inside = np.all([(i >= 0) & (i < n) for i, n in zip(indices, grid.shape, strict=True)], axis=0)
    return array.ravel()[np.ravel_multi_index(tuple(indices), grid.shape, mode="clip")] * inside


def texture_agreement(
    sample: Brain, target: Brain, points_um: np.ndarray, landed_um: np.ndarray
) -> np.ndarray:
    """For each of m mappings of n points, (m, n, 3), a figure from 0 (unrelated) to 1.

    It is Linfoot's coefficient: mutual information on the scale of a correlation, so it is as
    high for an inverted contrast. Points that leave the target's interior count as unrelated.
    """
    ours = _binned(look_up(sample.texture, sample.grid, points_um), sample)
    theirs = _binned(look_up(target.texture, target.grid, landed_um), target)
    figures = []
    for landed, inside in zip(
        theirs, look_up(target.interior, target.grid, landed_um), strict=True
    ):
        count = max(1, int(inside.sum()))
        joint = np.bincount((ours * _BINS + landed)[inside], minlength=_BINS**2) / count
        joint = joint.reshape(_BINS, _BINS)
        seen = joint > 0
        independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        information = np.sum(joint[seen] * np.log(joint[seen] / independent[seen]))
        by_chance = (_BINS - 1) ** 2 / (2 * count)
        figures.append(inside.mean() * np.sqrt(1 - np.exp(-2 * max(0, information - by_chance))))
    return np.array(figures)


def _binned(values: np.ndarray, brain: Brain) -> np.ndarray:
    edges = np.quantile(brain.texture[brain.interior], np.arange(1, _BINS) / _BINS)
    return np.searchsorted(edges, values)
