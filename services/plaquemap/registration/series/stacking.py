"""The placed sections as a volume in the atlas, and how much of each misses the brain."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from plaquemap.core.atlas import ATLAS_ORIENTATION, Atlas
from plaquemap.core.geometry import Volume, triple
from plaquemap.core.placement import Placement
from plaquemap.core.warping import pull_labels
from plaquemap.registration.agreement import look_up
from plaquemap.registration.mappings import affine_mapping
from plaquemap.registration.slices import Picture
from plaquemap.registration.slices.picture import Plane

_VOXELS_ALONG = 176
_POINTS_ACROSS = 280
_NEAR = 0.015


class SectionStack:
    """Gathers sections, each as a slab as thick as the interval for which it stands."""

    def __init__(self, atlas: Atlas) -> None:
        self.grid = atlas.grid.resampled(triple([max(atlas.grid.extent_um) / _VOXELS_ALONG] * 3))
        [self.labels] = pull_labels(
            [atlas.annotation], atlas.grid, self.grid, affine_mapping(np.eye(4))
        )
        self._near = ndimage.maximum_filter(self.labels > 0, 2 * round(_NEAR * _VOXELS_ALONG) + 1)
        self._sums = np.zeros((2, *self.grid.shape), np.float32)

    def outside(self, section: Picture, placement: Placement) -> float:
        """The share of a section's tissue that lands clear of the brain."""
        points = section.tissue_um.T
        landed = placement(points[:: 1 + len(points) // 2000])
        return 1 - float(look_up(self._near, self.grid, landed).mean())

    def add(self, section: Picture, placement: Placement, reach_um: Sequence[float]) -> None:
        small = section.prepared(_POINTS_ACROSS)
        tissue = small.tissue_um
        pixel_um = (np.ptp(tissue, axis=1).max() + small.pixel_um[0]) / _POINTS_ACROSS
        points = Plane.around(tissue, pixel_um).points_um
        image, share, _ = small.seen_at(points)
        points, darkness = points[:, share > 0.5].T, 255 - image[share > 0.5]
        # Sections are stained unequally, which would hide how well they are aligned.
        darkness *= 100 / max(np.median(darkness), 1)
        before, after = (placement(points, d) for d in (-reach_um[0], reach_um[1]))
        planes = np.linalg.norm(after - before, axis=1).max() / self.grid.voxel_um[0]
        steps = min(math.ceil(1.5 * planes) + 1, _VOXELS_ALONG)
        for step in (np.arange(steps) + 0.5) / steps:
            at = np.rint(self.grid.to_index(before + step * (after - before))).astype(int)
            inside = ((at >= 0) & (at < self.grid.shape)).all(axis=1)
            voxels = np.ravel_multi_index(tuple(at[inside].T), self.grid.shape)
            np.add.at(self._sums[0].ravel(), voxels, darkness[inside])
            np.add.at(self._sums[1].ravel(), voxels, np.float32(1))

    def volume(self) -> Volume:
        """Stain is bright, with each section's median at 100. Where no section lies, it is 0."""
        return Volume(self._sums[0] / np.maximum(self._sums[1], 1), self.grid, ATLAS_ORIENTATION)
