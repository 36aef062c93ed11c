"""A random forest as one table of nodes, which is stored as plain numbers."""

import io
from dataclasses import dataclass

import numba
import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.model import SCORE_STEPS
from plaquemap.segmentation.stains.features import FEATURES, describe

NODE = np.dtype([("feature", "<i4"), ("value", "<f4"), ("above", "<i4")])
"""Trees lie end to end, depth first. A pixel whose feature exceeds `value` goes on to the node
`above`, and any other to the next node. A leaf has the feature LEAF, and a probability as value."""
LEAF = -1


@dataclass(frozen=True)
class Forest:
    nodes: np.ndarray

    @classmethod
    def from_bytes(cls, content: bytes) -> Forest:
        damaged = InputError("The model's forest.npy is damaged. Restore it, or train again.")
        try:
            nodes = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise damaged from error
        if nodes.dtype != NODE or nodes.ndim != 1 or not _ends_in_leaves(nodes):
            raise damaged
        return cls(nodes)

    def to_bytes(self) -> bytes:
        np.save(content := io.BytesIO(), self.nodes)
        return content.getvalue()

    def score(self, features: np.ndarray) -> np.ndarray:
        """A byte for each column of (FEATURES, n)."""
        roots = np.setdiff1d(np.arange(len(self.nodes)), _children(self.nodes))
        feature, value, above = (self.nodes[name].copy() for name in ("feature", "value", "above"))
        mean = _vote(np.ascontiguousarray(features.T), roots, feature, value, above)
        return np.rint(mean * SCORE_STEPS).astype(np.uint8)

    def score_window(self, window: np.ndarray) -> np.ndarray:
        features = describe(window)
        return self.score(features.reshape(FEATURES, -1)).reshape(features.shape[1:])


def _children(nodes: np.ndarray) -> np.ndarray:
    forks = np.flatnonzero(nodes["feature"] != LEAF)
    return np.stack([forks + 1, nodes["above"][forks]])


def _ends_in_leaves(nodes: np.ndarray) -> bool:
    """The compiled walk checks no index, so every step must lead onwards within the table."""
    below, above = _children(nodes)
    leaves = nodes["value"][nodes["feature"] == LEAF]
    return bool(
        len(leaves)
        and ((leaves >= 0) & (leaves <= 1)).all()
        and ((nodes["feature"] >= LEAF) & (nodes["feature"] < FEATURES)).all()
        and ((below < above) & (above < len(nodes))).all()
    )


@numba.njit(cache=True)
def _vote(
    pixels: np.ndarray, roots: np.ndarray, feature: np.ndarray, value: np.ndarray, above: np.ndarray
) -> np.ndarray:
    total = np.zeros(len(pixels), np.float32)
    for root in roots:
        for n in range(len(pixels)):
            node = root
            while feature[node] != LEAF:
                node = above[node] if pixels[n, feature[node]] > value[node] else node + 1
            total[n] += value[node]
    return total / len(roots)
