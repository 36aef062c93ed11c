"""Which tiles overlap, and how far apart the pixels say that two of them are."""

from collections.abc import Iterator, Sequence

import numpy as np

from plaquemap.core.geometry import Box, triple
from plaquemap.core.source import ImageSource
from plaquemap.stitching.correlation import Match, best_matches, texture

CANDIDATES = 4
OFFSET, SIGMA, SCORE = slice(0, 3), slice(3, 6), 6
"""The columns of an array of matches. A row with a score of 0 is empty."""

_CLEAR_SCORE, _CLEAR_LEAD = 7.0, 1.35
_REACH_SHARE, _LEAST_REACH_PX, _MOST_REACH_PLANES = 0.1, 12, 24
_SLAB_PLANES = 64
_SLAB_DEPTHS = 0.5, 0.25, 0.75, 0.05, 0.95
_SEARCH_VOXELS = 2**15, 2**18
_REFINING_VOXELS = 2**15


def neighbours(stage: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The (m, 2) pairs of tiles that meet along a side, and not only at a corner."""
    order = np.argsort(stage[:, 1], kind="stable")
    ends = np.searchsorted(stage[order, 1], (stage + shapes)[order, 1], side="right")
    pairs = []
    for place, (tile, end) in enumerate(zip(order, ends, strict=True)):
        others = order[place + 1 : end]
        shared = np.minimum(stage[tile] + shapes[tile], stage[others] + shapes[others])
        shared = shared - np.maximum(stage[tile], stage[others])
        share = np.sort(shared / np.minimum(shapes[tile], shapes[others]), axis=1)
        meeting = others[(share[:, 0] >= 0) & (share[:, 1] > 0.5)]
        pairs += [sorted((tile, other)) for other in meeting]
    return np.array(sorted(pairs), np.int64).reshape(-1, 2)


def shared_boxes(
    a: tuple[int, ...], b: tuple[int, ...], offset: np.ndarray, margin: np.ndarray | int = 0
) -> tuple[Box, Box]:
    """The overlap of two shapes, and a margin around it, in the voxels of each."""
    offset = np.rint(offset).astype(int)
    start, stop = np.maximum(0, offset) - margin, np.minimum(a, offset + b) + margin
    in_a, in_b = _box(start, stop), _box(start - offset, stop - offset)
    return in_a.clipped(Box.of(a)), in_b.clipped(Box.of(b))


def measure_pair(a: ImageSource, b: ImageSource, offset: np.ndarray) -> np.ndarray:
    """The (`CANDIDATES`, 7) best matches near `offset`, which is b's stage position less a's.

    Slabs of the overlap are tried, first coarsely, until one gives a clear answer.
    """
    shape = np.minimum(a.shape, b.shape)
    reach = np.maximum(_REACH_SHARE * shape, _LEAST_REACH_PX).astype(int)
    reach[0] = min(shape[0] // 3, _MOST_REACH_PLANES)
    best = np.zeros((CANDIDATES, 7))
    for in_a, in_b in _slabs(*shared_boxes(a.shape, b.shape, offset, reach)):
        corner = np.subtract(in_a.start, in_b.start)
        for matches in _searches(a.read(in_a), b.read(in_b), offset - corner, reach):
            matches[:, OFFSET] += corner
            if is_clear(matches):
                return matches
            best = max(best, matches, key=lambda found: found[0, SCORE])
    return best


def measure_channels(
    channels: Sequence[Sequence[ImageSource]], i: int, j: int, offset: np.ndarray
) -> np.ndarray:
    """The matches of tiles i and j in the first channel that is clear, or else in the best."""
    tried = []
    for tiles in channels:
        tried.append(measure_pair(tiles[i], tiles[j], offset))
        if is_clear(tried[-1]):
            return tried[-1]
    return max(tried, key=lambda matches: matches[0, SCORE])


def is_clear(matches: np.ndarray) -> np.ndarray:
    """Whether the best match can be believed without asking the stage or the other seams."""
    best, second = matches[..., 0, SCORE], matches[..., 1, SCORE]
    return (best >= _CLEAR_SCORE) & (best >= _CLEAR_LEAD * second)


def _box(start: np.ndarray, stop: np.ndarray) -> Box:
    return Box(triple(start.tolist()), triple(stop.tolist()))


def _slabs(in_a: Box, in_b: Box) -> Iterator[tuple[Box, Box]]:
    if 0 in in_a.shape + in_b.shape:
        return
    spare = min(in_a.shape[0], in_b.shape[0]) - _SLAB_PLANES
    if spare <= _SLAB_PLANES // 2:
        yield in_a, in_b
        return
    for depth in _SLAB_DEPTHS:
        skipped = np.array([round(depth * spare), 0, 0])
        start_a, start_b = skipped + in_a.start, skipped + in_b.start
        yield (
            _box(start_a, np.add(start_a, (_SLAB_PLANES, *in_a.shape[1:]))),
            _box(start_b, np.add(start_b, (_SLAB_PLANES, *in_b.shape[1:]))),
        )


def _searches(
    a: np.ndarray, b: np.ndarray, expected: np.ndarray, reach: np.ndarray
) -> Iterator[np.ndarray]:
    for voxels in _SEARCH_VOXELS:
        bins = _halvings(np.minimum(a.shape, b.shape), voxels)
        coarse_a, coarse_b = _binned_texture(a, bins), _binned_texture(b, bins)
        found = best_matches(
            coarse_a, coarse_b, expected / bins, np.ceil(reach / bins) + 1, CANDIDATES
        )
        matches = np.zeros((CANDIDATES, 7))
        for row, match in zip(matches, found, strict=False):
            row[:] = *(match.offset * bins), *(match.sigma * bins), match.score
        if bins.max() > 1 and is_clear(matches):
            centre = (_richest(coarse_a, coarse_b, found[0].offset) + 0.5) * bins
            fine = _refine(a, b, matches[0, OFFSET], bins // 2 + 2, centre)
            if fine and fine.score >= _CLEAR_SCORE:
                matches[0, OFFSET], matches[0, SIGMA] = fine.offset, fine.sigma
        yield matches
        if bins.max() == 1:
            return


def _halvings(shape: np.ndarray, voxels: int) -> np.ndarray:
    """By how much to divide each axis, the longest first, to be left with so many voxels."""
    factors = np.ones(3, int)
    while np.prod(shape / factors) > voxels:
        factors[np.argmax(shape / factors)] *= 2
    return factors


def _binned_texture(image: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """A bin is imaged unless it is all zeros, as in a tile's padding."""
    counts = None if image.all() else bin_sums(image != 0, bins)
    sums = bin_sums(image, bins)
    if counts is None:
        return texture(sums, np.ones(sums.shape, bool))
    if (counts == bins.prod()).mean() < (counts > 0).mean() / 2 or _speckled(counts > 0):
        return texture(sums, np.ones(sums.shape, bool))
    return texture(sums / np.maximum(counts, 1), counts > 0)


def _speckled(imaged: np.ndarray) -> bool:
    """Zeros are scattered where a background is clipped, and then they are measurements."""
    return bool((imaged[..., 1:] != imaged[..., :-1]).sum() > 0.25 * (~imaged).sum())


def bin_sums(image: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """The float32 sum of each whole bin."""
    for axis, factor in enumerate(bins.tolist()):
        along = np.moveaxis(image, axis, 0)
        whole = along[: len(along) // factor * factor]
        total = whole[::factor].astype(np.float32, copy=factor > 1)
        for first in range(1, factor):
            total += whole[first::factor]
        image = np.moveaxis(total, 0, axis)
    return image


def _richest(a: np.ndarray, b: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The index in `a` around which the two textures agree most."""
    in_a, in_b = shared_boxes(a.shape, b.shape, offset)
    cell = np.maximum(1, np.array(in_a.shape) // 6)
    agreement = bin_sums(a[in_a.slices] * b[in_b.slices], cell)
    best = np.array(np.unravel_index(agreement.argmax(), agreement.shape))
    return in_a.start + (best + 0.5) * cell - 0.5


def _refine(
    a: np.ndarray, b: np.ndarray, offset: np.ndarray, reach: np.ndarray, centre: np.ndarray
) -> Match | None:
    """Match one window of the overlap at full resolution."""
    in_a, in_b = shared_boxes(a.shape, b.shape, offset)
    whole = np.array(in_a.shape)
    size = np.minimum(whole, np.maximum(whole // _halvings(whole, _REFINING_VOXELS), 4 * reach))
    start = np.clip(centre - in_a.start - size / 2, 0, whole - size).astype(int)
    window, unbinned = _box(start, start + size).slices, np.ones(3, int)
    fine_a = _binned_texture(a[in_a.slices][window], unbinned)
    fine_b = _binned_texture(b[in_b.slices][window], unbinned)
    for match in best_matches(fine_a, fine_b, np.zeros(3), reach, 1):
        return match._replace(offset=match.offset + np.rint(offset))
    return None
