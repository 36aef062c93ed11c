"""The objects in a mask that is only ever seen one box at a time."""

import itertools
from dataclasses import dataclass

import cc3d
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from plaquemap.core.geometry import Box, Shape

_STEPS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])


@dataclass(frozen=True)
class _Faces:
    """The marked voxels on those faces of a box that another box can touch, in raster order."""

    box: Box
    points: np.ndarray
    pieces: np.ndarray
    values: np.ndarray


class Census:
    """An object is a 26-connected stretch of one value.

    Boxes must not overlap, and must come in rising order along `slow_axis`.
    """

    def __init__(self, shape: Shape, slow_axis: int) -> None:
        self._shape, self._slow = shape, slow_axis
        self._open: list[_Faces] = []
        self._sums = [np.zeros((0, 4))]
        self._links = [np.zeros((0, 2), np.int64)]
        self._count = 0

    def add(self, box: Box, values: np.ndarray) -> None:
        """`values` are whole numbers, with 0 for the background."""
        values = values.copy("K")  # cc3d misreads a view of a single line.
        labels, count = cc3d.connected_components(values, connectivity=26, return_N=True)
        where = np.unravel_index(np.flatnonzero(values != 0), values.shape)
        pieces, points = labels[where].astype(np.int64) - 1, np.stack(where, axis=1) + box.start
        sums = [np.bincount(pieces, weights, count) for weights in (None, *points.T)]
        self._sums.append(np.stack(sums, axis=1))
        first = (points == box.start) & (points > 0)
        last = (points + 1 == box.stop) & (points + 1 < self._shape)
        outer = (first | last).any(axis=1)
        faces = _Faces(box, points[outer], pieces[outer] + self._count, values[where][outer])
        self._count += count
        self._open = [f for f in self._open if f.box.stop[self._slow] >= box.start[self._slow]]
        for earlier in self._open:
            if len(earlier.points) and 0 not in box.grown(1).clipped(earlier.box).shape:
                self._link(faces, earlier)
        self._open.append(faces)

    def objects(self) -> tuple[np.ndarray, np.ndarray]:
        """Each object's (n, 3) centroid as voxel indices, and its number of voxels."""
        sums, links = np.concatenate(self._sums), np.concatenate(self._links)
        graph = sparse.coo_array((np.ones(len(links)), links.T), shape=(self._count,) * 2)
        count, owners = connected_components(graph, directed=False)
        totals = np.stack([np.bincount(owners, column, count) for column in sums.T], axis=1)
        return totals[:, 1:] / totals[:, :1], totals[:, 0]

    def _link(self, new: _Faces, old: _Faces) -> None:
        keys = np.ravel_multi_index(old.points.T, self._shape)
        near = np.flatnonzero(_within(new.points, old.box.grown(1)))
        links = []
        for step in _STEPS:
            ours = near[_within(new.points[near] + step, old.box)]
            wanted = np.ravel_multi_index((new.points[ours] + step).T, self._shape)
            theirs = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            joined = (keys[theirs] == wanted) & (old.values[theirs] == new.values[ours])
            links.append(new.pieces[ours[joined]] * self._count + old.pieces[theirs[joined]])
        self._links.append(np.stack(np.divmod(np.unique(np.hstack(links)), self._count), axis=1))


def _within(points: np.ndarray, box: Box) -> np.ndarray:
    return np.asarray(((points >= box.start) & (points < box.stop)).all(axis=1))
