"""Carrying a volume through a mapping, one plane at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import ndimage

from plaquemap.core.alignment import Mapping
from plaquemap.core.geometry import Grid, Volume


def plane_mapper(mapping: Mapping, start: Grid, end: Grid) -> Callable[[int], np.ndarray]:
    """A function from a plane of `start` to the (3, y, x) indices into `end` that it maps to.

    Interpolating the displacement one axis at a time is many times faster than point by point.
    """
    z_taps, y_taps, x_taps = (_taps(start, mapping.grid, axis) for axis in range(3))
    end_um = np.array(end.voxel_um)
    linear = mapping.affine[:3, :3] * start.voxel_um / end_um[:, None]
    corner = end.to_index(mapping.affine[:3, :3] @ start.origin_um + mapping.affine[:3, 3])
    field = (mapping.displacement_um / end_um[:, None, None, None]).astype(np.float32)
    per_row, per_column = (
        np.outer(linear[:, axis], np.arange(start.shape[axis])).astype(np.float32)
        for axis in (1, 2)
    )

    def indices(z: int) -> np.ndarray:
        below, above, share = (taps[z] for taps in z_taps)
        plane = field[:, below] * (1 - share) + field[:, above] * share
        below, above, share = x_taps
        plane = plane[..., below] * (1 - share) + plane[..., above] * share
        plane += (per_column + (corner + z * linear[:, 0])[:, None])[:, None]
        below, above, share = y_taps
        plane = plane[:, below] * (1 - share[:, None]) + plane[:, above] * share[:, None]
        return plane + per_row[..., None]

    return indices


def _taps(points: Grid, field: Grid, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    last = field.shape[axis] - 1
    at = field.to_index(points.to_um(np.arange(points.shape[axis])[:, None]))[:, axis].clip(0, last)
    below = at.astype(np.intp)
    return below, np.minimum(below + 1, last), (at - below).astype(np.float32)


def pull_labels(
    arrays: list[np.ndarray], grid: Grid, onto: Grid, back: Mapping, threads: int = 1
) -> list[np.ndarray]:
    """Arrays on `grid`, as seen from `onto` through `back`: the nearest voxel, or 0 outside."""
    results = [np.zeros(onto.shape, array.dtype) for array in arrays]
    indices = plane_mapper(back, onto, grid)
    limits = np.reshape(grid.shape, (3, 1, 1))

    def pull(z: int) -> None:
        nearest = np.floor(indices(z) + 0.5).astype(np.int32)
        inside = ((nearest >= 0) & (nearest < limits)).all(axis=0)
        where = tuple(axis[inside] for axis in nearest)
        for array, result in zip(arrays, results, strict=True):
            result[z][inside] = array[where]

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(pull, range(onto.shape[0])))
    return results


def pull_smooth_labels(labels: Volume, onto: Grid, back: Mapping) -> np.ndarray:
    """Like `pull_labels`, but where labels meet, the one with the most linear weight wins.

    Borders then run between voxels and not in steps. The background has no vote, since it would
    outvote every small object: the nearest voxel alone decides what is labelled.
    """
    [result] = pull_labels([labels.data], labels.grid, onto, back)
    indices = plane_mapper(back, onto, labels.grid)
    corners = np.indices((2, 2, 2)).reshape(3, 8, 1)
    last = np.reshape(labels.grid.shape, (3, 1, 1)) - 1
    for z in np.flatnonzero(result.any(axis=(1, 2))).tolist():
        labelled = result[z] > 0
        at = indices(z)[:, labelled][:, None]
        cells = np.floor(at).astype(np.int32) + corners
        around = labels.data[tuple(cells.clip(0, last))]
        chosen = result[z][labelled]
        mixed = np.flatnonzero(((around != chosen) & (around > 0)).any(axis=0))
        around = around[:, mixed]
        weights = (1 - np.abs(at[..., mixed] - cells[..., mixed])).prod(axis=0) * (around > 0)
        votes = ((around == around[:, None]) * weights).sum(axis=1)
        chosen[mixed] = around[votes.argmax(axis=0), np.arange(len(mixed))]
        result[z][labelled] = chosen
    return result


def pull_image(image: Volume, onto: Grid, back: Mapping) -> np.ndarray:
    """An image as seen from `onto` through `back`: interpolated linearly, and 0 outside."""
    result = np.empty(onto.shape, np.float32)
    indices = plane_mapper(back, onto, image.grid)
    limits = np.reshape(image.grid.shape, (3, 1, 1)) - 0.5
    for z, plane in enumerate(result):
        at = indices(z)
        ndimage.map_coordinates(image.data, at, plane, order=1, mode="nearest")
        plane *= ((at >= -0.5) & (at < limits)).all(axis=0)
    return result
