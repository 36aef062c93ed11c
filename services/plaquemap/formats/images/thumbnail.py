"""A small likeness of an image of any size, for a bounded amount of reading."""

import itertools
import math

import numpy as np

from plaquemap.core.geometry import Box, Shape, ceil_div, triple
from plaquemap.formats.images.reader import Reader

SIDE = 256
BUDGET_VOXELS = 2**30
_VOXELS_WORTH_A_READ = 2**16


def read_thumbnail(
    source: Reader, budget_voxels: int = BUDGET_VOXELS, most: Shape = (SIDE, SIDE, SIDE)
) -> np.ndarray:
    """At most so many evenly spread voxels along each axis, over the image's whole extent.

    Where reading them all would decode more than the budget, near neighbours stand in for some.
    """
    source = source.coarsest_with(SIDE)
    piece = _piece(source)
    counts = list(map(min, most, ceil_div(source.shape, piece), strict=True))
    while math.prod(counts) * math.prod(piece) > budget_voxels and max(counts) > 1:
        counts[counts.index(max(counts))] -= 1
    picks = [_picks(*axis) for axis in zip(source.shape, piece, counts, most, strict=True)]
    thumbnail = np.empty([len(pick) for pick in picks], np.float32)
    groups = [
        [np.flatnonzero(pick // unit == number) for number in np.unique(pick // unit)]
        for pick, unit in zip(picks, piece, strict=True)
    ]
    for places in sorted(itertools.product(*groups), key=lambda p: p[source.slow_axis][0]):
        wanted = [pick[place] for pick, place in zip(picks, places, strict=True)]
        box = Box(triple(int(w[0]) for w in wanted), triple(int(w[-1]) + 1 for w in wanted))
        thumbnail[np.ix_(*places)] = source.read(box)[np.ix_(*(w - w[0] for w in wanted))]
    return thumbnail


def _piece(source: Reader) -> Shape:
    z, y, x = source.read_unit
    return z, min(source.shape[1], y * max(1, _VOXELS_WORTH_A_READ // (z * y * x))), x


def _spread(count: int, length: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * length / count).astype(int)


def _picks(length: int, unit: int, pieces: int, most: int) -> np.ndarray:
    """Evenly spread indices, each moved into the nearest of that many evenly spread pieces."""
    ideal = _spread(min(most, length), length)[:, None]
    starts = _spread(pieces, -(-length // unit)) * unit
    offers = np.clip(ideal, starts, starts + unit - 1)
    return offers[np.arange(len(ideal)), abs(offers - ideal).argmin(axis=1)]
