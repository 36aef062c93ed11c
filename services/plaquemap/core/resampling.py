"""Reading an image at another voxel size, one plane at a time."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from plaquemap.core.geometry import Box, Grid, triple
from plaquemap.core.source import ImageSource

_VOXELS_PER_READ = 2**23


def axis_weights(source: Grid, target: Grid, axis: int) -> sparse.csr_array:
    """A (target, source) matrix that averages by area, or interpolates when enlarging."""
    step = source.voxel_um[axis]
    positions = target.origin_um[axis] + np.arange(target.shape[axis]) * target.voxel_um[axis]
    centres = (positions - source.origin_um[axis]) / step
    half = max(1.0, target.voxel_um[axis] / step) / 2
    taps = np.floor(centres - half + 0.5)[:, None] + np.arange(math.ceil(2 * half) + 1)
    offsets = taps - centres[:, None]
    overlap = np.minimum(offsets + 0.5, half) - np.maximum(offsets - 0.5, -half)
    overlap[overlap < 1e-6] = 0
    overlap /= overlap.sum(axis=1, keepdims=True)
    rows, columns = np.nonzero(overlap)
    sources = np.clip(taps[rows, columns], 0, source.shape[axis] - 1).astype(np.int64)
    return sparse.csr_array(
        (overlap[rows, columns].astype(np.float32), (rows, sources)),
        shape=(target.shape[axis], source.shape[axis]),
    )


def resample(image: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """For an image that is small enough to copy in memory."""
    for axis in (2, 1, 0):
        planes = np.moveaxis(image, axis, 0)
        moved = axis_weights(source, target, axis) @ planes.reshape(len(planes), -1)
        image = np.moveaxis(moved.reshape(-1, *planes.shape[1:]), 0, axis)
    return image


def read_resampled(
    source: ImageSource, source_grid: Grid, target_grid: Grid, box: Box | None = None
) -> np.ndarray:
    """The float32 voxels of `box` on the target grid, or of the whole grid."""
    box = box or Box.of(target_grid.shape)
    image = np.empty(box.shape, np.float32)
    planes = np.moveaxis(image, source.slow_axis, 0)
    for index, plane in enumerate(stream_resampled(source, source_grid, target_grid, box)):
        planes[index] = plane
    return image


def stream_resampled(
    source: ImageSource, source_grid: Grid, target_grid: Grid, box: Box
) -> Iterator[np.ndarray]:
    """The planes of `box` along the source's slow axis. Each source voxel is read once."""
    if source_grid == target_grid:
        for slab in _slabs(source, box):
            yield from np.moveaxis(source.read(slab), source.slow_axis, 0)
        return
    weights = [axis_weights(source_grid, target_grid, a)[box.slices[a]] for a in range(3)]
    span = Box(
        triple(int(w.indices.min()) for w in weights),
        triple(int(w.indices.max()) + 1 for w in weights),
    )
    weights = [w[:, part] for w, part in zip(weights, span.slices, strict=True)]
    across = weights.pop(source.slow_axis)
    planes = (
        plane for slab in _slabs(source, span) for plane in _resample_slab(source, slab, *weights)
    )
    held: dict[int, np.ndarray] = {}
    taken = 0
    for start, stop in zip(across.indptr[:-1], across.indptr[1:], strict=True):
        needed = across.indices[start:stop]
        held = {index: plane for index, plane in held.items() if index >= needed.min()}
        while taken <= needed.max():
            held[taken] = next(planes)
            taken += 1
        total = held[needed[0]] * across.data[start]
        for index, weight in zip(needed[1:], across.data[start + 1 : stop], strict=True):
            total += held[index] * weight
        yield total


def _slabs(source: ImageSource, box: Box) -> Iterator[Box]:
    return _pieces(source, box, source.slow_axis)


def _pieces(source: ImageSource, box: Box, axis: int) -> Iterator[Box]:
    """Cut along one axis only where the file is cut, so that nothing is decoded twice."""
    unit = source.read_unit[axis]
    layer = math.prod(box.shape) // box.shape[axis]
    step = unit * max(1, _VOXELS_PER_READ // (unit * layer))
    for first in range(box.start[axis] // step * step, box.stop[axis], step):
        start, stop = list(box.start), list(box.stop)
        start[axis], stop[axis] = first, first + step
        yield Box(triple(start), triple(stop)).clipped(box)


def _resample_slab(
    source: ImageSource, slab: Box, rows: sparse.csr_array, columns: sparse.csr_array
) -> np.ndarray:
    """Resample within the planes of a slab. The slow axis comes first in the result."""
    row_axis = 1 if source.slow_axis == 0 else 0
    result = np.zeros((slab.shape[source.slow_axis], rows.shape[0], columns.shape[0]), np.float32)
    for piece in _pieces(source, slab, row_axis):
        share = rows[:, piece.relative_to(slab).slices[row_axis]]
        reached = np.flatnonzero(np.diff(share.indptr))
        band = slice(reached[0], reached[-1] + 1)
        share = share[band]
        planes = np.moveaxis(source.read(piece), source.slow_axis, 0)
        for plane, resampled in zip(planes, result, strict=True):
            resampled[band] += (columns @ (share @ plane.astype(np.float32)).T).T
    return result


def coarsen(image: np.ndarray, factor: int) -> np.ndarray:
    """The float32 mean of each cube of `factor` voxels. Cubes at the far faces may be smaller."""
    for axis, length in enumerate(image.shape):
        parts = np.moveaxis(image, axis, 0)
        total = parts[::factor].astype(np.float32)
        for offset in range(1, min(factor, length)):
            part = parts[offset::factor]
            total[: len(part)] += part
        if length % factor:
            total[-1] *= factor / (length % factor)
        image = np.moveaxis(total, 0, axis)
    image /= factor**3
    return image


def enlarge(coarse: np.ndarray, factor: int, box: Box) -> np.ndarray:
    """For each voxel of `box`, the value of the coarse voxel that holds it."""
    for axis, (start, stop) in enumerate(zip(box.start, box.stop, strict=True)):
        coarse = coarse.take(np.arange(start, stop) // factor, axis=axis)
    return coarse
