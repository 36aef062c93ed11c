"""The shading that all tiles share, learnt from how one place looks in two of them.

A mean of the tiles would take anatomy for shading unless there were hundreds. The model is
`pixel = dark + shading(y, x) * tissue`, where the logarithm of the shading is a polynomial. A flat
field is the array of `dark` and that polynomial's coefficients.
"""

from collections.abc import Sequence

import numpy as np

from plaquemap.core.geometry import Box
from plaquemap.core.source import ImageSource
from plaquemap.stitching.pairs import bin_sums, shared_boxes
from plaquemap.stitching.solving import Solution

_POWERS = np.array([(1, 0), (0, 1), (2, 0), (0, 2), (1, 1), (4, 0), (0, 4), (2, 2)])
_EXPECTED = np.array([0.2, 0.2, 0.5, 0.5, 0.1, 0.1, 0.1, 0.1])
_CELLS, _PLANES, _MOST_PAIRS, _MOST_SAMPLES = 10, 3, 200, 6000
_CELLS_PER_OBSERVATION = 10
"""Neighbouring cells err alike."""
_DARK_TRIALS = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2.5, 4])
_STRONGEST_GAIN = 5.0

NO_SHADING = (0.0,) * (1 + len(_POWERS))


def measure_flat_field(tiles: Sequence[ImageSource], solution: Solution) -> np.ndarray:
    pairs, positions = solution.pairs, solution.positions
    some = pairs[np.sort(np.random.default_rng(0).permutation(len(pairs))[:_MOST_PAIRS])]
    return fit_flat_field(
        [sample_overlap(tiles[i], tiles[j], positions[j] - positions[i]) for i, j in some]
    )


def sample_overlap(a: ImageSource, b: ImageSource, offset: np.ndarray) -> np.ndarray:
    """(n, 2, 3): for cells of the overlap, y and x (from -1 to 1) and the mean, in each tile."""
    boxes = shared_boxes(a.shape, b.shape, offset)
    if 0 in boxes[0].shape:
        return np.empty((0, 2, 3))
    depths = np.unique(((np.arange(_PLANES) + 0.5) / _PLANES * boxes[0].shape[0]).astype(int))
    cells = np.stack([_cells(*side, depths) for side in zip((a, b), boxes, strict=True)], axis=1)
    return cells[np.isfinite(cells).all(axis=(1, 2))]


def _cells(tile: ImageSource, box: Box, depths: np.ndarray) -> np.ndarray:
    (z, top, left), (_, bottom, right) = box.start, box.stop
    planes = np.concatenate(
        [tile.read(Box((z + d, top, left), (z + d + 1, bottom, right))) for d in depths.tolist()]
    )
    cell = np.array([1, *np.maximum(1, np.array(box.shape[1:]) // _CELLS)])
    means = bin_sums(planes, cell) / cell.prod()
    ceiling = np.iinfo(planes.dtype).max if planes.dtype.kind in "ui" else np.inf
    means[bin_sums((planes == 0) | (planes == ceiling), cell) > 0.02 * cell.prod()] = np.nan
    centres = (np.indices(means.shape).reshape(3, -1).T + 0.5) * cell + box.start
    return np.column_stack([(2 * centres / tile.shape - 1)[:, 1:], means.ravel()])


def fit_flat_field(samples: Sequence[np.ndarray]) -> np.ndarray:
    """With nothing to learn from, the result changes no pixel."""
    cells = np.concatenate([np.empty((0, 2, 3)), *samples])
    cells = cells[np.random.default_rng(0).permutation(len(cells))[:_MOST_SAMPLES]]
    values = cells[..., 2]
    if len(cells) < 2 * len(_POWERS) or np.ptp(values) == 0:
        return np.array(NO_SHADING)
    terms = np.prod(cells[..., None, :2] ** _POWERS, axis=-1)
    # Darks are tried in the data's own units, so a camera's gain and offset change nothing.
    low, high = np.percentile(values, [0, 75])
    fits = [_fit(terms, values, low - (high - low) * depth) for depth in _DARK_TRIALS]
    return min(fits, key=lambda fit: fit[0])[1]


def _fit(terms: np.ndarray, values: np.ndarray, dark: float) -> tuple[float, np.ndarray]:
    """The disagreement that is left, in grey levels, and the flat field."""
    light = np.maximum(values - dark, 1e-12)
    design, ratio = terms[:, 0] - terms[:, 1], np.log(light[:, 0] / light[:, 1])
    level = light.mean(axis=1)
    precision = np.minimum(level, np.percentile(level, 75))
    coefficients = np.zeros(len(_POWERS))
    for _ in range(8):
        error = (ratio - design @ coefficients) * precision
        spread = 1.5 * np.median(np.abs(error)) + 1e-4 * precision.max()
        weight = precision**2 / (spread**2 + error**2 / 4) / _CELLS_PER_OBSERVATION
        normal = (design.T * weight) @ design + np.diag(_EXPECTED**-2)
        coefficients = np.linalg.solve(normal, (design.T * weight) @ ratio)
    left = np.abs(ratio - design @ coefficients) * level
    return float(np.log(left + 1e-3 * values.std()).mean()), np.array([dark, *coefficients])


def gain_over(flat_field: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """By what to multiply the light in each pixel of a plane. It is 1 at the centre."""
    y, x = (
        ((2 * np.arange(length) + 1) / length - 1)[:, None] ** powers
        for length, powers in zip(shape, _POWERS.T, strict=True)
    )
    gain = np.exp(-(y * flat_field[1:]) @ x.T)
    return gain.clip(1 / _STRONGEST_GAIN, _STRONGEST_GAIN).astype(np.float32)
