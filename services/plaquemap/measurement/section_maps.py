"""Spreading each section's tissue and deposit over its slab of the target space."""

import math

import numpy as np

from plaquemap.core.geometry import Grid
from plaquemap.core.placement import Placement
from plaquemap.core.resampling import resample
from plaquemap.measurement.atlas_maps import add_boxes
from plaquemap.measurement.burden import slabs
from plaquemap.measurement.profiles import UM2_PER_MM2, Areas

_PIECE_VOXELS = 0.7
"""A piece of a slab, turned any way, then spans at most one voxel along each axis."""
_PIECES_AT_ONCE = 2**17


class SectionMaps:
    """The share of each voxel that is deposit, and that is tissue which a section stands for."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._load, self._coverage = np.zeros((2, *grid.shape), np.float32)

    def add(self, areas: Areas, placement: Placement, reach_um: tuple[float, float]) -> None:
        linear = placement.mapping.affine[:3, :3] / np.array(self._grid.voxel_um)[:, None]
        depth_um, *sides_um = _PIECE_VOXELS / np.linalg.norm(linear, axis=0)
        pieces = areas.grid.resampled((1.0, float(sides_um[0]), float(sides_um[1])))
        per_mm2 = UM2_PER_MM2 / math.prod(areas.grid.voxel_um[1:])
        tissue, deposit = (
            resample((values[None] * per_mm2).astype(np.float32), areas.grid, pieces).ravel()
            for values in (areas.tissue_mm2, areas.normalised_mm2)
        )
        layers = math.ceil(sum(reach_um) / depth_um)
        step_um = sum(reach_um) / layers
        depths_um = (np.arange(layers) + 0.5) * step_um - reach_um[0]
        size = np.array([step_um, *sides_um])
        imaged = np.flatnonzero(tissue)
        for part in slabs(len(imaged), _PIECES_AT_ONCE):
            cells = imaged[part]
            points = pieces.to_um(np.stack(np.unravel_index(cells, pieces.shape), axis=1))[:, 1:]
            voxels = placement.volume_scale(points) * size.prod() / self._grid.voxel_um3
            widths = np.tile(np.linalg.norm(linear * size, axis=1).clip(1e-6, 1), (len(cells), 1))
            marked = deposit[cells] > 0
            for depth in depths_um:
                centres = self._grid.to_index(placement(points, depth))
                add_boxes(self._coverage, centres, widths, tissue[cells] * voxels)
                add_boxes(
                    self._load, centres[marked], widths[marked], (deposit[cells] * voxels)[marked]
                )

    def finished(self) -> tuple[np.ndarray, np.ndarray]:
        """Load and coverage. Where slabs overlap, their mean counts once."""
        for load, coverage in zip(self._load, self._coverage, strict=True):
            overlap = np.maximum(coverage, 1)
            coverage /= overlap
            np.minimum(load / overlap, coverage, out=load)
        return self._load, self._coverage
