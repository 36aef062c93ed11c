"""What detection found in one marker, before any atlas is involved."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Findings:
    marker: str
    objects: pd.DataFrame
    """One row per object, by rising id: `id, z_um, y_um, x_um, volume_um3, diameter_um,
    length_um, elongation, vessel_shaped, mean_intensity, max_intensity, score`."""
    footprints: pd.DataFrame
    """`id, cell, volume_um3`: how much of each object lies in each overview voxel. `cell` is the
    voxel's flat C-order index. An object's rows add up to its volume."""
