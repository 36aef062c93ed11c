"""Recutting an image from the order in which it lies on disk into shards, in bounded memory."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from plaquemap.core.geometry import Box, Grid, Shape, round_up, triple
from plaquemap.core.sample import Channel
from plaquemap.core.source import ImageSource

_SLAB_BYTES = 2**28
_DECODED_VOXELS = 2**26
_SMALLEST_READING_VOXELS = 2**25


def reading_shape(
    source: Channel | ImageSource, source_grid: Grid, target_grid: Grid, shard: Shape
) -> Shape:
    """A whole number of shards that can be read without decoding much that lies outside them."""
    scales = np.divide(source_grid.voxel_um, target_grid.voxel_um)
    unit = np.multiply(source.read_unit, scales)
    aligned = (scales == 1) & ((unit % shard == 0) | (shard % unit == 0))
    for units in (4, 2, 1):
        wanted = np.minimum(np.ceil(unit * np.where(aligned, 1, units)), target_grid.shape)
        shape = round_up(wanted.astype(int).tolist(), shard)
        layer = math.prod(shape) // shape[source.slow_axis]
        if layer * unit[source.slow_axis] <= _DECODED_VOXELS:
            break
    # Each box opens its planes anew, which a small one does not repay.
    across = 1 if source.slow_axis == 0 else 0
    boxes = max(1, _SMALLEST_READING_VOXELS // math.prod(shape))
    return triple(side * boxes if axis == across else side for axis, side in enumerate(shape))


def cut_shards(
    planes: Iterator[np.ndarray],
    axis: int,
    box: Box,
    shard: Shape,
    dtype: np.dtype,
    temporary_file: Callable[[], IO[bytes]],
) -> Iterator[tuple[Box, np.ndarray]]:
    """The shards of `box`, from its planes along `axis`."""
    planes = (to_dtype(plane, dtype) for plane in planes)
    for slab in box.split(_along(axis, shard, box.shape)):
        own = itertools.islice(planes, slab.shape[axis])
        if math.prod(slab.shape) * dtype.itemsize <= _SLAB_BYTES:
            bands = iter([(slab, _stack(own, slab, axis, dtype))])
        else:
            bands = _bands_through_disk(own, slab, axis, shard, dtype, temporary_file())
        for band, voxels in bands:
            for piece in band.split(shard):
                yield piece, voxels[piece.relative_to(band).slices].copy()
            del voxels


def to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if values.dtype.kind == "f" and dtype.kind != "f":
        limits = np.iinfo(dtype)
        values = np.rint(values)
        values.clip(limits.min, limits.max, out=values)
    return values.astype(dtype, copy=False)


def _along(axis: int, part: Shape, whole: Shape) -> Shape:
    return triple(part[a] if a == axis else whole[a] for a in range(3))


def _stack(planes: Iterator[np.ndarray], box: Box, axis: int, dtype: np.dtype) -> np.ndarray:
    shape = list(box.shape)
    stacked = np.empty([shape.pop(axis), *shape], dtype)
    for index, plane in enumerate(planes):
        stacked[index] = plane
    return np.moveaxis(stacked, 0, axis)


def _bands_through_disk(
    planes: Iterator[np.ndarray],
    slab: Box,
    axis: int,
    shard: Shape,
    dtype: np.dtype,
    file: IO[bytes],
) -> Iterator[tuple[Box, np.ndarray]]:
    """For planes that can only be decoded whole, and are too large to hold together."""
    row_axis, column_axis = (a for a in range(3) if a != axis)
    row_bytes = slab.shape[column_axis] * dtype.itemsize

    def rows(plane: int, band: Box) -> np.ndarray:
        file.seek((plane * slab.shape[row_axis] + band.start[row_axis]) * row_bytes)
        content = file.read(band.shape[row_axis] * row_bytes)
        return np.frombuffer(content, dtype).reshape(band.shape[row_axis], -1)

    with file:
        for plane in planes:
            file.write(np.ascontiguousarray(plane).data)
        for band in slab.split(_along(row_axis, shard, slab.shape)):
            parts = (rows(plane, band.relative_to(slab)) for plane in range(slab.shape[axis]))
            yield band, _stack(parts, band, axis, dtype)
