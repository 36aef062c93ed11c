"""Scoring a section tile by tile, with whichever method."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from plaquemap.core.stain_model import StainCard, StainModel
from plaquemap.segmentation.runtimes import Scores, start_runtime

Corner = tuple[int, int]


@dataclass(frozen=True)
class Segmenter:
    name: str
    score: Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]]
    """The scores of each window's core, in order, and valid until the next. It may read ahead."""


def start_segmenter(model: StainModel, exact: bool = False) -> Segmenter:
    """In this process. `exact` forbids lower precision."""
    if model.card.method == "forest":
        from plaquemap.segmentation.stains.forest import Forest  # numba is slow to import.

        forest = Forest.from_bytes(model.network)
        return Segmenter("Forest", lambda windows: map(forest.score_window, windows))
    side = model.card.window
    runtime = start_runtime(model.network, (side, side, 3), exact, Scores)
    return Segmenter(runtime.name, lambda windows: (s.scores[0] for s in runtime.mark(windows)))


def score_tiles(
    read: Callable[[slice, slice], np.ndarray],
    shape: tuple[int, ...],
    corners: Sequence[Corner],
    card: StainCard,
    segmenter: Segmenter,
) -> Iterator[np.ndarray]:
    """The scores of the tiles that start at `corners`, cut off at the image's edge.

    `read` gives the RGB of some rows and columns. Beyond its edge, the image is mirrored.
    """
    windows = (read_window(read, shape, corner, card.core, card.halo) for corner in corners)
    for (y, x), scores in zip(corners, segmenter.score(windows), strict=True):
        yield scores[: shape[0] - y, : shape[1] - x].copy()


def score_image(image: np.ndarray, card: StainCard, segmenter: Segmenter) -> np.ndarray:
    """For (y, x, 3) bytes that are at the model's working pixel size."""
    scores = np.empty(image.shape[:2], np.uint8)
    corners = corners_of(image.shape, card.core)
    tiles = score_tiles(lambda *part: image[part], image.shape, corners, card, segmenter)
    for (y, x), tile in zip(corners, tiles, strict=True):
        scores[y : y + card.core, x : x + card.core] = tile
    return scores


def corners_of(shape: tuple[int, ...], core: int) -> list[Corner]:
    return list(itertools.product(range(0, shape[0], core), range(0, shape[1], core)))


def read_window(
    read: Callable[[slice, slice], np.ndarray],
    shape: tuple[int, ...],
    corner: Corner,
    core: int,
    halo: int,
) -> np.ndarray:
    inside, beyond = [], []
    for start, length in zip(corner, shape[:2], strict=True):
        first, end = start - halo, start + core + halo
        inside.append(slice(max(first, 0), min(end, length)))
        beyond.append((max(-first, 0), max(end - length, 0)))
    return np.pad(read(*inside), [*beyond, (0, 0)], "symmetric")
