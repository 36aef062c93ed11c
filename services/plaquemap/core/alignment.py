"""The result of a registration, as arrays that need no registration library."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from plaquemap.core.geometry import Grid, Volume


@dataclass(frozen=True)
class Mapping:
    """Sends a point p to `affine @ p + displacement(p)`, in µm on both sides."""

    affine: np.ndarray
    """(4, 4), with any change of orientation."""
    displacement_um: np.ndarray
    """(3, z, y, x) on `grid`, interpolated linearly and held constant beyond it."""
    grid: Grid

    def __call__(self, points_um: np.ndarray) -> np.ndarray:
        """Map (n, 3) points."""
        indices = self.grid.to_index(points_um).T
        moved = points_um @ self.affine[:3, :3].T + self.affine[:3, 3]
        for axis, field in enumerate(self.displacement_um):
            moved[:, axis] += ndimage.map_coordinates(field, indices, order=1, mode="nearest")
        return moved


@dataclass(frozen=True)
class Alignment:
    """Each side's points are in µm along that side's own array axes."""

    to_target: Mapping
    to_sample: Mapping


@dataclass(frozen=True)
class CarriedAtlas:
    """An atlas carried onto a sample's overview."""

    alignment: Alignment
    annotation: Volume
    """uint32 structure ids, 0 outside the atlas and in a hemisphere that was not imaged."""
    hemispheres: np.ndarray
    """uint8 on the annotation's grid: `LEFT`, `RIGHT`, or 0 where the annotation is 0."""
