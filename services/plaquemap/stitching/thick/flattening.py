"""Sampling a section along the lines that join its two faces."""

from collections.abc import Callable

import numba
import numpy as np

from plaquemap.core.geometry import Box, Grid, triple
from plaquemap.core.resampling import axis_weights

_PIECE = 256


def flatten(
    read: Callable[[Box], np.ndarray],
    section: Grid,
    ends_um: np.ndarray,
    lattice: Grid,
    onto: Grid,
    box: Box,
    shares: np.ndarray,
) -> np.ndarray:
    """Planes at these shares of the way from one face to the other, for the columns of `box`.

    `ends_um` is (2, 3, y, x): where the line under each node of `lattice` meets the two faces, in
    the section. The result is float32, and 0 where the section was not imaged.
    """
    flat = np.zeros((len(shares), *box.shape[1:]), np.float32)
    rows, columns = (axis_weights(lattice, onto, axis).astype(float) for axis in (1, 2))
    ends = np.moveaxis(section.to_index(np.moveaxis(ends_um, 1, -1)), -1, 1)
    for piece in box.split((box.shape[0], _PIECE, _PIECE)):
        down, across = rows[piece.slices[1]], columns[piece.slices[2]]
        lines = np.array([[(across @ (down @ axis).T).T for axis in face] for face in ends])
        reached = [lines[0] + share * (lines[1] - lines[0]) for share in (min(shares), max(shares))]
        low, high = np.min(reached, axis=(0, 2, 3)), np.max(reached, axis=(0, 2, 3))
        span = Box(triple(map(int, low - 1)), triple(map(int, high + 3)))
        span = span.clipped(Box.of(section.shape))
        if all(span.shape):
            within = (slice(None), *piece.relative_to(box).slices[1:])
            flat[within] = _sample(read(span).astype(np.float32), span.start, lines, shares)
    return flat


def level_ends(depths_um: np.ndarray, lattice: Grid) -> np.ndarray:
    """The `ends_um` of lines that run straight down between (2, y, x) surfaces."""
    places = np.moveaxis(lattice.to_um(np.moveaxis(np.indices(depths_um.shape), 0, -1)), -1, 1)
    places[:, 0] = depths_um
    return places


@numba.njit(cache=True)
def _sample(voxels: np.ndarray, start: tuple, lines: np.ndarray, shares: np.ndarray) -> np.ndarray:
    flat = np.empty((len(shares), *lines.shape[2:]), np.float32)
    for plane, share in enumerate(shares):
        for y in range(lines.shape[2]):
            for x in range(lines.shape[3]):
                a, b = lines[0, :, y, x], lines[1, :, y, x]
                flat[plane, y, x] = _interpolate(
                    voxels,
                    a[0] + share * (b[0] - a[0]) - start[0],
                    a[1] + share * (b[1] - a[1]) - start[1],
                    a[2] + share * (b[2] - a[2]) - start[2],
                )
    return flat


@numba.njit(cache=True, inline="always")
def _interpolate(voxels: np.ndarray, z: float, y: float, x: float) -> float:
    """Linearly among the imaged neighbours, so that what was not imaged darkens nothing."""
    depth, height, width = voxels.shape
    k, j, i = int(np.floor(z)), int(np.floor(y)), int(np.floor(x))
    total = imaged = 0.0
    for c in range(max(k, 0), min(k + 2, depth)):
        for b in range(max(j, 0), min(j + 2, height)):
            across = (1 - abs(z - c)) * (1 - abs(y - b))
            for a in range(max(i, 0), min(i + 2, width)):
                if voxels[c, b, a] != 0:
                    weight = across * (1 - abs(x - a))
                    total += weight * voxels[c, b, a]
                    imaged += weight
    return total / imaged if imaged >= 0.5 else 0.0
