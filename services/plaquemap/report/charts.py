"""What the report's column charts show. A template draws them."""

import math
from dataclasses import dataclass

import pandas as pd

from plaquemap.report.regions import MIN_TISSUE_SHARE
from plaquemap.report.rendering import number


@dataclass(frozen=True)
class Column:
    start: float
    stop: float
    percents: dict[str, float]
    """By CSS class, from back to front."""
    label: str


@dataclass(frozen=True)
class LoadChart:
    axis: str
    columns: list[Column]

    @property
    def ticks(self) -> list[float]:
        return _ticks(max(column.stop for column in self.columns))

    @property
    def load_ticks(self) -> list[float]:
        return _ticks(max(max(column.percents.values()) for column in self.columns) or 1)


def depth_chart(depth: pd.DataFrame) -> LoadChart | None:
    """One marker's load against depth, or None if no surface is in view."""
    big = depth["tissue_volume_mm3"] > MIN_TISSUE_SHARE * depth["tissue_volume_mm3"].sum()
    columns = [
        Column(
            row["depth_from_um"],
            row["depth_to_um"],
            {"vessels": row["load_percent"], "plain": row["load_without_vessels_percent"]},
            f"{row['depth_from_um']:g} to {row['depth_to_um']:g} µm: load "
            f"{number(row['load_percent'])}%, {number(row['count'])} objects in "
            f"{number(row['tissue_volume_mm3'])} mm³",
        )
        for row in depth[big].dropna(subset="depth_from_um").to_dict("records")
    ]
    return LoadChart("Depth below the tissue surface, µm", columns) if columns else None


def series_chart(sections: pd.DataFrame) -> LoadChart | None:
    """One marker's load in each section, or None if there is nothing to compare."""
    loads = zip(sections["section"], sections["load_percent"], strict=True)
    columns = [
        Column(place + 0.55, place + 1.45, {"plain": load}, f"{name}: load {number(load)}%")
        for place, (name, load) in enumerate(loads)
        if pd.notna(load)
    ]
    worth_drawing = len(columns) > 1 and sections["load_percent"].any()
    return LoadChart("Place in the series", columns) if worth_drawing else None


def _ticks(top: float) -> list[float]:
    """Round steps from zero up to the first at or above `top`."""
    decade = 10 ** math.floor(math.log10(top / 6))
    step = next(n * decade for n in (1, 2, 5, 10, 20) if 6 * n * decade >= top)
    return [n * step for n in range(math.ceil(top / step) + 1)]
