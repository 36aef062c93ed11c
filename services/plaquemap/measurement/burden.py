"""Counts, volumes and loads for any division of the overview into numbered zones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plaquemap.core.findings import Findings
from plaquemap.core.geometry import Volume

UM3_PER_MM3 = 1e9
SIZE_CLASSES = ("small", "medium", "big")
# Chen 2023: under 300, 300 to 1,500, and over 1,500 voxels of 4 µm.
_MEDIUM_UM3 = (300 * 4.0**3, 1500 * 4.0**3)
_SLAB_VOXELS = 2**18

Cells = slice | np.ndarray
"""Overview voxels, by flat C-order index."""


@dataclass(frozen=True)
class Zoning:
    """Puts each overview voxel in one of `count` zones, without holding an array of them all."""

    count: int
    zone_of: Callable[[Cells], np.ndarray]
    tissue: Volume

    def tissue_mm3(self) -> np.ndarray:
        """The imaged tissue in each zone."""
        shares = self.tissue.data.reshape(-1)
        total = np.zeros(self.count)
        for slab in slabs(shares.size):
            total += np.bincount(self.zone_of(slab), shares[slab], self.count)
        return total * self.tissue.grid.voxel_um3 / UM3_PER_MM3

    def tally(self, findings: Findings, centroid_zones: np.ndarray) -> pd.DataFrame:
        """Sums that can be added over zones. Objects count by centroid, volume by voxel."""
        objects, footprints = findings.objects, findings.footprints
        vessel_shaped = objects["vessel_shaped"].to_numpy(bool)
        classes = size_classes(objects)
        per_object = {
            "count": np.ones(len(objects), bool),
            **{f"count_{name}": classes == code for code, name in enumerate(SIZE_CLASSES)},
            "count_vessel_shaped": vessel_shaped,
            "whole_volumes_um3": objects["volume_um3"].to_numpy(float),
            "diameters_um": objects["diameter_um"].to_numpy(float),
        }
        sums = {name: np.bincount(centroid_zones, w, self.count) for name, w in per_object.items()}

        zones = self.zone_of(footprints["cell"].to_numpy(np.intp))
        volumes_mm3 = footprints["volume_um3"].to_numpy(float) / UM3_PER_MM3
        kept = ~footprints["id"].isin(objects["id"][vessel_shaped]).to_numpy()
        sums["object_volume_mm3"] = np.bincount(zones, volumes_mm3, self.count)
        sums["without_vessels_mm3"] = np.bincount(zones, volumes_mm3 * kept, self.count)
        return pd.DataFrame(sums, dtype=float)


def slabs(length: int, size: int = _SLAB_VOXELS) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))


def size_classes(objects: pd.DataFrame) -> np.ndarray:
    """Each object's index into `SIZE_CLASSES`."""
    volumes_um3 = objects["volume_um3"].to_numpy(float)
    return (volumes_um3 >= _MEDIUM_UM3[0]).astype(np.int8) + (volumes_um3 > _MEDIUM_UM3[1])


def centroids_um(objects: pd.DataFrame) -> np.ndarray:
    return objects[["z_um", "y_um", "x_um"]].to_numpy(float)


def centroid_cells(objects: pd.DataFrame, overview: Volume) -> np.ndarray:
    """The overview voxel that holds each object's centroid."""
    indices = np.floor(overview.grid.to_index(centroids_um(objects)) + 0.5).astype(np.intp)
    return np.asarray(np.ravel_multi_index(tuple(indices.T), overview.grid.shape, mode="clip"))


def ratio(top: pd.Series, bottom: pd.Series) -> pd.Series:
    """A quotient that is empty, and never infinite, where there is nothing to divide by."""
    return top / bottom.where(bottom > 0)


def burden_columns(sums: pd.DataFrame) -> pd.DataFrame:
    """The published figures for a tally that also has `tissue_mm3`.

    A row in which nothing was imaged is empty throughout: a zero would say "healthy".
    """
    tissue, count = sums["tissue_mm3"], sums["count"]
    table = pd.DataFrame(
        {
            "tissue_volume_mm3": tissue,
            "count": count.astype("Int64"),
            "object_volume_mm3": sums["object_volume_mm3"],
            "load_percent": 100 * ratio(sums["object_volume_mm3"], tissue),
            "density_per_mm3": ratio(count, tissue),
            "load_without_vessels_percent": 100 * ratio(sums["without_vessels_mm3"], tissue),
            **{name: sums[name].astype("Int64") for name in sums if name.startswith("count_")},
            "mean_diameter_um": ratio(sums["diameters_um"], count),
            "mean_volume_um3": ratio(sums["whole_volumes_um3"], count),
        }
    )
    # The centroid of a curved object can lie where there is no tissue. It still has to be counted.
    return table.where((tissue > 0) | (count > 0) | (sums["object_volume_mm3"] > 0), axis=0)
