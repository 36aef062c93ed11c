"""Choosing blocks that between them show what a brain looks like."""

import numpy as np
from scipy import ndimage, stats

from plaquemap.core.geometry import Box, Shape, triple

_LEAST_TISSUE = 0.5
_DRAWS_PER_CANDIDATE = 50


def candidate_blocks(
    tissue: np.ndarray, shape: Shape, size: Shape, count: int, rng: np.random.Generator
) -> dict[Box, float]:
    """Up to `count` blocks that do not overlap, each with its share of tissue.

    `tissue` is a small mask that spans the image.
    """
    lattice = np.floor_divide(shape, size)
    margin = (shape - lattice * size) // 2
    scale = np.divide(tissue.shape, shape)
    draws = min(lattice.prod(), count * _DRAWS_PER_CANDIDATE)
    shares = {}
    for cell in rng.choice(lattice.prod(), draws, replace=False):
        start = margin + np.multiply(np.unravel_index(cell, lattice), size)
        low, high = (start * scale).astype(int), np.ceil((start + size) * scale).astype(int)
        box = Box(triple(start.tolist()), triple((start + size).tolist()))
        shares[box] = float(tissue[tuple(map(slice, low, high, strict=True))].mean())
    least = _LEAST_TISSUE * max(shares.values())
    return dict([item for item in shares.items() if item[1] >= least][:count])


def appearance(image: np.ndarray) -> list[float]:
    """Brightness, unevenness, how much stands out, and how strongly."""
    smooth = ndimage.uniform_filter(image.astype(np.float32), (1, 3, 3))
    low, middle, high, top = np.percentile(smooth, [25, 50, 75, 99.95])
    spread = max(high - low, 1e-6)
    return [middle, spread, (smooth > middle + 4 * spread).mean(), (top - middle) / spread]


def most_varied(features: np.ndarray, count: int) -> list[int]:
    """Rows of (n, k) features: the most typical, then always the least like any chosen.

    Distances are between ranks, so that a few artefacts do not take every place.
    """
    ranks = stats.rankdata(features, axis=0)
    chosen = [int(np.linalg.norm(ranks - ranks.mean(axis=0), axis=1).argmin())]
    nearest = np.full(len(ranks), np.inf)
    while len(chosen) < min(count, len(ranks)):
        nearest = np.minimum(nearest, np.linalg.norm(ranks - ranks[chosen[-1]], axis=1))
        nearest[chosen] = -1
        chosen.append(int(nearest.argmax()))
    return chosen
