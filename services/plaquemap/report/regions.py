"""The region table as the report shows it: a tree, its main divisions and its highest loads."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import pandas as pd

MIN_TISSUE_SHARE = 0.002
"""In a smaller region or layer than this, one plaque can give the highest load of all."""
MOST_DIVISIONS = 16
_TOP_REGIONS = 12

Row = dict[str, Any]


@dataclass(frozen=True)
class Region:
    """Its rows of one marker's table. What lies outside the atlas has no sides."""

    both: Row
    left: Row
    right: Row
    level: int


@dataclass(frozen=True)
class RegionFigures:
    tree: list[Region]
    """Depth first, as in the table."""
    divisions: list[Region]
    top: list[Region]


def region_figures(
    regions: pd.DataFrame | None, marker: str, divisions: list[int]
) -> RegionFigures | None:
    if regions is None:
        return None
    tree = _tree(regions[regions["marker"] == marker])
    listed = list(tree.values())
    return RegionFigures(listed, [tree[region] for region in divisions], _top_regions(listed))


def _tree(regions: pd.DataFrame) -> dict[int, Region]:
    sides: dict[int, dict[str, Row]] = defaultdict(lambda: {"left": {}, "right": {}})
    for row in regions.to_dict("records"):
        sides[row["region_id"]][row["hemisphere"]] = row
    tree: dict[int, Region] = {}
    for region_id, rows in sides.items():
        parent = tree.get(rows["both"]["parent_id"])
        tree[region_id] = Region(**rows, level=parent.level + 1 if parent else 0)
    return tree


def _top_regions(tree: list[Region]) -> list[Region]:
    """The highest loads among the finest regions that are big enough to rank."""
    in_atlas = [region for region in tree if region.both["region_id"] > 0]
    least_mm3 = MIN_TISSUE_SHARE * in_atlas[0].both["region_volume_mm3"]
    big = [region for region in in_atlas if region.both["region_volume_mm3"] >= least_mm3]
    parents = {region.both["parent_id"] for region in big}
    finest = [r for r in big if r.both["region_id"] not in parents and r.both["load_percent"] > 0]
    return sorted(finest, key=lambda region: -region.both["load_percent"])[:_TOP_REGIONS]


def main_divisions(regions: pd.DataFrame) -> list[int]:
    """The ids of a few regions, none within another, from the largest to the smallest.

    The largest regions are split first. An atlas that names more regions directly under its root
    than can be told apart by colour gives those with the most deposit.
    """
    rows = regions[(regions["hemisphere"] == "both") & (regions["region_id"] > 0)]
    deposit_mm3 = rows.groupby("region_id")["object_volume_mm3"].sum()
    rows = rows.drop_duplicates("region_id")
    volume = dict(zip(rows["region_id"], rows["atlas_volume_mm3"], strict=True))
    children = rows.groupby("parent_id")["region_id"].agg(list).to_dict()
    chosen, whole = {next(iter(volume))}, max(volume.values())
    by_size = sorted(volume, key=lambda region: -volume[region])
    for region in by_size:
        parts = children.get(region, [])
        fits = len(chosen) + len(parts) - 1 <= MOST_DIVISIONS or volume[region] > 0.6 * whole
        # A parent's own voxels belong to none of its children.
        if region in chosen and fits and sum(map(volume.__getitem__, parts)) > volume[region] / 2:
            chosen = chosen - {region} | set(parts)
    kept = set(deposit_mm3[sorted(chosen)].nlargest(MOST_DIVISIONS).index)
    return [region for region in by_size if region in kept]
