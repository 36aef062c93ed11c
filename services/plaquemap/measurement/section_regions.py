"""Burden per region and hemisphere, measured on the sections with the labels carried to them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from plaquemap.core.atlas import LEFT, Atlas
from plaquemap.core.placement import Placement
from plaquemap.core.quantities import OUTSIDE
from plaquemap.measurement.burden import ratio
from plaquemap.measurement.profiles import SUMS, Areas, burden_columns, weighed
from plaquemap.measurement.region_tree import RegionTree
from plaquemap.measurement.regions import (
    HEMISPHERES,
    atlas_volumes_mm3,
    region_names,
    rolled_up,
    zones_of,
)

_Columns = dict[str, np.ndarray | pd.Categorical]
NameRegions = Callable[[np.ndarray], _Columns]
"""From a section's (n, 2) centroids to the columns that name their regions."""


class SectionCensus:
    """Of one marker. Zones are those of `RegionCensus`."""

    def __init__(self, tree: RegionTree, atlas: Atlas) -> None:
        self._tree, self._atlas = tree, atlas
        self._sums = weighed(pd.DataFrame(0.0, range(2 * len(tree.rows)), list(SUMS)), 0)

    def add(self, areas: Areas, placement: Placement, interval_mm: float) -> NameRegions:
        """Count a section's areas in. Returns what counts its profiles in, part by part."""
        imaged = areas.tissue_mm2 > 0
        labels, sides = np.zeros(imaged.shape, np.uint32), np.zeros(imaged.shape, np.uint8)
        points = areas.grid.to_um(np.argwhere(imaged[None]))[:, 1:]
        labels[imaged], sides[imaged] = self._look_up(placement(points))
        amounts = {name: getattr(areas, name)[imaged] for name in SUMS[1:]}
        self._add(labels[imaged], sides[imaged], amounts, interval_mm)

        def count(points_um: np.ndarray) -> _Columns:
            indices = (points_um - areas.grid.origin_um[1:]) / areas.grid.voxel_um[1:]
            cells = tuple(np.rint(indices).astype(int).T)
            own, side = labels[cells], sides[cells]
            holes = ~imaged[cells]  # A ring's centroid can lie where nothing was measured.
            own[holes], side[holes] = self._look_up(placement(points_um[holes]))
            self._add(own, side, {"count": np.ones(len(own))}, interval_mm)
            return self._columns(own, side)

        return count

    def unplaced(self, points_um: np.ndarray) -> _Columns:
        """For a section that could not be placed, and counts in no region."""
        nowhere = np.zeros(len(points_um), np.uint32)
        missing = pd.array(np.full(len(nowhere), np.nan), "Int64")
        columns = self._columns(nowhere, nowhere)
        return columns | {"region_id": missing, "acronym": columns["hemisphere"]}

    def table(self, coverage: np.ndarray) -> pd.DataFrame:
        """Rows for left, right and both of every region that has voxels in the atlas."""
        atlas_mm3, covered_mm3 = atlas_volumes_mm3(self._tree, self._atlas, coverage)
        # A slab can reach into a region that its section does not show.
        covered_mm3 = np.where(self._sums["tissue_mm2"] > 0, covered_mm3, 0)
        sums = rolled_up(self._tree, self._sums.assign(atlas=atlas_mm3, covered=covered_mm3))
        names = region_names(self._tree)
        outside = names["region_id"] == OUTSIDE.id
        burden = burden_columns(sums, volumes_known=True)
        burden = burden.rename(columns=lambda name: name.replace("tissue_", "region_"))
        burden.insert(1, "coverage", ratio(sums["covered"], sums["atlas"]).clip(upper=1))
        table = pd.concat([names, burden], axis=1).assign(
            atlas_volume_mm3=sums["atlas"].mask(outside)
        )
        in_atlas = table.groupby("region_id")["atlas_volume_mm3"].transform("max") > 0
        return table[in_atlas | (outside & (names["hemisphere"] == "both"))]

    def _add(
        self,
        labels: np.ndarray,
        sides: np.ndarray,
        amounts: dict[str, np.ndarray],
        interval_mm: float,
    ) -> None:
        zones = zones_of(self._tree, labels, sides)
        sums = {name: np.bincount(zones, own, len(self._sums)) for name, own in amounts.items()}
        self._sums += weighed(pd.DataFrame(dict.fromkeys(SUMS, 0.0) | sums), interval_mm)

    def _look_up(self, points_um: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grid = self._atlas.grid
        indices = np.rint(grid.to_index(points_um)).astype(int)
        inside = indices.clip(0, np.subtract(grid.shape, 1))
        labels = self._atlas.annotation[tuple(inside.T)] * (inside == indices).all(axis=1)
        return labels, self._atlas.hemispheres[tuple(inside.T)]

    def _columns(self, labels: np.ndarray, sides: np.ndarray) -> _Columns:
        codes = np.where(labels == OUTSIDE.id, -1, sides != LEFT)
        return {
            "region_id": labels.astype(np.int64),
            "acronym": self._tree.acronyms_of(labels),
            "hemisphere": pd.Categorical.from_codes(codes, HEMISPHERES[:2]),
            "excluded": self._tree.rows_of(labels) == self._tree.excluded_row,
        }
