"""Depth below the tissue's surface, which shows how far a stain has penetrated."""

import cc3d
import edt
import numpy as np
import pandas as pd

from plaquemap.core.findings import Findings
from plaquemap.core.geometry import Volume
from plaquemap.core.quantities import DEPTH_STEP_UM
from plaquemap.measurement.burden import Cells, Zoning, burden_columns, centroid_cells


def depth_below_surface(tissue: Volume) -> np.ndarray | None:
    """µm from each voxel's centre to the nearest surface in view, or None if none is in view.

    A face where the field of view cuts the tissue is no surface, and neither is an enclosed hole.
    """
    inside = _inside(tissue.data)
    if inside.all():
        return None
    depth_um = edt.edt(inside, anisotropy=tissue.grid.voxel_um, black_border=False)
    # The transform measures to the centre of the first voxel outside, half a voxel too far.
    depth_um -= min(tissue.grid.voxel_um) / 2
    return np.maximum(depth_um, 0, out=depth_um)


def _inside(shares: np.ndarray) -> np.ndarray:
    inside = np.ascontiguousarray(shares >= 0.5)
    for axis in range(3):
        # The last voxels can reach past the field of view, so a low share there means little.
        inside.swapaxes(0, axis)[-1] = shares.swapaxes(0, axis)[-1] > 0
    if inside.all():
        return inside
    spaces, count = cc3d.connected_components(~inside, connectivity=6, return_N=True)
    enclosed = np.ones(count + 1, bool)
    for axis in range(3):
        enclosed[spaces.swapaxes(0, axis)[[0, -1]]] = False
    for plane, spaces_in_plane in zip(inside, spaces, strict=True):
        plane |= enclosed[spaces_in_plane]
    return inside


class DepthProfile:
    """The tissue, but for the voxels that `left_out` marks, in layers of `DEPTH_STEP_UM`.

    `unmasked` is the tissue before a user's mask, whose edge is no surface.
    """

    def __init__(
        self, tissue: Volume, left_out: np.ndarray | None = None, unmasked: Volume | None = None
    ) -> None:
        depth_um = depth_below_surface(unmasked or tissue)
        if depth_um is None:
            self._depth_um = np.broadcast_to(np.float32(np.nan), tissue.data.size)
            self._starts_um = np.array([np.nan])
        else:
            self._depth_um = depth_um.reshape(-1)
            self._starts_um = np.arange(depth_um.max() // DEPTH_STEP_UM + 1) * DEPTH_STEP_UM
        self._left_out = left_out
        self._zoning = Zoning(len(self._starts_um) + 1, self._layer_of, tissue)
        self._tissue_mm3 = self._zoning.tissue_mm3()

    def _layer_of(self, cells: Cells) -> np.ndarray:
        """The zone after the last layer gathers what is left out."""
        layers = (np.fmax(self._depth_um[cells], 0) / DEPTH_STEP_UM).astype(np.intp)
        if self._left_out is not None:
            layers[self._left_out[cells]] = len(self._starts_um)
        return layers

    def object_depths_um(self, objects: pd.DataFrame) -> np.ndarray:
        return self._depth_um[centroid_cells(objects, self._zoning.tissue)]

    def tally(self, findings: Findings) -> pd.DataFrame:
        """Sums for every layer, and last for what is left out: together, the whole sample."""
        layers = self._layer_of(centroid_cells(findings.objects, self._zoning.tissue))
        return self._zoning.tally(findings, layers).assign(tissue_mm3=self._tissue_mm3)

    def table(self, tally: pd.DataFrame) -> pd.DataFrame:
        """A row for each layer in which something was imaged."""
        table = burden_columns(tally[:-1])
        table.insert(0, "depth_from_um", self._starts_um)
        table.insert(1, "depth_to_um", self._starts_um + DEPTH_STEP_UM)
        return table.dropna(subset="count")
