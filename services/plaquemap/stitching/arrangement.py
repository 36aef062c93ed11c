"""Telling from the overlaps how tiles were arranged: the grid's shape, its order and its signs."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from plaquemap.core.source import ImageSource
from plaquemap.stitching.pairs import is_clear, measure_channels, neighbours

_DECISIVE_LEAD = 4
"""Clear seams by which an arrangement must trail the best to be given up early."""
_MOST_TESTED_TILES = 200
_CONFIRMING_SEAMS, _MOST_CONFIRMING_TRIES = 2, 12

Channels = Sequence[Sequence[ImageSource]]


def turnings(positions: np.ndarray) -> Iterator[np.ndarray]:
    """The eight ways in which a stage's two axes can lie along a camera's, the given one first."""
    for axes, y, x in itertools.product(([0, 1, 2], [0, 2, 1]), (1, -1), (1, -1)):
        yield positions[:, axes] * (1, y, x)


def scans(count: int, line: int) -> Iterator[np.ndarray]:
    """The cells (0, row, column) of tiles that were taken `line` at a time, in every order."""
    row, column = np.divmod(np.arange(count), line)
    for along in column, np.where(row % 2, line - 1 - column, column):
        yield from turnings(np.column_stack([0 * row, row, along]))


def is_confirmed(channels: Channels, stage: np.ndarray) -> bool:
    """Whether seams match along each axis that has any. It takes a few pairs if they do."""
    pairs = neighbours(stage, np.array([tile.shape for tile in channels[0]]))
    pairs = np.random.default_rng(0).permutation(pairs)
    offsets = stage[pairs[:, 1]] - stage[pairs[:, 0]]
    axes = np.abs(offsets / channels[0][0].shape).argmax(axis=1)
    for axis in np.unique(axes):
        tried = np.flatnonzero(axes == axis)[:_MOST_CONFIRMING_TRIES]
        seams = zip(pairs[tried].tolist(), offsets[tried], strict=True)
        clear = filter(is_clear, (measure_channels(channels, i, j, by) for (i, j), by in seams))
        needed = min(_CONFIRMING_SEAMS, (len(tried) + 1) // 2)
        if len(list(itertools.islice(clear, needed))) < needed:
            return False
    return len(pairs) > 0


def best_arrangements(channels: Channels, stages: Sequence[np.ndarray]) -> list[int]:
    """Which of several sets of positions has the most clear seams. Several, if they tie.

    The arrangements race: tile by tile, each is tested on the neighbours that it predicts.
    """
    shape = np.array(channels[0][0].shape)

    @functools.cache
    def matches(i: int, j: int, offset: tuple[float, ...]) -> bool:
        return bool(is_clear(measure_channels(channels, i, j, np.array(offset))))

    def seams(stage: np.ndarray, tile: int) -> Iterator[tuple[int, int, tuple[float, ...]]]:
        apart = np.sort(np.abs(stage - stage[tile]) / shape, axis=1)
        for other in np.flatnonzero((apart[:, 2] < 1) & (apart[:, 2] > 0.3) & (apart[:, 1] < 0.3)):
            i, j = sorted((tile, int(other)))
            yield i, j, tuple(np.rint(stage[j] - stage[i]))

    distinct: dict[bytes, int] = {}
    for k, stage in enumerate(stages):
        distinct.setdefault(np.rint(stage - stage[0]).astype(int).tobytes(), k)
    clear: dict[int, set[tuple[int, int]]] = {k: set() for k in distinct.values()}
    best = 0
    for tile in np.random.default_rng(0).permutation(len(stages[0]))[:_MOST_TESTED_TILES].tolist():
        for k, found in clear.items():
            found.update(seam[:2] for seam in seams(stages[k], tile) if matches(*seam))
        best = max(map(len, clear.values()))
        clear = {k: found for k, found in clear.items() if len(found) > best - _DECISIVE_LEAD}
        if len(clear) == 1:
            break
    return [k for k, found in clear.items() if len(found) == best]
