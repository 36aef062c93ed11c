"""Sums over each object's voxels, to which every block adds its share."""

from collections.abc import Iterable

import numpy as np

PRODUCTS = np.triu_indices(3)
"""`sums` has the columns count, intensity, z, y, x, and then these products of axes.
`peaks` has the highest intensity and score."""


def sum_block(
    ids: np.ndarray,
    points: np.ndarray,
    intensity: np.ndarray,
    score: np.ndarray,
    cells: np.ndarray,
) -> dict[str, np.ndarray]:
    """Sums over (3, n) voxels by object. `cells` are their flat indices in the overview.

    Sums of whole numbers are exact, so the way that the sample was cut leaves no trace.
    """
    present = np.unique(ids).astype(np.int64)
    row = np.searchsorted(present, ids)
    products = (points[a] * points[b] for a, b in zip(*PRODUCTS, strict=True))
    sums = [np.bincount(row, values) for values in (None, intensity, *points)]
    sums += [np.bincount(row, values) for values in products]
    peaks = np.full((2, len(present)), -np.inf)
    for peak, values in zip(peaks, (intensity, score), strict=True):
        np.maximum.at(peak, row, values.astype(np.float64))
    footprints, voxels = np.unique((ids.astype(np.int64) << 32) + cells, return_counts=True)
    return {
        "ids": present,
        "sums": np.transpose(sums).astype(np.float64),
        "peaks": peaks.T,
        "footprints": footprints,
        "footprint_voxels": voxels,
    }


def add_blocks(blocks: Iterable[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    parts = list(blocks)
    joined = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    rows = joined["ids"] - 1
    count = rows.max(initial=-1) + 1
    sums, peaks = np.zeros((count, joined["sums"].shape[1])), np.full((count, 2), -np.inf)
    np.add.at(sums, rows, joined["sums"])
    np.maximum.at(peaks, rows, joined["peaks"])
    footprints, same = np.unique(joined["footprints"], return_inverse=True)
    voxels = np.bincount(same, joined["footprint_voxels"]).astype(np.int32)
    return {"sums": sums, "peaks": peaks, "footprints": footprints, "voxels": voxels}
