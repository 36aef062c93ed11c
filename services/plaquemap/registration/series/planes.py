"""The planes of an atlas, at the depths and the angle at which a brain was cut."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from plaquemap.core.atlas import ATLAS_ORIENTATION, Atlas
from plaquemap.core.geometry import Volume, triple
from plaquemap.core.orientation import reorient, reorient_volume
from plaquemap.core.resampling import resample
from plaquemap.registration.greedy.kernels import interpolate
from plaquemap.registration.slices import Picture
from plaquemap.registration.slices.picture import Plane

_VOXELS_ALONG = 160
_FEWEST_PIXELS = 12


@dataclass(frozen=True)
class Cutting:
    """Where the blade passed through an atlas that is turned to lie like the series."""

    middle_um: float
    """The position of the series' middle."""
    depth_um: tuple[float, ...]
    """The atlas's z there, and its further coefficients as a polynomial in the distance."""
    tilt: tuple[float, float] = (0.0, 0.0)
    """By how much z rises with y and with x."""

    def z_um(self, position_um: float | np.ndarray) -> np.ndarray:
        return np.polyval(self.depth_um[::-1], np.asarray(position_um - self.middle_um))


class AtlasPlanes:
    """A plane's own y and x are the turned atlas's, whatever its tilt."""

    def __init__(self, atlas: Atlas, orientation: str, side: int | None = None) -> None:
        """`side` keeps one hemisphere."""
        template = Volume(atlas.template, atlas.grid, ATLAS_ORIENTATION)
        turned, into = reorient_volume(template, orientation)
        brain = atlas.annotation > 0
        if side:
            brain &= atlas.hemispheres == side
        voxel_um = max(max(turned.grid.extent_um) / _VOXELS_ALONG, min(turned.grid.voxel_um))
        self.grid = turned.grid.resampled(triple([voxel_um] * 3))
        image, share = (
            resample(array, turned.grid, self.grid).astype(np.float32)
            for array in (turned.data, reorient(brain, ATLAS_ORIENTATION, orientation))
        )
        self._channels = np.pad([image, share], ((0, 0), (1, 1), (1, 1), (1, 1)))
        self._back = np.linalg.inv(into)
        self._centre_um = self.grid.to_um(ndimage.center_of_mass(share))[1:]
        self.size_um = float(np.cbrt(share.sum() * self.grid.voxel_um3))
        extent = np.array(self.grid.extent_um[1:])
        self.width_um = float(extent.max())
        # The outline of a coarse atlas is smoother on pixels finer than its own.
        pixel_um = min(voxel_um, self.width_um / 96)
        self.plane = Plane.around(np.c_[[0, 0], extent], pixel_um, 0.05 * self.width_um)

    def picture(self, cutting: Cutting, position_um: float) -> Picture | None:
        """None if the plane misses the brain."""
        image, share = self.seen_at(cutting, position_um, self.plane.points_um)
        mask = share >= 0.5
        if mask.sum() < _FEWEST_PIXELS:
            return None
        return Picture(image, mask, self.plane.pixel_um, self.plane.origin_um)

    def seen_at(self, cutting: Cutting, position_um: float, points_um: np.ndarray) -> np.ndarray:
        """The template and the share of brain at (2, y, x) points of a plane."""
        turned = self._in_turned(cutting, position_um, points_um.reshape(2, -1).T)
        at = self.grid.to_index(turned).T.reshape(3, 1, *points_um.shape[1:]) + 1
        return interpolate(self._channels, np.ascontiguousarray(at, np.float32))[:, 0]

    def to_atlas(
        self, cutting: Cutting, position_um: float | np.ndarray, points_um: np.ndarray
    ) -> np.ndarray:
        """From (n, 2) points of planes to the atlas as it is stored."""
        turned = self._in_turned(cutting, position_um, points_um)
        return turned @ self._back[:3, :3].T + self._back[:3, 3]

    def _in_turned(
        self, cutting: Cutting, position_um: float | np.ndarray, points_um: np.ndarray
    ) -> np.ndarray:
        z_um = cutting.z_um(position_um) + (points_um - self._centre_um) @ cutting.tilt
        return np.c_[z_um, points_um]
