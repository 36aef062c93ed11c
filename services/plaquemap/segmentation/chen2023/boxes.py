"""The geometry of Faster R-CNN, for training and inference alike.

Boxes are rows of z0 y0 x0 z1 y1 x1, in voxels from the image's corner.
"""

import numba
import numpy as np

STRIDE = 4
BINS = 3
"""A region is pooled to this many bins along each axis."""
_DELTA_UNITS = np.repeat([0.2, 0.3], 3)
_LARGEST_GROWTH = 3.0
_PROPOSAL_OVERLAP = 0.5


def anchor_boxes(index: np.ndarray, sides: list[list[float]], cells: tuple[int, ...]) -> np.ndarray:
    """The anchors at flat places in a score map of shape (anchor, *cells)."""
    kind, *cell = np.unravel_index(index, (len(sides), *cells))
    return _around((np.transpose(cell) + 0.5) * STRIDE, np.array(sides)[kind])


def centres_and_sides(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (boxes[:, :3] + boxes[:, 3:]) / 2, boxes[:, 3:] - boxes[:, :3]


def deltas_between(start: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """What `moved` needs to turn each box of `start` into that of `goal`."""
    (centres, sides), (new_centres, new_sides) = map(centres_and_sides, (start, goal))
    return np.c_[(new_centres - centres) / sides, np.log(new_sides / sides)] / _DELTA_UNITS


def moved(boxes: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    centres, sides = centres_and_sides(boxes)
    shift, growth = np.hsplit(deltas * _DELTA_UNITS, 2)
    growth = growth.clip(-_LARGEST_GROWTH, _LARGEST_GROWTH)
    return _around(centres + shift * sides, sides * np.exp(growth))


def propose(
    logits: np.ndarray, deltas: np.ndarray, sides: list[list[float]], least: float, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Proposals from the `most` best anchors above the logit `least`, and each one's flat place.

    `logits` is (anchor, z, y, x), and `deltas` is (6 × anchor, z, y, x).
    """
    flat = logits.ravel()
    peaks = np.flatnonzero(flat > least)
    peaks = peaks[np.argsort(-flat[peaks], kind="stable")[:most]]
    boxes = moved(anchor_boxes(peaks, sides, logits.shape[1:]), deltas.reshape(6, -1)[:, peaks].T)
    kept = suppress(boxes, _PROPOSAL_OVERLAP)
    return boxes[kept], peaks[kept]


def pooling_taps(boxes: np.ndarray, cells: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The flat places and weights, both (box, bin, 8), that interpolate a map in each bin."""
    index, weights = np.zeros((len(boxes), 1, 1), np.int64), np.ones((len(boxes), 1, 1))
    for axis, length in enumerate(cells):
        low, high = boxes[:, axis, None], boxes[:, 3 + axis, None]
        centres = low + (high - low) * (np.arange(BINS) + 0.5) / BINS
        place = np.clip(centres / STRIDE - 0.5, 0, length - 1)[:, None, :, None, None]
        taps = np.floor(place) + np.arange(2)
        shape = len(boxes), BINS ** (axis + 1), 2 ** (axis + 1)
        held = np.minimum(taps, length - 1).astype(np.int64)
        index = (index[:, :, None, :, None] * length + held).reshape(shape)
        weights = (weights[:, :, None, :, None] * (1 - np.abs(place - taps))).reshape(shape)
    return index, weights.astype(np.float32)


@numba.njit(cache=True)
def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The intersection over union of each of `first` with each of `second`."""
    table = np.empty((len(first), len(second)))
    for row, column in np.ndindex(table.shape):
        table[row, column] = _overlap(first[row], second[column])
    return table


@numba.njit(cache=True)
def suppress(boxes: np.ndarray, most_overlap: float) -> np.ndarray:
    """Non-maximum suppression of boxes that come best first. Returns the rows that stay."""
    kept, count = np.empty(len(boxes), np.int64), 0
    for row in range(len(boxes)):
        for earlier in kept[:count]:
            if _overlap(boxes[row], boxes[earlier]) > most_overlap:
                break
        else:
            kept[count] = row
            count += 1
    return kept[:count]


@numba.njit(cache=True, inline="always")
def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    shared = of_a = of_b = 1.0
    for axis in range(3):
        common = min(a[3 + axis], b[3 + axis]) - max(a[axis], b[axis])
        if common <= 0:
            return 0.0
        shared *= common
        of_a *= a[3 + axis] - a[axis]
        of_b *= b[3 + axis] - b[axis]
    return shared / (of_a + of_b - shared)


def _around(centres: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return np.c_[centres - sides / 2, centres + sides / 2]
