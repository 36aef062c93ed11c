"""Finding the shifts at which two small arrays show the same texture."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

_FINE_PX, _BROAD_PX = 0.7, 4.0
_LEAST_OVERLAP_PX = 2
_BEST_CORRELATION = 0.99


class Match(NamedTuple):
    offset: np.ndarray
    """Where the first voxel of the second array lies in the first."""
    sigma: np.ndarray
    """The standard error along each axis, which is large along an edge or a stripe."""
    score: float
    """The correlation, in standard deviations of that between unrelated arrays."""


def texture(image: np.ndarray, imaged: np.ndarray) -> np.ndarray:
    """Detail without shading, the camera's row and column pattern, or dominant bright spots."""
    if not imaged.any():
        return np.zeros(image.shape, np.float32)
    image = (image - image[imaged].mean(dtype=np.float64).astype(np.float32)) * imaged
    detail = np.stack([_band(*planes) for planes in zip(image, imaged, strict=True)])
    sample = np.abs(detail[imaged][:: 1 + detail.size // 4096])
    scale = 3 * max(float(np.median(sample)), 0.05 * float(np.abs(detail).mean()), 1e-12)
    detail /= scale
    for axis in 1, 2:
        detail -= detail.clip(-1, 1).mean(axis=(0, axis), keepdims=True)
    return np.arcsinh(detail) * imaged


def _band(plane: np.ndarray, imaged: np.ndarray) -> np.ndarray:
    def blur(sigma: float) -> np.ndarray:
        blurred = cv2.GaussianBlur(plane, (0, 0), sigma)
        if imaged.all():
            return blurred
        return blurred / (cv2.GaussianBlur(imaged.astype(np.float32), (0, 0), sigma) + 1e-6)

    return (blur(_FINE_PX) - blur(_BROAD_PX)) * imaged


def best_matches(
    a: np.ndarray, b: np.ndarray, expected: np.ndarray, reach: np.ndarray, count: int
) -> list[Match]:
    """The highest peaks of the normalised correlation within `reach` of `expected`, best first."""
    shifts = [_shifts(*axis) for axis in zip(a.shape, b.shape, expected, reach, strict=True)]
    if not (all(map(len, shifts)) and a.any() and b.any()):
        return []
    products, smoothness = _cross_correlate(a, b, shifts)
    (in_a, voxels), (in_b, _) = _energy(a, b.shape, shifts), _energy(b, a.shape, _negated(shifts))
    # The floor keeps two empty corners from matching perfectly.
    energy = np.sqrt(in_a * in_b) + 1e-3 * voxels * a.std() * b.std()
    correlation = (products / energy).clip(-_BEST_CORRELATION, 1)
    scores = np.arctanh(correlation * _BEST_CORRELATION) * np.sqrt(voxels / smoothness)
    return [
        _describe(correlation, peak, shifts, float(scores[peak])) for peak in _peaks(scores, count)
    ]


def _shifts(a: int, b: int, expected: float, reach: float) -> np.ndarray:
    least = min(_LEAST_OVERLAP_PX, a, b)
    first, last = round(expected - reach), round(expected + reach)
    return np.arange(max(first, least - b), min(last, a - least) + 1)


def _negated(shifts: list[np.ndarray]) -> list[np.ndarray]:
    return [-shift for shift in shifts]


def _cross_correlate(
    a: np.ndarray, b: np.ndarray, shifts: list[np.ndarray]
) -> tuple[np.ndarray, float]:
    """The sum of products at each shift, and how many voxels make one independent sample."""
    size = [
        fft.next_fast_len(max(m - min(0, shift[0]), n + max(0, shift[-1])), real=True)
        for m, n, shift in zip(a.shape, b.shape, shifts, strict=True)
    ]
    spectrum_a, spectrum_b = fft.rfftn(a, size), fft.rfftn(b, size)
    power_a, power_b = np.abs(spectrum_a) ** 2, np.abs(spectrum_b) ** 2
    smoothness = ((power_a / power_a.mean()) * (power_b / power_b.mean())).mean()
    products = fft.irfftn(spectrum_a * spectrum_b.conj(), size)
    return products[np.ix_(*shifts)], max(1.0, float(smoothness))


def _energy(
    image: np.ndarray, other: tuple[int, ...], shifts: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """At each shift, the sum of squares under the other array, and the number of voxels there."""
    total, voxels = image * image, np.ones((), np.float32)
    for length, covering, shift in zip(image.shape, other, shifts, strict=True):
        inside = np.arange(length)[:, None] - shift
        covered = ((inside >= 0) & (inside < covering)).astype(np.float32)
        total = np.tensordot(total, covered, (0, 0))
        voxels = np.multiply.outer(voxels, covered.sum(axis=0))
    return total, voxels


def _peaks(scores: np.ndarray, count: int) -> list[tuple[int, ...]]:
    """A slope that runs out of the searched range is no peak."""
    highest = scores
    for axis in np.flatnonzero(np.array(scores.shape) > 2):
        along = np.moveaxis(highest, axis, 0)
        around = np.full_like(along, np.inf)
        around[1:-1] = np.maximum(np.maximum(along[:-2], along[2:]), along[1:-1])
        highest = np.moveaxis(around, 0, axis)
    found = np.argwhere((scores >= highest) & (scores > 0))
    return [tuple(peak) for peak in found[np.argsort(-scores[tuple(found.T)])[:count]]]


def _describe(
    correlation: np.ndarray, peak: tuple[int, ...], shifts: list[np.ndarray], score: float
) -> Match:
    offset = np.array([shift[index] for shift, index in zip(shifts, peak, strict=True)], float)
    sigma = np.full(3, 0.5)
    for axis in np.flatnonzero(np.array(correlation.shape) > 2):
        line = np.moveaxis(correlation, axis, -1)[peak[:axis] + peak[axis + 1 :]]
        before, top, after = line[peak[axis] - 1 : peak[axis] + 2]
        bend = max(2 * top - before - after, 1e-6)
        offset[axis] += np.clip((after - before) / (2 * bend), -0.5, 0.5)
        sigma[axis] = np.sqrt(top / bend) / score
    return Match(offset, sigma, score)
