"""Connected voxels of one sign: finding them, and the largest mass among them.

Voxels are numbered in raster order within a mask, and touch by their faces.
"""

from typing import Any

import cc3d
import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from plaquemap.statistics.lanes import LANES, above, compiled_bare, load

_lowest_bit: Any = trailing_zeros
ZONES = 32
_CLUSTER = np.dtype([("mass", "f8"), ("in_zone", "f8"), ("zone", "i4"), ("lane", "i4")])


def find_neighbours(mask: np.ndarray) -> np.ndarray:
    """(voxels, 6): the three earlier neighbours, then the three later ones; -1 for none."""
    padded = np.pad(mask, 1)
    places = np.flatnonzero(padded)
    numbers = np.full(padded.size, -1, np.int32)
    numbers[places] = np.arange(len(places))
    steps = np.cumprod([1, padded.shape[2], padded.shape[1]])
    return np.stack([numbers[places + step] for step in (*-steps, *steps)], axis=1)


def label_signs(signs: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Number the clusters of voxels that have the same sign. 0 stays 0."""
    volume = np.zeros(mask.shape, np.uint8)
    volume[mask] = signs % 3
    return cc3d.connected_components(volume, connectivity=6)[mask].astype(np.intp)


@compiled_bare
def root_of(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@numba.njit(cache=True)
def largest_masses(
    scores: np.ndarray, threshold: np.float32, neighbours: np.ndarray, zones: np.ndarray
) -> np.ndarray:
    """(LANES, ZONES + 1): the largest sum of |score| over a cluster beyond the threshold.

    Column k is for a brain without the zones before k: a cluster loses its part in the first zone
    that it reaches. `zones` is `ZONES` for a voxel that is in none.
    """
    reach = _reach(neighbours)
    recent = np.zeros((reach, 2), np.int64), np.empty((reach, LANES), np.uint32)
    # Only the pages that are written to take memory.
    parents, clusters = np.empty(scores.size, np.uint32), np.empty(scores.size, _CLUSTER)
    count = _sweep(scores, threshold, neighbours, zones, *recent, parents, clusters)
    whole, rest = np.zeros((LANES, ZONES + 1)), np.zeros((LANES, ZONES + 1))
    for cluster in clusters[:count]:
        lane, zone = cluster.lane, cluster.zone
        whole[lane, zone] = max(whole[lane, zone], cluster.mass)
        rest[lane, zone] = max(rest[lane, zone], cluster.mass - cluster.in_zone)
    largest = np.empty_like(whole)
    for lane in range(LANES):
        for step in range(ZONES + 1):
            largest[lane, step] = whole[lane, step:].max()
            for zone in range(step):
                largest[lane, step] = max(largest[lane, step], rest[lane, zone])
    return largest


@compiled_bare
def _sweep(
    scores: np.ndarray,
    threshold: np.float32,
    neighbours: np.ndarray,
    zones: np.ndarray,
    passed: np.ndarray,
    recent: np.ndarray,
    parents: np.ndarray,
    clusters: np.ndarray,
) -> int:
    """The clusters of all lanes in one pass, which visits only the few lanes that pass.

    `passed` and `recent` hold the lanes and clusters of the last voxels, as far back as a
    neighbour can lie. A cluster that has joined another is left with no mass.
    """
    reach, count = len(recent), 0
    for v in range(len(scores)):
        here = v & (reach - 1)
        for side in range(2):
            bits = passed[here, side] = above(load(scores, v) * (1 - 2 * side), threshold)
            while bits:
                lane = _lowest_bit(bits)
                bits &= bits - 1
                own, fresh, mass = count, clusters[count], abs(scores[v, lane])
                parents[own], fresh.lane, fresh.zone = own, lane, zones[v]
                fresh.mass = fresh.in_zone = mass
                for axis in range(3):
                    there = neighbours[v, axis] & (reach - 1)
                    if neighbours[v, axis] >= 0 and passed[there, side] >> lane & 1:
                        other = root_of(parents, recent[there, lane])
                        if other != own:
                            _absorb(clusters[other], clusters[own])
                            parents[own] = own = other
                recent[here, lane] = own
                count += own == count
    return count


@numba.njit(inline="always")
def _absorb(cluster: Any, part: Any) -> None:
    if part.zone < cluster.zone:
        cluster.zone, cluster.in_zone = part.zone, part.in_zone
    elif part.zone == cluster.zone:
        cluster.in_zone += part.in_zone
    cluster.mass += part.mass
    part.mass = 0


@numba.njit(cache=True)
def _reach(neighbours: np.ndarray) -> int:
    """A power of two beyond the furthest that an earlier neighbour lies back."""
    reach = 1
    for v in range(len(neighbours)):
        for axis in range(3):
            while neighbours[v, axis] >= 0 and v - neighbours[v, axis] >= reach:
                reach *= 2
    return reach
