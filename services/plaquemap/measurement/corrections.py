"""Measuring with a mask or an annotation that the user has drawn."""

from dataclasses import replace

import numpy as np

from plaquemap.core.alignment import CarriedAtlas
from plaquemap.core.atlas import Atlas
from plaquemap.core.findings import Findings
from plaquemap.core.geometry import Grid, Volume, triple
from plaquemap.core.warping import pull_labels
from plaquemap.measurement.burden import centroid_cells


def unmasked(found: Findings, mask: Volume) -> Findings:
    """An object goes, whole, by its centroid. The others keep their ids."""
    kept = found.objects[~mask.data.ravel()[centroid_cells(found.objects, mask)]]
    footprints = found.footprints[np.isin(found.footprints["id"], kept["id"])]
    return Findings(found.marker, kept.reset_index(drop=True), footprints.reset_index(drop=True))


def relabelled(carried: CarriedAtlas, labels: np.ndarray, atlas: Atlas) -> CarriedAtlas:
    """Sides still come from the registration, also where only the user has put a label."""
    grid, to_atlas = carried.annotation.grid, carried.alignment.to_target
    # Labels may have been painted beyond the atlas's box, which is cropped tightly.
    margin = max(atlas.grid.shape) // 8
    wide = Grid(
        triple(n + 2 * margin for n in atlas.grid.shape),
        atlas.grid.voxel_um,
        triple(atlas.grid.to_um(np.full(3, -margin)).tolist()),
    )
    [sides] = pull_labels([np.pad(atlas.hemispheres, margin, "edge")], wide, grid, to_atlas)
    labels = np.where(sides > 0, labels, 0)
    annotation = replace(carried.annotation, data=labels)
    return CarriedAtlas(carried.alignment, annotation, np.where(labels > 0, sides, 0))
