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
_SEARCH_VOXELS = (2**15, 256), (2**18, 32)
"""To how many voxels an overlap is binned: at least so many, and at least one in so many."""
_MOST_SEARCH_VOXELS, _SHORTEST_HALVED = 2**21, 48
_REFINING_ROUNDS, _SETTLED_PX = 5, 0.05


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
        matches = _search(a.read(in_a), b.read(in_b), offset - corner, reach)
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


def _search(a: np.ndarray, b: np.ndarray, expected: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Finer bins are tried unless full resolution bears out what the coarse ones found."""
    shape = np.minimum(a.shape, b.shape)
    for least, share in _SEARCH_VOXELS:
        voxels = min(max(least, shape.prod() // share), _MOST_SEARCH_VOXELS)
        bins = _bins(shape, voxels)
        coarse_a, coarse_b = _binned_texture(a, bins), _binned_texture(b, bins)
        found = best_matches(
            coarse_a, coarse_b, expected / bins, np.ceil(reach / bins) + 1, CANDIDATES
        )
        found, doubt_z = _without_ridge(found)
        matches = np.zeros((CANDIDATES, 7))
        for row, match in zip(matches, found, strict=False):
            row[:] = *(match.offset * bins), *(match.sigma * bins), match.score
        if is_clear(matches):
            centre = (_richest(coarse_a, coarse_b, found[0].offset) + 0.5) * bins
            near = bins * (1 + doubt_z, 1, 1) + 1
            fine = _refine(a, b, matches[0, OFFSET], near, centre, voxels)
            if fine and fine.score >= _CLEAR_SCORE:
                matches[0, OFFSET] = fine.offset
                # Other seams may overrule a depth that had close rivals.
                matches[0, SIGMA] = np.maximum(fine.sigma, (doubt_z * bins[0] / 2, 0, 0))
                break
        if bins.max() == 1:
            break
    return matches


def _without_ridge(found: list[Match]) -> tuple[list[Match], int]:
    """What lasts through the planes gives a row of peaks along z, which are one match.

    Also returns how far from the best the close rivals among them lie, for refining to decide.
    """
    kept, doubt_z = found[:1], 0
    for match in found[1:]:
        z, y, x = np.abs(match.offset - found[0].offset)
        if max(y, x) > 1:
            kept.append(match)
        elif match.score * _CLEAR_LEAD > found[0].score:
            doubt_z = max(doubt_z, round(z))
    return kept, doubt_z


def _bins(shape: np.ndarray, voxels: int) -> np.ndarray:
    """As near to cubes as thin axes allow, since long bins would wipe out small objects."""
    bins = np.ones(3, int)
    while np.prod(shape / bins) > voxels:
        lengths = shape / bins
        room = lengths >= min(lengths.max(), _SHORTEST_HALVED)
        bins[np.argmax(room / bins + 1e-9 * lengths)] *= 2
    return bins


def _window_shape(shared: np.ndarray, voxels: int) -> np.ndarray:
    while shared.prod() > voxels:
        shared = np.where(np.arange(3) == shared.argmax(), shared // 2, shared)
    return shared


def _binned_texture(image: np.ndarray, bins: np.ndarray) -> np.ndarray:
    sums, imaged = bin_sums(image, bins), _imaged(image)
    if imaged.all():
        return texture(sums, np.ones(sums.shape, bool))
    counts = bin_sums(imaged, bins)
    return texture(sums / np.maximum(counts, 1), counts > 0)


def _imaged(image: np.ndarray) -> np.ndarray:
    """Stretches of zeros are padding. Scattered ones are a clipped background, and count."""
    lit = image != 0
    if lit.all() or np.count_nonzero(lit[..., 1:] != lit[..., :-1]) < 0.25 * (~lit).sum():
        return lit
    return np.ones_like(lit)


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
    a: np.ndarray,
    b: np.ndarray,
    offset: np.ndarray,
    reach: np.ndarray,
    centre: np.ndarray,
    voxels: int,
) -> Match | None:
    """Match one window at full resolution, moving both images until they coincide in it.

    Only then do the window's edges, and the parabola through the peak, pull neither way.
    """
    match = None
    for _ in range(_REFINING_ROUNDS):
        whole, fraction = np.rint(offset).astype(int), offset - np.rint(offset)
        in_a = shared_boxes(a.shape, b.shape, whole)[0]
        shared = np.array(in_a.shape)
        size = np.maximum(_window_shape(shared, voxels), 4 * reach).clip(0, shared)
        start = np.clip(centre - size / 2, in_a.start, in_a.stop - size).astype(int)
        fine_a, imaged_a = _window(a, start, size, fraction / 2)
        fine_b, imaged_b = _window(b, start - whole, size, -fraction / 2)
        both = imaged_a & imaged_b
        found = best_matches(texture(fine_a, both), texture(fine_b, both), np.zeros(3), reach, 1)
        if not found:
            break
        offset = offset + found[0].offset
        match = found[0]._replace(offset=offset)
        if np.abs(found[0].offset).max() < _SETTLED_PX:
            break
    return match


def _window(
    image: np.ndarray, start: np.ndarray, size: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The voxels from `start + shift` on, by linear interpolation, and which are imaged."""
    wanted = _box(start - 1, start + size + 1)
    there = wanted.clipped(Box.of(image.shape))
    edges = np.abs([np.subtract(there.start, wanted.start), np.subtract(there.stop, wanted.stop)])
    values = np.pad(image[there.slices], edges.T, "edge").astype(np.float32)
    imaged = _imaged(values)
    for share in shift.tolist():
        middle, side = slice(1, -1), slice(2, None) if share > 0 else slice(-2)
        values = np.moveaxis(values[middle] + abs(share) * (values[side] - values[middle]), 0, -1)
        imaged = np.moveaxis(imaged[middle] & imaged[side], 0, -1)
    return np.ascontiguousarray(values), np.ascontiguousarray(imaged)
