"""The connected pieces of one block, as tables small enough to merge a whole brain from.

There are two kinds of piece: those of the mask, and those of the plaque cores inside it.
Voxels are connected through their faces.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from plaquemap.core.geometry import Box, Shape
from plaquemap.segmentation.foreground import Foreground

PIECE = np.dtype(
    [
        ("count", np.int64),
        ("first", np.int64),  # The lowest flat index in the sample, which no cut can change.
        ("position_sum", np.int64, 3),
        ("score", np.uint8),  # The highest, as is the contrast. These three are for the mask only.
        ("contrast", np.float32),
        ("uprightness", np.int64),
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
    points = np.array(np.unravel_index(foreground.index, block.shape))
    in_core = foreground.in_core
    pairs = _neighbours(foreground.index, points, block.shape)
    mask = join(len(in_core), pairs)
    core = np.full(len(mask), -1, np.int32)
    rank = np.cumsum(in_core) - 1
    core[in_core] = join(int(in_core.sum()), rank[pairs[:, in_core[pairs].all(axis=0)]])

    in_sample = points + np.array(block.start)[:, None]
    tables = {
        "mask": _tabulate(mask, in_sample, mask, sample_shape),
        "core": _tabulate(core[in_core], in_sample[:, in_core], mask[in_core], sample_shape),
    }
    for column, values in (("score", foreground.score), ("contrast", foreground.contrast)):
        np.maximum.at(tables["mask"][column], mask, values)
    tables["mask"]["uprightness"] = np.bincount(mask, foreground.uprightness)
    for axis in range(3):
        for side, layer in (("near", 0), ("far", block.shape[axis] - 1)):
            on_face = np.flatnonzero(points[axis] == layer)
            across = np.delete(points[:, on_face], axis, axis=0)
            face = tables[f"{side}{axis}"] = np.empty(len(on_face), FACE)
            face["place"] = (across[0] << 32) + across[1]
            face["mask"], face["core"] = mask[on_face], core[on_face]
    return Fragments(mask, core, tables)


def join(count: int, pairs: np.ndarray) -> np.ndarray:
    """Number the groups that (2, n) pairs link `count` items into."""
    links = sparse.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _neighbours(index: np.ndarray, points: np.ndarray, shape: Shape) -> np.ndarray:
    pairs = []
    for axis, stride in enumerate((shape[1] * shape[2], shape[2], 1)):
        candidate = np.searchsorted(index, index + stride).clip(max=len(index) - 1)
        found = np.flatnonzero(
            (index[candidate] == index + stride) & (points[axis] + 1 < shape[axis])
        )
        pairs.append(np.array([found, candidate[found]], np.int32))
    return np.concatenate(pairs, axis=1)


def _tabulate(label: np.ndarray, points: np.ndarray, mask: np.ndarray, shape: Shape) -> np.ndarray:
    table = np.zeros(label.max(initial=-1) + 1, PIECE)
    first = np.full(len(table), len(label))
    np.minimum.at(first, label, np.arange(len(label)))
    table["count"] = np.bincount(label)
    table["first"] = np.ravel_multi_index(tuple(points[:, first]), shape)
    table["position_sum"] = np.transpose([np.bincount(label, axis) for axis in points])
    table["owner"] = mask[first]
    return table
