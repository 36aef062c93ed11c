"""Threshold-free cluster enhancement (Smith and Nichols 2009), with E = 0.5 and H = 2.

A voxel is connected, at every height up to its own, to the peak that it reaches by walking uphill.
So the clusters of all heights are unions of these few basins, and the voxels are visited only to
count them and to find where basins meet.
"""

import numba
import numpy as np

from plaquemap.statistics.clustering import root_of

_MOST_LEVELS = 1000


@numba.njit(cache=True)
def enhance(scores: np.ndarray, step: float, neighbours: np.ndarray) -> np.ndarray:
    """The sum, over heights h up to |score|, of sqrt(voxels in the cluster at h) × h² × step."""
    # A missing neighbour's index of -1 finds this 0.
    scores = np.append(scores, np.float32(0))
    levels = np.empty(len(scores), np.uint16)
    for v in range(len(scores)):
        levels[v] = min(abs(scores[v]) / step, _MOST_LEVELS)
    basins, peaks = _basins(scores, neighbours)
    # Each basin has a cell for each level up to its peak's.
    starts = np.zeros(len(peaks) + 1, np.uint32)
    starts[1:] = np.cumsum(levels[peaks] + 1)
    cells, table = np.empty(len(neighbours), np.uint32), np.zeros(starts[-1], np.float32)
    for v in range(len(cells)):
        cells[v] = starts[basins[v]] + levels[v]
        table[cells[v]] += 1
    _grow_clusters(table, starts, levels[peaks], _saddles(scores, levels, basins, neighbours))
    for basin in range(len(peaks)):
        total = 0.0
        for level in range(levels[peaks[basin]] + 1):
            total += np.sqrt(table[starts[basin] + level]) * level**2 * step**3
            table[starts[basin] + level] = total
    return table[cells]


@numba.njit(cache=True)
def _basins(scores: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's basin, and each basin's peak. For negative scores, uphill is downhill."""
    uphill, peaks = np.empty(len(neighbours), np.uint32), np.empty(len(neighbours), np.uint32)
    basins, count = np.zeros(len(scores), np.uint32), 0
    for v in range(len(neighbours)):
        sign, best, highest = np.sign(scores[v]), v, abs(scores[v])
        for side in range(6):
            other = neighbours[v, side]
            height = scores[other] * sign
            best, highest = other if height > highest else best, max(height, highest)
        uphill[v], peaks[count], basins[v] = best, v, count
        count += best == v
    for v in range(len(neighbours)):
        uphill[v] = root_of(uphill, uphill[v])
        basins[v] = basins[uphill[v]]
    return basins, peaks[:count]


@numba.njit(cache=True)
def _saddles(
    scores: np.ndarray, levels: np.ndarray, basins: np.ndarray, neighbours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where basins of one sign touch: for each level its last row, and rows of two basins and
    the row before. Row 0 ends a level.
    """
    rows, count = np.empty((3 * len(neighbours) + 2, 3), np.uint32), 1
    for v in range(len(neighbours)):
        for side in range(3):
            other = neighbours[v, side]
            rows[count, 0], rows[count, 1] = basins[v], basins[other]
            rows[count, 2] = min(levels[v], levels[other])
            count += (basins[v] != basins[other]) & (scores[v] * scores[other] > 0)
    last = np.zeros(_MOST_LEVELS + 1, np.uint32)
    for row in range(1, count):
        level = rows[row, 2]
        rows[row, 2], last[level] = last[level], row
    return last, rows


@numba.njit(cache=True)
def _grow_clusters(
    table: np.ndarray, starts: np.ndarray, tops: np.ndarray, saddles: tuple[np.ndarray, np.ndarray]
) -> None:
    """Turn each cell's own voxels into those of the cluster that holds it."""
    last, rows = saddles
    roots, sizes = np.arange(len(tops)).astype(np.uint32), np.zeros(len(tops))
    order, risen = np.argsort(tops, kind="mergesort")[::-1].copy(), 0
    for level in range(tops.max(), 0, -1):
        while risen < len(order) and tops[order[risen]] >= level:
            risen += 1
        row = last[level]
        while row:
            a, b = root_of(roots, rows[row, 0]), root_of(roots, rows[row, 1])
            if a != b:
                a, b = (a, b) if sizes[a] > sizes[b] else (b, a)
                roots[b] = a
                sizes[a] += sizes[b]
            row = rows[row, 2]
        for basin in order[:risen]:
            sizes[root_of(roots, basin)] += table[starts[basin] + level]
        for basin in order[:risen]:
            table[starts[basin] + level] = sizes[root_of(roots, basin)]
