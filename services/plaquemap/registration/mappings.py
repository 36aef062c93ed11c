"""Making, inverting and reorienting mappings."""

import itertools

import numpy as np

from plaquemap.core.alignment import Alignment, Mapping
from plaquemap.core.geometry import Grid, triple

_INVERSION_STEPS = 40


def affine_mapping(affine: np.ndarray) -> Mapping:
    return Mapping(affine, np.zeros((3, 1, 1, 1), np.float32), Grid((1, 1, 1), (1.0, 1.0, 1.0)))


def invert(mapping: Mapping, cover: Grid) -> Mapping:
    """The way back, for all of `cover` and for all that `mapping`'s own grid lands on."""
    reached = np.vstack([_corners(cover), mapping(_corners(mapping.grid))])
    step = np.cbrt(abs(np.linalg.det(mapping.affine)) * mapping.grid.voxel_um3)
    step = max(step, np.cbrt(np.ptp(reached, axis=0).prod() / 2**19))
    shape = np.ceil(np.ptp(reached, axis=0) / step).astype(int) + 1
    grid = Grid(triple(shape.tolist()), (float(step),) * 3, triple(reached.min(axis=0).tolist()))
    goals = grid.to_um(np.indices(grid.shape).reshape(3, -1).T)
    back = np.linalg.inv(mapping.affine)
    first = goals @ back[:3, :3].T + back[:3, 3]
    points, unsettled = first.copy(), np.arange(len(goals))
    for count in range(_INVERSION_STEPS):
        miss = goals[unsettled] - mapping(points[unsettled])
        # Full steps would swing to and fro where tissue is stretched twofold.
        points[unsettled] += miss @ back[:3, :3].T * (1 if count < 3 else 0.6)
        unsettled = unsettled[np.abs(miss).max(axis=1, initial=0) > step / 100]
    return Mapping(back, (points - first).T.reshape(3, *grid.shape).astype(np.float32), grid)


def turn_back(alignment: Alignment, into_sample: np.ndarray, into_target: np.ndarray) -> Alignment:
    """An alignment of two images that were turned by (4, 4) matrices, for them as they were."""
    return Alignment(
        to_target=_between(into_sample, alignment.to_target, np.linalg.inv(into_target)),
        to_sample=_between(into_target, alignment.to_sample, np.linalg.inv(into_sample)),
    )


def _between(before: np.ndarray, mapping: Mapping, after: np.ndarray) -> Mapping:
    source_axes = np.abs(before[:3, :3]).argmax(axis=0)
    flipped = np.flatnonzero(before[:3, :3].sum(axis=0) < 0)
    field = np.flip(mapping.displacement_um.transpose(0, *(source_axes + 1)), tuple(flipped + 1))
    corners = (_corners(mapping.grid) - before[:3, 3]) @ before[:3, :3]
    voxel_um = triple(mapping.grid.voxel_um[axis] for axis in source_axes)
    grid = Grid(triple(field.shape[1:]), voxel_um, triple(corners.min(axis=0).tolist()))
    field = np.tensordot(after[:3, :3].astype(np.float32), field, 1)
    return Mapping(after @ mapping.affine @ before, field, grid)


def volume_changes(mapping: Mapping, points_um: np.ndarray) -> np.ndarray:
    """The Jacobian determinant at each point, over the affine's. At 0 the mapping folds."""
    steps = np.diag(mapping.grid.voxel_um) / 2
    columns = [(mapping(points_um + s) - mapping(points_um - s)) / (2 * s.sum()) for s in steps]
    return np.linalg.det(np.stack(columns, axis=2)) / np.linalg.det(mapping.affine)


def _corners(grid: Grid) -> np.ndarray:
    return grid.to_um(np.array(list(itertools.product(*((0, n - 1) for n in grid.shape)))))
