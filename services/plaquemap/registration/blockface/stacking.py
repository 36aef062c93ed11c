"""Undoing the camera's moves, and stacking the photographs.

A photograph is moved only if the camera clearly did. Fitting every one to its neighbour would
straighten the brain, whose true shape is what the photographs are for.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Volume
from plaquemap.registration.greedy.kernels import blur, transformed
from plaquemap.registration.slices import Picture, Warp, pull, register_slices
from plaquemap.registration.slices.picture import Plane

_COMPARED_SIZE, _STACKED_SIZE = 160, 256
_CLEARLY_LESS = 0.7
"""A move must bring the difference between two photographs down to this share."""
_OUTLIER, _NEIGHBOURS = 1.5, 7
_MOST_PLANES = 4000

ReadPhotograph = Callable[[int], Picture]
"""By its place in the order of cutting. The image is grey float32."""


def find_moves(read: ReadPhotograph, count: int) -> np.ndarray:
    """The (count, 3, 3) matrices from each photograph to the first."""
    steps, left = [np.eye(3)], []
    for index in range(1, count):
        pair = _frame(read(index)), _frame(read(index - 1))
        shift = register_slices(*pair, model="rigid", start=_shift(*pair), size=_COMPARED_SIZE)
        steps.append(_if_better(*pair, shift.warp.affine, np.eye(3)))
        left.append(_difference(*pair, steps[-1]))
    # A brain that widens looks like a zoom, so one is believed only where it comes suddenly.
    usual = ndimage.median_filter(left, _NEIGHBOURS, mode="mirror")
    for index in (1 + np.flatnonzero(left > _OUTLIER * usual)).tolist():
        pair = _frame(read(index)), _frame(read(index - 1))
        for start in steps[index], None:
            fit = register_slices(*pair, model="similarity", start=start, mirrored=False)
            steps[index] = _if_better(*pair, fit.warp.affine, steps[index])
    for index in range(1, count):
        steps[index] = steps[index - 1] @ steps[index]
    return np.array(steps)


def stack(
    read: ReadPhotograph, moves: np.ndarray, positions_um: Sequence[float]
) -> tuple[Volume, np.ndarray]:
    """The grey volume and its mask. Where a photograph is missing, the nearest stands in."""
    plane = _around_tissue(read, moves)
    positions = np.array(positions_um)
    step = max(float(np.median(np.diff(positions))), float(np.ptp(positions)) / _MOST_PLANES)
    depths = np.arange(positions[0], positions[-1] + step / 2, step)
    grid = Grid((len(depths), *plane.shape), (step, *plane.pixel_um), (depths[0], *plane.origin_um))  # type: ignore[arg-type]
    grey, mask = np.zeros(grid.shape, np.uint8), np.zeros(grid.shape, bool)
    for z, depth in enumerate(depths):
        index = int(np.abs(positions - depth).argmin())
        photograph, back = read(index), Warp(np.linalg.inv(moves[index]))
        sigma = 0.4 * plane.pixel_um[0] / photograph.pixel_um[0]
        grey[z] = pull(blur(photograph.image, sigma), photograph, plane, back).round()
        mask[z] = pull(photograph.mask, photograph, plane, back) > 0.5
    return Volume(grey, grid), mask


def _around_tissue(read: ReadPhotograph, moves: np.ndarray) -> Plane:
    corners, finest = [], np.inf
    for index, move in enumerate(moves):
        photograph = read(index)
        finest = min(finest, *photograph.pixel_um)
        if (tissue := transformed(move, photograph.tissue_um)).size:
            corners += [tissue.min(axis=1), tissue.max(axis=1)]
    if not corners:
        raise InputError(
            "No brain was found in the blockface photographs. Give `tissue_points` and "
            "`background_points`."
        )
    length = float(np.ptp(corners, axis=0).max())
    return Plane.around(np.transpose(corners), max(finest, length / _STACKED_SIZE), 0.1 * length)


def _frame(photograph: Picture) -> Picture:
    """All that is in view counts: the block's edges and its holder do not change with depth."""
    return replace(photograph, mask=np.ones_like(photograph.mask))


def _shift(later: Picture, earlier: Picture) -> np.ndarray:
    ours = pull(later.image, later, earlier, Warp(np.eye(3)), float(later.image.mean()))
    window = cv2.createHanningWindow(ours.shape[::-1], cv2.CV_32F)
    (x, y), _ = cv2.phaseCorrelate(ours, earlier.image.copy(), window)
    return np.array([[1, 0, y * earlier.pixel_um[0]], [0, 1, x * earlier.pixel_um[1]], [0, 0, 1]])


def _if_better(later: Picture, earlier: Picture, move: np.ndarray, other: np.ndarray) -> np.ndarray:
    new, old = (_difference(later, earlier, matrix) for matrix in (move, other))
    return move if new < _CLEARLY_LESS * old else other


def _difference(later: Picture, earlier: Picture, move: np.ndarray) -> float:
    """One less the correlation of their edges, blurred so that interpolation gains nothing."""
    sigma = max(1.5, max(later.mask.shape) / 300)
    ours, theirs = (blur(p.image, sigma) - blur(p.image, 3 * sigma) for p in (later, earlier))
    theirs = pull(theirs, earlier, later, Warp(move))
    return 1 - float((ours * theirs).sum() / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-6))
