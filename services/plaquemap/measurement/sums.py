"""Sums over each object's voxels, to which every block adds its share."""

from collections.abc import Iterable

import numba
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
    # Neighbours in the list mostly share object and cell, so only their runs need sorting.
    keys = (ids.astype(np.int64) << 32) + cells
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    lengths = np.diff(starts, append=len(keys))
    footprints, footprint_of_run = np.unique(keys[starts], return_inverse=True)
    present, row_of_footprint = np.unique(footprints >> 32, return_inverse=True)
    rows = np.repeat(row_of_footprint[footprint_of_run], lengths)
    sums, peaks = np.zeros((len(present), 11)), np.full((len(present), 2), -np.inf)
    _accumulate(sums, peaks, rows, points, intensity.astype(np.float64), score)
    return {
        "ids": present,
        "sums": sums,
        "peaks": peaks,
        "footprints": footprints,
        "footprint_voxels": np.bincount(footprint_of_run, lengths).astype(np.int64),
    }


@numba.njit(cache=True)
def _accumulate(
    sums: np.ndarray,
    peaks: np.ndarray,
    rows: np.ndarray,
    points: np.ndarray,
    intensity: np.ndarray,
    score: np.ndarray,
) -> None:
    for n, row in enumerate(rows):
        z, y, x = float(points[0, n]), float(points[1, n]), float(points[2, n])
        terms = (1.0, intensity[n], z, y, x, z * z, z * y, z * x, y * y, y * x, x * x)
        for column, term in enumerate(terms):
            sums[row, column] += term
        peaks[row, 0], peaks[row, 1] = (
            max(peaks[row, 0], intensity[n]),
            max(peaks[row, 1], score[n]),
        )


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
