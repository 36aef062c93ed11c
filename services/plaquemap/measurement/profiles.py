"""What is measured on a section: its profiles, and its burden per cell and in all."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plaquemap.core.geometry import Grid
from plaquemap.core.model import SCORE_STEPS
from plaquemap.core.series import SlideLevels
from plaquemap.measurement.burden import ratio

UM2_PER_MM2 = 1e6
SUMS = ("count", "tissue_mm2", "deposit_mm2", "normalised_mm2")


@dataclass(frozen=True)
class Areas:
    """The mm² of each kind in each cell of a section."""

    grid: Grid
    tissue_mm2: np.ndarray
    deposit_mm2: np.ndarray
    normalised_mm2: np.ndarray
    """The deposit, had it been stained like the reference batch."""

    @classmethod
    def of(cls, measured: np.ndarray, deposit_pixels: np.ndarray, levels: SlideLevels) -> Areas:
        side, pixel_mm2 = levels.cell_factor, np.prod(levels.working.voxel_um[1:]) / UM2_PER_MM2
        rows, columns = (
            np.minimum(side, n - np.arange(0, n, side)) for n in levels.working.shape[1:]
        )
        deposit = deposit_pixels * pixel_mm2
        return cls(levels.cells, measured * np.outer(rows * pixel_mm2, columns), deposit, deposit)

    def fraction(self) -> np.ndarray:
        """The heatmap: normalised deposit over tissue, and NaN where none was measured."""
        shares = np.full(self.tissue_mm2.shape, np.nan, np.float32)
        return np.divide(self.normalised_mm2, self.tissue_mm2, shares, where=self.tissue_mm2 > 0)


def measure_profiles(totals: dict[str, np.ndarray], grid: Grid) -> pd.DataFrame:
    """From the totals of `join_pieces`, on a grid of square pixels."""
    pixels, pixel_um = totals["pixels"].astype(float), grid.voxel_um[1]
    y, x, yy, xx, yx, grey = (
        totals[name] / pixels for name in ("y", "x", "yy", "xx", "yx", "grey")
    )
    # A pixel has a variance of 1/12; a solid ellipse's axis is 4 deviations long.
    down, across, both = yy - y * y + 1 / 12, xx - x * x + 1 / 12, yx - y * x
    middle, spread = (down + across) / 2, np.hypot((down - across) / 2, both)
    long, short = 4 * np.sqrt(middle + spread), 4 * np.sqrt(np.maximum(middle - spread, 1 / 12))
    return pd.DataFrame(
        {
            "y_um": grid.origin_um[1] + y * pixel_um,
            "x_um": grid.origin_um[2] + x * pixel_um,
            "area_um2": pixels * pixel_um**2,
            "diameter_um": 2 * np.sqrt(pixels / np.pi) * pixel_um,
            "length_um": long * pixel_um,
            "elongation": long / short,
            "mean_intensity": (grey / 3).astype(np.float32),
            "score": totals["peak"] / SCORE_STEPS,
            "label": totals["label"],
        }
    )


def weighed(sums: pd.DataFrame, interval_mm: float | np.ndarray) -> pd.DataFrame:
    """`SUMS`, and beside them each times the interval for which its section stands."""
    return pd.concat([sums, sums.mul(interval_mm, axis=0).add_prefix("slab_")], axis=1)


def burden_columns(sums: pd.DataFrame, volumes_known: bool) -> pd.DataFrame:
    """From totals of `weighed` rows. The volumes are Cavalieri's estimates."""
    # Where nothing was imaged, a zero would say "healthy".
    found = sums.where((sums["tissue_mm2"] > 0) | (sums["count"] > 0))
    tissue = sums["slab_tissue_mm2"]
    return pd.DataFrame(
        {
            "tissue_area_mm2": sums["tissue_mm2"],
            "count": found["count"].astype("Int64"),
            "object_area_mm2": found["deposit_mm2"],
            "load_percent": 100 * ratio(sums["slab_normalised_mm2"], tissue),
            "measured_load_percent": 100 * ratio(sums["slab_deposit_mm2"], tissue),
            "profiles_per_mm2": ratio(sums["slab_count"], tissue),
            "mean_area_um2": UM2_PER_MM2 * ratio(sums["deposit_mm2"], sums["count"]),
            "tissue_volume_mm3": tissue if volumes_known else np.nan,
            "object_volume_mm3": found["slab_normalised_mm2"] if volumes_known else np.nan,
        }
    )
