"""The profiles of deposits on a section: found block by block, then joined across the blocks.

A profile is an 8-connected stretch of marked pixels. All sums are of whole numbers, and ids follow
the raster order of the first pixels, so that the cutting does not show.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from plaquemap.core.geometry import Box

Arrays = dict[str, np.ndarray]

_SUMS = ("pixels", "y", "x", "yy", "xx", "yx", "grey")
_FOLDS = dict.fromkeys(_SUMS, np.add) | {"peak": np.maximum, "first": np.minimum}
_SIDES: dict[str, Any] = {
    "top": np.s_[0],
    "bottom": np.s_[-1],
    "left": np.s_[:, 0],
    "right": np.s_[:, -1],
}
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Joined:
    totals: Arrays
    """A row for each profile, by rising `label` from 1."""
    ids: list[np.ndarray]
    """For each block, the id of each of its pieces. Entry 0 is the background."""


def find_pieces(
    marked: np.ndarray, scores: np.ndarray, rgb: np.ndarray, block: Box, width: int
) -> tuple[np.ndarray, Arrays]:
    """A block's labels, and the tables that `join_pieces` needs. `width` is the whole slide's."""
    count, labels = cv2.connectedComponents(marked.view(np.uint8))
    tables = _empty(count - 1)
    for top in range(0, len(marked), _ROWS_AT_ONCE):
        y, x = np.divmod(np.flatnonzero(marked[top : top + _ROWS_AT_ONCE]), marked.shape[1])
        y += top
        pieces = labels[y, x].astype(np.intp) - 1
        score, grey = scores[y, x], rgb[y, x].sum(axis=1)
        y, x = y + block.start[1], x + block.start[2]
        values = (np.ones_like(y), y, x, y * y, x * x, y * x, grey, score, y * width + x)
        for (name, fold), value in zip(_FOLDS.items(), values, strict=True):
            fold.at(tables[name], pieces, value.astype(np.uint64))
    return labels, tables | {side: labels[line] for side, line in _SIDES.items()}


def join_pieces(blocks: Sequence[Box], tables: Sequence[Arrays]) -> Joined:
    """`blocks` cover the slide in raster order. One with no pieces may have an empty table.

    The sums are taken out of the tables, so that millions of profiles are not held twice.
    """
    counts = [len(table["pixels"]) if table else 0 for table in tables]
    starts = np.r_[0, np.cumsum(counts)]
    links = np.hstack([np.zeros((2, 0), int), *_links(blocks, tables, starts)])
    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), (starts[-1],) * 2)
    count, owners = connected_components(graph, directed=False)
    totals = _empty(count)
    for name, fold in _FOLDS.items():
        for table, own in zip(tables, np.split(owners, starts[1:-1]), strict=True):
            if table:
                fold.at(totals[name], own, table.pop(name))
    order = np.argsort(totals.pop("first"))
    ids = (np.argsort(order) + 1)[owners].astype(np.uint32)
    for name in totals:
        totals[name] = totals[name][order]
    totals["label"] = np.arange(1, count + 1)
    return Joined(totals, [np.insert(own, 0, 0) for own in np.split(ids, starts[1:-1])])


def _empty(count: int) -> Arrays:
    tables = {name: np.zeros(count, np.uint64) for name in _FOLDS}
    tables["first"][:] = np.iinfo(np.uint64).max
    return tables


def _links(
    blocks: Sequence[Box], tables: Sequence[Arrays], starts: np.ndarray
) -> Iterator[np.ndarray]:
    """(2, n) pieces that touch. Each cut is seen along its whole length, corners included."""
    for axis, (first, last) in {1: ("top", "bottom"), 2: ("left", "right")}.items():
        along = 3 - axis
        cuts: dict[int, np.ndarray] = {}
        for block, table, start in zip(blocks, tables, starts, strict=False):
            for side, (name, at) in enumerate(((last, block.stop), (first, block.start))):
                if table:
                    cut = cuts.setdefault(at[axis], np.full((2, blocks[-1].stop[along] + 2), -1))
                    line = np.where(table[name] > 0, table[name] - 1 + start, -1)
                    cut[side, 1:-1][block.slices[along]] = line
        for before, after in cuts.values():
            for shift in -1, 0, 1:
                pairs = np.stack([before, np.roll(after, shift)])
                yield pairs[:, (pairs >= 0).all(axis=0)]
