"""Deposit and imaged tissue as shares of each atlas voxel.

Tissue fills space, so each atlas voxel looks it up. Deposits are sparse and a look-up would miss
some and double others, so each is sent to the atlas voxels that it overlaps.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import ndimage

from plaquemap.core.alignment import CarriedAtlas, Mapping
from plaquemap.core.atlas import LEFT, RIGHT, Atlas
from plaquemap.core.geometry import Grid, Volume, triple
from plaquemap.core.warping import plane_mapper
from plaquemap.measurement.burden import slabs

_CELLS_AT_ONCE = 2**14
# A registration bends over far more voxels than this.
_STRETCH_STEP = 4


def map_coverage(tissue: Volume, target: Grid, to_sample: Mapping) -> np.ndarray:
    """The share of each target voxel that is imaged tissue, as float32."""
    widths = np.linalg.norm(_in_voxels(to_sample, target, tissue.grid), axis=1)
    averaged = _moving_average(tissue, widths)
    coverage = np.zeros(target.shape, np.float32)
    indices = plane_mapper(to_sample, target, averaged.grid)
    for z, plane in enumerate(coverage):
        ndimage.map_coordinates(averaged.data, indices(z), output=plane, order=1)
        np.minimum(plane, 1, out=plane)
    return coverage


def clear_unmeasured_side(shares: np.ndarray, atlas: Atlas, carried: CarriedAtlas) -> None:
    """Empty a hemisphere that was not carried to the sample, as the region table has it."""
    for side in (LEFT, RIGHT):
        if not any((plane == side).any() for plane in carried.hemispheres):
            for plane, sides in zip(shares, atlas.hemispheres, strict=True):
                plane[sides == side] = 0


def map_load(
    footprints: pd.DataFrame, overview: Grid, target: Grid, to_target: Mapping
) -> np.ndarray:
    """The share of each target voxel that is deposit, as float32.

    A share does not change when tissue shrinks, so each deposit grows with the tissue around it.
    """
    cells = footprints["cell"].to_numpy(np.intp)
    shares = footprints["volume_um3"].to_numpy(float) / overview.voxel_um3
    # Overview voxels are cut into pieces that are no wider than a target voxel.
    lengths = np.linalg.norm(_in_voxels(to_target, overview, target), axis=0)
    cuts = np.ceil(lengths - 1e-3).clip(min=1).astype(int)
    offsets = (np.indices(tuple(cuts)).reshape(3, -1).T + 0.5) / cuts - 0.5
    load = np.zeros(target.shape, np.float32)
    for slab in slabs(len(cells), _CELLS_AT_ONCE):
        indices = np.stack(np.unravel_index(cells[slab], overview.shape), axis=1)
        centres, jacobians = _linearised(to_target, indices, overview, target)
        amounts = shares[slab] * np.abs(np.linalg.det(jacobians)) / len(offsets)
        widths = np.linalg.norm(jacobians / cuts, axis=2).clip(1e-6, 1)
        for offset in offsets:
            add_boxes(load, centres + jacobians @ offset, widths, amounts)
    return np.minimum(load, 1, out=load)


def stretch_by_plane(mapping: Mapping, grid: Grid) -> Iterator[np.ndarray]:
    """For each plane of `grid`, the factor by which `mapping` enlarges each voxel."""
    coarse = grid.coarsened(_STRETCH_STEP)
    indices = np.indices((1, *coarse.shape[1:])).reshape(3, -1).T
    within = np.ix_(*(np.arange(length) // _STRETCH_STEP for length in grid.shape[1:]))
    for z in range(coarse.shape[0]):
        _, jacobians = _linearised(mapping, indices + np.array([z, 0, 0]), coarse, coarse)
        plane = np.abs(np.linalg.det(jacobians)).reshape(coarse.shape[1:])[within]
        yield from [plane] * min(_STRETCH_STEP, grid.shape[0] - z * _STRETCH_STEP)


def _in_voxels(mapping: Mapping, source: Grid, target: Grid) -> np.ndarray:
    """The linear part of the affine, from source voxels to target voxels."""
    return mapping.affine[:3, :3] * source.voxel_um / np.array(target.voxel_um)[:, None]


def _linearised(
    mapping: Mapping, indices: np.ndarray, source: Grid, target: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Where source voxels land, (n, 3), and the Jacobian there, (n, 3, 3), in target voxels."""
    low, high = (
        np.stack([target.to_index(mapping(source.to_um(indices + step))) for step in steps], axis=2)
        for steps in (-np.eye(3) / 2, np.eye(3) / 2)
    )
    return (low + high).mean(axis=2) / 2, high - low


def add_boxes(
    volume: np.ndarray, centres: np.ndarray, widths: np.ndarray, amounts: np.ndarray
) -> None:
    """Share the amounts of boxes, each at most a voxel wide, among the voxels they overlap."""
    starts = centres - widths / 2 + 0.5
    first = np.floor(starts)
    in_first = np.minimum((first + 1 - starts) / widths, 1)
    axes = []
    for axis, length in enumerate(volume.shape):
        index = first[:, axis].astype(np.intp) + np.array([[0], [1]])
        weight = np.stack([in_first[:, axis], 1 - in_first[:, axis]])
        weight[(index < 0) | (index >= length)] = 0
        stride = math.prod(volume.shape[axis + 1 :])
        axes.append(zip(index.clip(0, length - 1) * stride, weight, strict=True))
    for (z, in_z), (y, in_y), (x, in_x) in itertools.product(*axes):
        np.add.at(volume.reshape(-1), z + y + x, (amounts * in_z * in_y * in_x).astype(np.float32))


def _moving_average(shares: Volume, widths: np.ndarray) -> Volume:
    """Average over boxes of fractional `widths` in voxels, with zero beyond the field of view."""
    kernels = [_box_kernel(width) for width in widths]
    taps = np.array([len(kernel) for kernel in kernels])
    margins = taps // 2 + 1
    data = np.pad(shares.data.astype(np.float32, copy=False), margins.repeat(2).reshape(3, 2))
    for axis in np.flatnonzero(taps > 1):
        ndimage.correlate1d(data, kernels[axis], axis, output=data, mode="constant")
    # An even kernel is centred half a voxel before the voxel that it writes.
    origin_um = triple(shares.grid.to_um(-margins - (taps % 2 == 0) / 2).tolist())
    return Volume(data, Grid(triple(data.shape), shares.grid.voxel_um, origin_um))


def _box_kernel(width: float) -> np.ndarray:
    """The parity follows the width, so that a whole number of voxels is averaged without blur."""
    taps = max(1, round(width)) + 2
    overlaps = np.minimum((width + 1) / 2 - np.abs(np.arange(taps) - (taps - 1) / 2), 1)
    overlaps = overlaps[overlaps > 1e-3]
    return overlaps / overlaps.sum()
