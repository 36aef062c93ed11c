"""What the report's charts show. The template draws them."""

import math
from dataclasses import dataclass

import pandas as pd

_TOP_REGIONS = 15
MIN_TISSUE_SHARE = 0.002
"""In a smaller region or layer than this, one plaque can give the highest load of all."""


@dataclass(frozen=True)
class RankedRegion:
    both: dict[str, object]
    left_percent: float
    right_percent: float


@dataclass(frozen=True)
class DepthChart:
    layers: list[dict[str, object]]
    depth_ticks: list[float]
    load_ticks: list[float]


def top_regions(regions: pd.DataFrame) -> list[RankedRegion]:
    """One marker's highest loads, among the finest regions that are big enough to rank."""
    both = regions[(regions["hemisphere"] == "both") & (regions["region_id"] > 0)]
    big = both[both["region_volume_mm3"] >= MIN_TISSUE_SHARE * both["region_volume_mm3"].max()]
    finest = big[~big["region_id"].isin(big["parent_id"].dropna()) & (big["load_percent"] > 0)]
    loads = regions.set_index(["region_id", "hemisphere"])["load_percent"].to_dict()
    return [
        RankedRegion(row, loads[row["region_id"], "left"], loads[row["region_id"], "right"])
        for row in finest.nlargest(_TOP_REGIONS, "load_percent").to_dict("records")
    ]


def depth_chart(depth: pd.DataFrame) -> DepthChart | None:
    """One marker's load against depth, or None if no surface is in view."""
    big = depth["tissue_volume_mm3"] > MIN_TISSUE_SHARE * depth["tissue_volume_mm3"].sum()
    layers = depth[big].dropna(subset="depth_from_um")
    if layers.empty:
        return None
    return DepthChart(
        layers.to_dict("records"),
        _ticks(layers["depth_to_um"].max()),
        _ticks(layers["load_percent"].max() or 1),
    )


def _ticks(top: float) -> list[float]:
    """Round steps from zero up to the first at or above `top`."""
    decade = 10 ** math.floor(math.log10(top / 6))
    step = next(n * decade for n in (1, 2, 5, 10, 20) if 6 * n * decade >= top)
    return [n * step for n in range(math.ceil(top / step) + 1)]
