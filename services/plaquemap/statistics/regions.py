"""Load per atlas region and animal, and its tests."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plaquemap.core.atlas import LEFT, Atlas
from plaquemap.measurement.burden import UM3_PER_MM3
from plaquemap.measurement.region_tree import RegionTree
from plaquemap.statistics.animals import well_covered
from plaquemap.statistics.cohort import Cohort
from plaquemap.statistics.design import Contrast, Unit
from plaquemap.statistics.estimates import estimate_each
from plaquemap.statistics.inference import infer
from plaquemap.statistics.methods import Method
from plaquemap.statistics.relabelling import Relabellings

_NAMES = ["region_id", "acronym", "name", "parent_id", "hemisphere"]
_AMOUNTS = ["object_volume_mm3", "region_volume_mm3", "coverage"]


@dataclass(frozen=True)
class RegionLoads:
    """The arrays are (regions, units)."""

    regions: pd.DataFrame
    deposit_mm3: np.ndarray
    tissue_mm3: np.ndarray
    coverage: np.ndarray

    @property
    def load_percent(self) -> np.ndarray:
        return 100 * self.deposit_mm3 / np.where(self.tissue_mm3 > 0, self.tissue_mm3, np.nan)

    @property
    def whole(self) -> int:
        """The row of the whole brain."""
        return int(
            np.argmax(self.regions["parent_id"].isna() & (self.regions["hemisphere"] == "both"))
        )


def measure_regions(cohort: Cohort, units: list[Unit], sides: bool) -> RegionLoads:
    """Without `sides`, there are only the rows of both hemispheres together."""
    if cohort.regions is not None:
        regions, amounts = _from_tables(list(cohort.regions))
    elif cohort.atlas is not None:
        regions, amounts = _from_maps(cohort, cohort.atlas)
    else:
        regions = pd.DataFrame([(1, "all", "All tissue", None, "both")], columns=_NAMES)
        sums = [[b.load.sum(dtype=float), b.coverage.sum(dtype=float)] for b in cohort.burdens]
        volumes = np.array(sums) * cohort.grid.voxel_um3 / UM3_PER_MM3
        amounts = np.column_stack([volumes, volumes[:, 1] / max(volumes[:, 1].max(), 1e-30)])[
            :, None
        ]
    kept = ((regions["region_id"] > 0) & (sides | (regions["hemisphere"] == "both"))).to_numpy()
    deposit, tissue, coverage = np.stack([amounts[unit.rows].sum(axis=0)[kept] for unit in units]).T
    regions = regions[kept].astype({"parent_id": "Int64"}).reset_index(drop=True)
    return RegionLoads(regions, deposit, tissue, coverage.clip(max=1))


def _from_tables(tables: list[pd.DataFrame]) -> tuple[pd.DataFrame, np.ndarray]:
    key = ["region_id", "hemisphere"]
    regions = pd.concat([table[_NAMES] for table in tables]).drop_duplicates(key)
    index = pd.MultiIndex.from_frame(regions[key])
    amounts = [table.set_index(key)[_AMOUNTS].reindex(index).to_numpy(float) for table in tables]
    return regions, np.nan_to_num(amounts)


def _from_maps(cohort: Cohort, atlas: Atlas) -> tuple[pd.DataFrame, np.ndarray]:
    tree = RegionTree(atlas.structures, ())
    zones = 2 * tree.rows_of(atlas.annotation.ravel()) + (atlas.hemispheres.ravel() != LEFT)

    def volumes_mm3(shares: np.ndarray | None) -> np.ndarray:
        own = np.bincount(zones, None if shares is None else shares.ravel(), 2 * len(tree.rows))
        sides = tree.with_descendants(own.reshape(-1, 2))
        return (
            np.column_stack([sides, sides.sum(axis=1)]).ravel() * atlas.grid.voxel_um3 / UM3_PER_MM3
        )

    whole = volumes_mm3(None)
    present, amounts = whole > 0, []
    for burden in cohort.burdens:
        deposit, tissue = volumes_mm3(burden.load)[present], volumes_mm3(burden.coverage)[present]
        amounts.append(np.column_stack([deposit, tissue, tissue / whole[present]]))
    names = [
        (row.id, row.acronym, row.name, row.parent_id, side)
        for row in tree.rows
        for side in ("left", "right", "both")
    ]
    return pd.DataFrame(names, columns=_NAMES)[present], np.array(amounts)


def compare_regions(
    loads: RegionLoads, contrast: Contrast, method: Method, relabellings: Relabellings, family: int
) -> pd.DataFrame:
    """The corrected columns are multiplied by `family`, the number of contrasts."""
    values = np.where(well_covered(loads.coverage), loads.load_percent, np.nan)
    table = estimate_each(values, contrast, method.statistic == "welch")
    observations, mask = contrast.observe(values), np.ones((1, 1, len(values)), bool)
    for column, correction in ("p_corrected", "max-t"), ("q_fdr", "fdr"):
        found = infer(
            observations, mask, contrast, replace(method, correction=correction), relabellings
        )
        # With few regions, chance could otherwise put the corrected p below the plain one.
        corrected = np.fmax(found.p, table["p"]) * family
        table[column] = corrected.clip(upper=1).where(found.tested)
    return loads.regions.join(table)
