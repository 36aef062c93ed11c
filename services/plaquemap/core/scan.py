"""An MRI, a PET scan or a label volume, in the world of its scanner."""

from dataclasses import dataclass

import numpy as np
from nibabel.orientations import aff2axcodes
from scipy import ndimage

from plaquemap.core.geometry import Grid, Volume, triple
from plaquemap.core.orientation import from_nifti_codes

SIGMA_PER_FWHM = 0.4247


@dataclass(frozen=True)
class Scan:
    data: np.ndarray
    affine_mm: np.ndarray
    """(4, 4), from indices to RAS."""

    @property
    def volume(self) -> Volume:
        """Along its own array axes, as everything else is measured."""
        voxel_um = 1000 * np.linalg.norm(self.affine_mm[:3, :3], axis=0)
        grid = Grid(triple(self.data.shape), triple(voxel_um.tolist()))
        return Volume(self.data, grid, from_nifti_codes(aff2axcodes(self.affine_mm)))

    def affine_of(self, grid: Grid) -> np.ndarray:
        """`affine_mm` for another grid in the space of `volume`."""
        own = np.array(self.volume.grid.voxel_um)[:, None]
        to_own = np.c_[np.diag(grid.voxel_um), grid.origin_um] / own
        return self.affine_mm @ np.vstack([to_own, [0, 0, 0, 1]])

    def on_grid_of(self, other: Scan, order: int = 0, outside: float = 0) -> np.ndarray:
        to_own = np.linalg.inv(self.affine_mm) @ other.affine_mm
        mode = "constant" if order else "grid-constant"
        return ndimage.affine_transform(
            self.data, to_own, output_shape=other.data.shape, order=order, mode=mode, cval=outside
        )
