"""Sharing a clump of touching plaques among the seeds that its cores give."""

import numba
import numpy as np
from scipy.spatial import KDTree

SEED = np.dtype(
    [("clump", np.int64), ("centre", np.float64, 3), ("radius", np.float64), ("id", np.uint32)]
)
_SAME_PLAQUE_RADII = 0.9
_FEW_SEEDS = 200
"""Up to here, trying each seed of a clump is quicker than asking a tree."""


def overshadowed(seeds: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A seed that lies within a larger one's plaque is a stray bit of that plaque's core."""
    stray = np.zeros(len(seeds), bool)
    rivals = np.flatnonzero(np.bincount(seeds["clump"])[seeds["clump"]] > 1)
    rivals = rivals[np.lexsort((first[rivals], -seeds["radius"][rivals]))]
    places = _apart_by_clump(seeds["centre"][rivals], seeds["clump"][rivals])
    nearby = KDTree(places).query_ball_point(places, _SAME_PLAQUE_RADII * seeds["radius"][rivals])
    for rank, others in enumerate(nearby):
        if len(others) > 1 and not stray[rivals[rank]]:
            stray[rivals[[other for other in others if other > rank]]] = True
    return stray


def nearest_seeds(
    seeds: np.ndarray, points: np.ndarray, first: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """For each of (3, n) voxels, its seed among `seeds[first:last]`, which are its clump's.

    A clump is shared as overlapping spheres would share it: by distance² − radius², the power
    diagram. An extra coordinate turns that into plain distance. Its small wobble settles ties the
    same way in every block.
    """
    _, starts, group = np.unique(seeds["clump"], return_index=True, return_inverse=True)
    widest = np.maximum.reduceat(seeds["radius"], starts)[group]
    wobble = 1e-5 * (1 + np.sin(seeds["centre"] @ [1.0, 1.7, 2.9]))
    lifted = np.c_[seeds["centre"], np.sqrt(widest**2 - seeds["radius"] ** 2 + wobble)]
    crowded = last - first > _FEW_SEEDS
    nearest = _try_each(lifted, points, first, np.where(crowded, first, last))
    if crowded.any():
        clumps = seeds["clump"][first[crowded]]
        places = _apart_by_clump(np.c_[points.T[crowded], 0 * clumps], clumps)
        nearest[crowded] = KDTree(_apart_by_clump(lifted, seeds["clump"])).query(places)[1]
    return nearest


@numba.njit(cache=True)
def _try_each(
    lifted: np.ndarray, points: np.ndarray, first: np.ndarray, last: np.ndarray
) -> np.ndarray:
    nearest = first.copy()
    for n in range(len(first)):
        least = np.inf
        for seed in range(first[n], last[n]):
            squared = lifted[seed, 3] ** 2
            for axis in range(3):
                squared += (lifted[seed, axis] - points[axis, n]) ** 2
            if squared < least:
                least, nearest[n] = squared, seed
    return nearest


def _apart_by_clump(places: np.ndarray, clumps: np.ndarray) -> np.ndarray:
    """Add a coordinate that keeps different clumps further apart than any sample is long."""
    return np.c_[places, clumps * 1e7]
