"""Burden per atlas region and hemisphere, measured in the sample."""

import numpy as np
import pandas as pd

from plaquemap.core.alignment import CarriedAtlas
from plaquemap.core.atlas import LEFT, Atlas
from plaquemap.core.findings import Findings
from plaquemap.core.geometry import Volume
from plaquemap.core.quantities import OUTSIDE
from plaquemap.measurement.atlas_maps import stretch_by_plane
from plaquemap.measurement.burden import (
    UM3_PER_MM3,
    Cells,
    Zoning,
    burden_columns,
    centroid_cells,
    centroids_um,
    ratio,
    slabs,
)
from plaquemap.measurement.region_tree import RegionTree

HEMISPHERES = ("left", "right", "both")


class RegionCensus:
    """A zone is one side of one row of the tree: twice the row, plus one on the right."""

    def __init__(
        self,
        tree: RegionTree,
        tissue: Volume,
        atlas: Atlas,
        carried: CarriedAtlas,
        coverage: np.ndarray,
    ) -> None:
        self._tree = tree
        self._to_atlas = carried.alignment.to_target
        self._labels = carried.annotation.data.reshape(-1)
        self._sides = carried.hemispheres.reshape(-1)
        self._zoning = Zoning(2 * len(tree.rows), self._zone_of, tissue)
        tissue_mm3, stretched_mm3 = self._tissue_volumes_mm3(tissue, carried)
        atlas_mm3, covered_mm3 = atlas_volumes_mm3(tree, atlas, coverage)
        self._volumes = {
            "tissue_mm3": tissue_mm3,
            "stretched_mm3": stretched_mm3,
            "atlas_mm3": atlas_mm3,
            # Interpolation spills a little coverage into zones of which nothing was measured.
            "covered_mm3": np.where(tissue_mm3 > 0, covered_mm3, 0),
        }

    def _zone_of(self, cells: Cells) -> np.ndarray:
        return zones_of(self._tree, self._labels[cells], self._sides[cells])

    def _tissue_volumes_mm3(self, tissue: Volume, carried: CarriedAtlas) -> np.ndarray:
        """(2, zones): each zone's imaged tissue as it is, and stretched to fit the atlas."""
        stretch = stretch_by_plane(self._to_atlas, tissue.grid)
        planes = zip(
            carried.annotation.data, carried.hemispheres, tissue.data, stretch, strict=True
        )
        voxels = np.zeros((2, self._zoning.count))
        for labels, sides, shares, factors in planes:
            imaged = shares > 0
            zones = zones_of(self._tree, labels[imaged], sides[imaged])
            voxels[0] += np.bincount(zones, shares[imaged], self._zoning.count)
            voxels[1] += np.bincount(zones, (shares * factors)[imaged], self._zoning.count)
        return voxels * tissue.grid.voxel_um3 / UM3_PER_MM3

    def excluded_cells(self) -> np.ndarray:
        """Whether each overview voxel, in flat order, lies in a region that is left out."""
        excluded = np.empty(self._labels.size, bool)
        for slab in slabs(excluded.size):
            excluded[slab] = self._tree.rows_of(self._labels[slab]) == self._tree.excluded_row
        return excluded

    def locate(self, objects: pd.DataFrame) -> dict[str, np.ndarray | pd.Categorical]:
        """The columns that place each object in the atlas."""
        cells = centroid_cells(objects, self._zoning.tissue)
        labels = self._labels[cells]
        sides = np.where(labels == OUTSIDE.id, -1, self._sides[cells] != LEFT)
        in_atlas_um = self._to_atlas(centroids_um(objects))
        return {
            "region_id": labels.astype(np.int64),
            "acronym": self._tree.acronyms_of(labels),
            "hemisphere": pd.Categorical.from_codes(sides, HEMISPHERES[:2]),
            "excluded": self._tree.rows_of(labels) == self._tree.excluded_row,
            **{f"atlas_{axis}_um": in_atlas_um[:, k] for k, axis in enumerate("zyx")},
        }

    def table(self, findings: Findings) -> pd.DataFrame:
        """Rows for left, right and both of every region that has voxels in the atlas."""
        zones = self._zone_of(centroid_cells(findings.objects, self._zoning.tissue))
        sums = rolled_up(self._tree, self._zoning.tally(findings, zones).assign(**self._volumes))
        burden = burden_columns(sums).rename(columns={"tissue_volume_mm3": "region_volume_mm3"})
        burden.insert(1, "coverage", ratio(sums["covered_mm3"], sums["atlas_mm3"]).clip(upper=1))
        names = region_names(self._tree)
        outside = names["region_id"] == OUTSIDE.id
        stretched_mm3 = sums["stretched_mm3"].mask(outside)
        table = pd.concat([names, burden], axis=1).assign(
            median_volume_um3=self._medians(findings.objects["volume_um3"].to_numpy(float), zones),
            atlas_volume_mm3=sums["atlas_mm3"].mask(outside),
            volume_ratio=ratio(sums["tissue_mm3"], stretched_mm3),
            density_per_atlas_mm3=ratio(sums["count"], stretched_mm3),
        )
        in_atlas = table.groupby("region_id")["atlas_volume_mm3"].transform("max") > 0
        return table[in_atlas | (outside & (names["hemisphere"] == "both"))]

    def _medians(self, values: np.ndarray, zones: np.ndarray) -> list[float]:
        order = np.argsort(zones)
        values, zones = values[order], zones[order]
        medians = []
        for row, stop in enumerate(self._tree.stops):
            subtree = slice(*np.searchsorted(zones, 2 * np.array([row, stop])))
            both, right = values[subtree], zones[subtree] % 2 == 1
            for chosen in (both[~right], both[right], both):
                medians.append(float(np.median(chosen)) if chosen.size else np.nan)
        return medians


def zones_of(tree: RegionTree, labels: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return 2 * tree.rows_of(labels) + (sides != LEFT)


def atlas_volumes_mm3(tree: RegionTree, atlas: Atlas, coverage: np.ndarray) -> np.ndarray:
    """(2, zones): each zone's volume in the atlas, and how much of that was imaged."""
    planes = zip(atlas.annotation, atlas.hemispheres, coverage, strict=True)
    voxels = np.zeros((2, 2 * len(tree.rows)))
    for labels, sides, shares in planes:
        brain = labels != OUTSIDE.id
        zones = zones_of(tree, labels[brain], sides[brain])
        voxels[0] += np.bincount(zones, minlength=2 * len(tree.rows))
        voxels[1] += np.bincount(zones, shares[brain], 2 * len(tree.rows))
    return voxels * atlas.grid.voxel_um3 / UM3_PER_MM3


def rolled_up(tree: RegionTree, own: pd.DataFrame) -> pd.DataFrame:
    """From a row per zone to rows for left, right and both, descendants included."""
    sides = tree.with_descendants(own.to_numpy().reshape(-1, 2, own.shape[1]))
    rows = np.concatenate([sides, sides.sum(axis=1, keepdims=True)], axis=1)
    return pd.DataFrame(rows.reshape(-1, own.shape[1]), columns=own.columns)


def region_names(tree: RegionTree) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (region.id, region.acronym, region.name, region.parent_id, hemisphere)
            for region in tree.rows
            for hemisphere in HEMISPHERES
        ],
        columns=["region_id", "acronym", "name", "parent_id", "hemisphere"],
    ).astype({"parent_id": "Int64"})
