"""The connected pieces of one block, as tables small enough to merge a whole brain from.

There are two kinds of piece: those of the mask, and those of the plaque cores inside it.
Voxels are connected through their faces.
"""

from dataclasses import dataclass

import numba
import numpy as np

from plaquemap.core.geometry import Box, Shape
from plaquemap.segmentation.foreground import Foreground

PIECE = np.dtype(
    [
        ("count", np.int64),
        ("first", np.int64),  # The lowest flat index in the sample, which no cut can change.
        ("position_sum", np.int64, 3),
        ("square_sum", np.int64, 3),
        ("score", np.uint8),  # The highest, as is the contrast.
        ("contrast", np.uint8),
        ("owner", np.int64),  # The piece of mask that this piece lies in.
    ]
)
FACE = np.dtype([("place", np.int64), ("mask", np.int32), ("core", np.int32)])


@dataclass(frozen=True)
class Fragments:
    mask_of_voxel: np.ndarray
    core_of_voxel: np.ndarray
    """-1 outside the cores."""
    tables: dict[str, np.ndarray]
    """`mask` and `core` hold PIECEs. `near0` to `far2` hold the FACE voxels on each axis."""


def find_fragments(foreground: Foreground, block: Box, sample_shape: Shape) -> Fragments:
    points, in_core = foreground.points, foreground.in_core
    mask = _label(points, block.shape)
    core = np.full(len(mask), -1, np.int32)
    core[in_core] = _label(np.compress(in_core, points, axis=1), block.shape)
    tables, values = {}, (foreground.score, foreground.contrast)
    for kind, label in (("mask", mask), ("core", core)):
        table = tables[kind] = np.zeros(label.max(initial=-1) + 1, PIECE)
        _tabulate(table, label, points, block.start, sample_shape, values, mask)
    for axis in range(3):
        for side, layer in (("near", 0), ("far", block.shape[axis] - 1)):
            on_face = np.flatnonzero(points[axis] == layer)
            across = np.delete(points[:, on_face], axis, axis=0).astype(np.int64)
            face = tables[f"{side}{axis}"] = np.empty(len(on_face), FACE)
            face["place"] = (across[0] << 32) + across[1]
            face["mask"], face["core"] = mask[on_face], core[on_face]
    # They are stored for each voxel until the labelling.
    narrowest = np.min_scalar_type(-1 - max(len(tables["mask"]), len(tables["core"])))
    return Fragments(mask.astype(narrowest), core.astype(narrowest), tables)


@numba.njit(cache=True)
def join(count: int, pairs: np.ndarray) -> np.ndarray:
    """Number the groups that (2, n) pairs link `count` items into, in order of their first."""
    parent = np.arange(count, dtype=np.int32)
    for n in range(pairs.shape[1]):
        a, b = pairs[0, n], pairs[1, n]
        while parent[a] != a or parent[b] != b:
            parent[a], parent[b] = parent[parent[a]], parent[parent[b]]
            a, b = parent[a], parent[b]
        parent[max(a, b)] = min(a, b)
    # A parent always comes first, so it has its number by the time that it is asked.
    groups = 0
    for item in range(count):
        is_first = parent[item] == item
        parent[item] = groups if is_first else parent[parent[item]]
        groups += is_first
    return parent


@numba.njit(cache=True)
def _label(points: np.ndarray, shape: Shape) -> np.ndarray:
    """The piece of each of (3, n) voxels in raster order. Runs along x are joined, being fewer."""
    # A spare voxel after each row, and a row after each plane, keep them from seeming to touch.
    row, plane = shape[2] + 1, (shape[2] + 1) * (shape[1] + 1)
    count = points.shape[1]
    starts, stops = np.empty(count, np.int64), np.empty(count, np.int64)
    run_of_voxel, runs = np.empty(count, np.int32), 0
    for n in range(count):
        index = points[0, n] * plane + points[1, n] * row + points[2, n]
        if runs == 0 or stops[runs - 1] != index:
            starts[runs], runs = index, runs + 1
        stops[runs - 1], run_of_voxel[n] = index + 1, runs - 1
    pairs, linked = np.empty((2, 4 * runs), np.int32), 0
    for stride in (row, plane):
        run = other = 0
        while run < runs and other < runs:
            if starts[run] + stride < stops[other] and starts[other] < stops[run] + stride:
                pairs[0, linked], pairs[1, linked], linked = run, other, linked + 1
            if stops[run] + stride < stops[other]:
                run += 1
            else:
                other += 1
    return join(runs, pairs[:, :linked])[run_of_voxel]


@numba.njit(cache=True)
def _tabulate(
    table: np.ndarray,
    label: np.ndarray,
    points: np.ndarray,
    corner: Shape,
    shape: Shape,
    values: tuple[np.ndarray, np.ndarray],
    mask: np.ndarray,
) -> None:
    score, contrast = values
    for n in range(len(label)):
        if label[n] < 0:
            continue
        piece = table[label[n]]
        z, y, x = points[0, n] + corner[0], points[1, n] + corner[1], points[2, n] + corner[2]
        if piece["count"] == 0:
            piece["first"], piece["owner"] = (z * shape[1] + y) * shape[2] + x, mask[n]
        piece["count"] += 1
        piece["score"] = max(piece["score"], score[n])
        piece["contrast"] = max(piece["contrast"], contrast[n])
        for axis, position in enumerate((z, y, x)):
            piece["position_sum"][axis] += position
            piece["square_sum"][axis] += position * position
