"""The one normalisation, for training and inference: asinh((image − level) / noise).

Level and noise are those of the local background. They come from the dimmest parts of each patch
of tissue, so neither the burden nor a camera's gain and offset change what the network sees.
"""

import functools
from dataclasses import dataclass

import numba
import numpy as np
from scipy import ndimage

from plaquemap.core.geometry import Box, ceil_div, triple
from plaquemap.core.resampling import coarsen

PATCH = 32
CELL = 4
_CELLS = PATCH // CELL
ZERO_CODE, CODE_STEP = 60, 0.05
"""The network is given one byte a voxel, which spans −10 to 8,500 deviations in steps of 5%."""


@dataclass(frozen=True)
class Background:
    """One value for each patch of the working grid."""

    level: np.ndarray
    noise: np.ndarray


def measure_patches(image: np.ndarray, padded: bool = False) -> Background:
    """Raw statistics of an image whose first voxel is the corner of a patch.

    `padded` says that zeros were not imaged. The step to them would pass for great noise.
    """
    whole = np.ones(ceil_div(image.shape, (CELL,) * 3), bool)
    if padded and not image.all():
        whole = coarsen(image == 0, CELL) == 0
    return Background(*_measure_patches(np.ascontiguousarray(image), np.ascontiguousarray(whole)))


def least_noise(noise: np.ndarray, overview: np.ndarray, whole_numbers: bool) -> float:
    """What stands in for the noise where an image has none: that of rounding, or a token."""
    if whole_numbers:
        return 0.3
    return (1e-7 if np.median(noise) > 0 else 1e-3) * (float(np.ptp(overview)) or 1.0)


def settle_background(raw: Background, tissue_share: np.ndarray, least: float) -> Background:
    """Replace patches that straddle the surface, and smooth away those inside large deposits."""
    valid = tissue_share >= 0.9 * tissue_share.max()
    nearest = tuple(
        ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    )
    level, noise = (
        ndimage.median_filter(values[nearest], 3, mode="nearest")
        for values in (raw.level, raw.noise)
    )
    floor = max(least, 0.25 * float(np.median(raw.noise[valid])))
    return Background(level, np.maximum(noise, floor))


def steady_noise(background: Background) -> Background:
    """Judge the noise over a wider stretch, since a slope in brightness passes for noise."""
    noise = background.noise
    for axis in range(3):
        noise = ndimage.median_filter(noise, 9, mode="reflect", axes=axis)
    return Background(background.level, noise)


def normalise(image: np.ndarray, box: Box, background: Background) -> np.ndarray:
    """Normalise the voxels of `box`, whose corners lie on the lattice of cells.

    An image that ends short of the box is mirrored. The result is folded as the network takes it:
    (z, y, x) of cells, then a cell's 64 voxels.
    """
    cells = box.coarsened(CELL)
    level, noise = (_at_cells(values, cells) for values in (background.level, background.noise))
    folded = np.empty((*cells.shape, CELL**3), np.uint8)
    _standardise(np.ascontiguousarray(image), level, 1 / noise, _code_table(), folded)
    return folded


def encode(deviations: np.ndarray) -> np.ndarray:
    codes = np.rint(np.arcsinh(deviations) / CODE_STEP) + ZERO_CODE
    return codes.clip(0, 255).astype(np.uint8)


def decode(codes: np.ndarray) -> np.ndarray:
    return np.sinh((np.arange(256, dtype=np.float32) - ZERO_CODE) * CODE_STEP)[codes]


def fold(volume: np.ndarray) -> np.ndarray:
    """(z, y, x) of voxels to (z, y, x) of cells, then a cell's 64 voxels."""
    z, y, x = (n // CELL for n in volume.shape)
    cubes = volume.reshape(z, CELL, y, CELL, x, CELL).transpose(0, 2, 4, 1, 3, 5)
    return cubes.reshape(z, y, x, CELL**3)


def unfold(folded: np.ndarray) -> np.ndarray:
    cubes = folded.reshape(*folded.shape[:3], CELL, CELL, CELL).transpose(0, 3, 1, 4, 2, 5)
    return cubes.reshape(triple(n * CELL for n in folded.shape[:3]))


@functools.cache
def _code_table() -> np.ndarray:
    """The code of a float32 by its upper 16 bits, which is far cheaper than asinh."""
    middles = ((np.arange(2**16, dtype=np.uint32) << 16) | 2**15).view(np.float32)
    return encode(np.nan_to_num(middles))


def _at_cells(values: np.ndarray, cells: Box) -> np.ndarray:
    """Interpolate between the centres of patches."""
    for axis, (start, stop) in enumerate(zip(cells.start, cells.stop, strict=True)):
        last = values.shape[axis] - 1
        position = np.clip((np.arange(start, stop) + 0.5) / _CELLS - 0.5, 0, last)
        below = position.astype(int)
        share = (position - below).astype(np.float32).reshape(-1, *[1] * (2 - axis))
        lower = values.take(below, axis)
        values = lower + share * (values.take(np.minimum(below + 1, last), axis) - lower)
    return values


@numba.njit(cache=True, fastmath=True)
def _measure_patches(image: np.ndarray, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    depth, height, width = image.shape
    shape = (-(-depth // PATCH), -(-height // PATCH), -(-width // PATCH))
    level, noise = np.empty(shape, np.float32), np.empty(shape, np.float32)
    for z, y in np.ndindex(shape[0], shape[1]):
        means, variances = _measure_cells(
            image, z * PATCH, min(depth, (z + 1) * PATCH), y * PATCH, min(height, (y + 1) * PATCH)
        )
        row = whole[z * _CELLS : (z + 1) * _CELLS, y * _CELLS : (y + 1) * _CELLS].transpose(2, 0, 1)
        for x in range(shape[2]):
            cells = slice(x * _CELLS, (x + 1) * _CELLS)
            mean, variance = means[cells].ravel(), variances[cells].ravel()
            kept = row[cells].ravel()
            if kept.any() and not kept.all():
                mean, variance = mean[kept], variance[kept]
            quartile = np.partition(mean, len(mean) // 4)[len(mean) // 4]
            level[z, y, x] = quartile
            noise[z, y, x] = np.sqrt(max(0.0, np.median(variance[mean <= quartile])))
    return level, noise


@numba.njit(cache=True, fastmath=True)
def _measure_cells(
    image: np.ndarray, z0: int, z1: int, y0: int, y1: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and variance of the cells in one row of patches, with x as the first axis."""
    width = image.shape[2]
    shape = (-(-width // CELL), -(-(z1 - z0) // CELL), -(-(y1 - y0) // CELL))
    means, variances = np.empty(shape), np.empty(shape)
    sums, squares = np.empty(width), np.empty(width)
    for j, k in np.ndindex(shape[1], shape[2]):
        sums[:] = 0
        squares[:] = 0
        rows = 0
        for z in range(z0 + j * CELL, min(z1, z0 + (j + 1) * CELL)):
            for y in range(y0 + k * CELL, min(y1, y0 + (k + 1) * CELL)):
                row = image[z, y]
                rows += 1
                for x in range(width):
                    value = np.float64(row[x])
                    sums[x] += value
                    squares[x] += value * value
        for i in range(shape[0]):
            total, square, count = 0.0, 0.0, 0
            for x in range(i * CELL, min(width, (i + 1) * CELL)):
                total, square, count = total + sums[x], square + squares[x], count + rows
            means[i, j, k] = total / count
            variances[i, j, k] = square / count - (total / count) ** 2
    return means, variances


@numba.njit(cache=True)
def _standardise(
    image: np.ndarray, level: np.ndarray, scale: np.ndarray, table: np.ndarray, folded: np.ndarray
) -> None:
    width = level.shape[2] * CELL
    offsets, gains = np.empty(width, np.float32), np.empty(width, np.float32)
    values, codes = np.empty(width, np.float32), np.empty(width, np.uint8)
    bits = values.view(np.uint32)
    # The four codes of a cell's row are moved as one word.
    words, folded_words = codes.view(np.uint32), folded.view(np.uint32)
    held = min(width, image.shape[2])
    for z, y in np.ndindex(level.shape[0], level.shape[1]):
        for x in range(width):
            offsets[x], gains[x] = level[z, y, x // CELL], scale[z, y, x // CELL]
        for line in range(CELL * CELL):
            plane = _mirrored(z * CELL + line // CELL, image.shape[0])
            row = _mirrored(y * CELL + line % CELL, image.shape[1])
            for x in range(held):
                values[x] = image[plane, row, x]
            for x in range(held, width):
                values[x] = image[plane, row, _mirrored(x, image.shape[2])]
            for x in range(width):
                values[x] = (values[x] - offsets[x]) * gains[x]
            for x in range(width):
                codes[x] = table[np.uint32(bits[x] >> 16)]
            for x in range(len(words)):
                folded_words[z, y, x, line] = words[x]


@numba.njit(cache=True)
def _mirrored(position: int, length: int) -> int:
    if position < length:
        return position
    position %= 2 * length
    return min(position, 2 * length - 1 - position)
