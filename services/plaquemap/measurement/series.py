"""Measuring one marker's sections, one at a time, so that memory follows the section."""

from typing import Any

import numpy as np
import pandas as pd

from plaquemap.core.atlas import Atlas, Structure
from plaquemap.core.geometry import Grid
from plaquemap.core.placement import Placement
from plaquemap.core.series import Slide
from plaquemap.measurement.profiles import SUMS, Areas, burden_columns, weighed
from plaquemap.measurement.region_tree import RegionTree
from plaquemap.measurement.section_maps import SectionMaps
from plaquemap.measurement.section_regions import SectionCensus

_ODD_LOAD_RATIO, _LEAST_ODD_PERCENT = 3.0, 0.05


class MarkerTally:
    """`target` is the grid of the space that the sections are placed in, if they are."""

    def __init__(
        self,
        positions_known: bool,
        target: Grid | None,
        atlas: Atlas | None,
        excluded: tuple[Structure, ...] = (),
    ) -> None:
        self._positions_known, self._count = positions_known, 0
        self._rows: list[dict[str, Any]] = []
        self._sums: list[list[float]] = []
        self.maps = SectionMaps(target) if target else None
        self.census = (
            SectionCensus(RegionTree(atlas.structures, excluded), atlas) if atlas else None
        )

    def add(
        self, slide: Slide, areas: Areas, profiles: pd.DataFrame, placement: Placement | None
    ) -> pd.DataFrame:
        """Returns the section's rows of the object table."""
        interval_um = sum(slide.reach_um)
        if not self._positions_known and self.maps:
            # The positions count sections, and only the target tells how far apart those are.
            interval_um *= np.linalg.norm(placement.mapping.affine[:3, 0]) if placement else 0
        is_known = self._positions_known
        self._sums.append(
            [len(profiles), *(getattr(areas, n).sum() for n in SUMS[1:]), interval_um / 1000]
        )
        self._rows.append(
            {
                "section": slide.name,
                "number": slide.number,
                "position_um": slide.position_um if is_known else np.nan,
                "thickness_um": slide.thickness_um or np.nan,
                "interval_um": interval_um if is_known or placement else np.nan,
                "batch": slide.batch,
            }
        )
        objects = profiles.assign(section=slide.name)
        objects.insert(0, "z_um", slide.position_um if is_known else np.nan)
        objects.insert(0, "id", self._count + profiles["label"])
        self._count += len(profiles)
        return objects.assign(**self._place(slide, areas, profiles, placement, interval_um / 1000))

    def sections(self) -> pd.DataFrame:
        sums = pd.DataFrame(self._sums).iloc[:, :-1].set_axis(SUMS, axis=1)
        burden = burden_columns(weighed(sums, 1), volumes_known=False).iloc[:, :-2]
        return pd.concat([pd.DataFrame(self._rows), burden], axis=1)

    def summary(self, one_slide: bool) -> pd.DataFrame:
        *sums, intervals_mm = np.transpose(self._sums)
        table = weighed(pd.DataFrame(dict(zip(SUMS, sums, strict=True))), intervals_mm)
        known = bool(self.maps) or (self._positions_known and not one_slide)
        burden = burden_columns(table.sum().to_frame().T, known)
        burden.insert(0, "sections", len(self._rows))
        return burden

    def _place(
        self,
        slide: Slide,
        areas: Areas,
        profiles: pd.DataFrame,
        placement: Placement | None,
        interval_mm: float,
    ) -> dict[str, Any]:
        if self.maps is None:
            return {}
        points = profiles[["y_um", "x_um"]].to_numpy()
        if placement is None:
            columns = self.census.unplaced(len(points)) if self.census else {}
            placed = np.full((len(points), 3), np.nan)
        else:
            self.maps.add(areas, placement, slide.reach_um)
            columns = (
                self.census.add(areas, profiles, placement, interval_mm) if self.census else {}
            )
            placed = placement(points)
        return columns | {f"atlas_{axis}_um": placed[:, k] for k, axis in enumerate("zyx")}


def rank_sections(sections: pd.DataFrame) -> pd.DataFrame:
    """Adds `concern`, in words, and `look_rank`: 1 for the section most worth a look."""
    loads = sections.groupby("marker", sort=False)["load_percent"]
    around = pd.concat([loads.shift(1), loads.shift(-1)], axis=1)
    load = sections["load_percent"]
    high = load > _ODD_LOAD_RATIO * around.max(axis=1, skipna=False) + _LEAST_ODD_PERCENT
    low = _ODD_LOAD_RATIO * load + _LEAST_ODD_PERCENT < around.min(axis=1, skipna=False)
    no_glass = sections["tissue_share"] == 1
    problem = sections.get("problem", pd.Series(index=sections.index, dtype=object)).fillna("")
    concerns = [
        (problem != "", problem),
        (sections["tissue_area_mm2"] == 0, "No tissue was measured."),
        (no_glass & (no_glass.mean() < 0.5), "No glass was found, so all of it counts as tissue."),
        (high, "Its load is far above both its neighbours'."),
        (low, "Its load is far below both its neighbours'."),
    ]
    cases, words = zip(*concerns, strict=True)
    severity = np.select(cases, list(range(len(cases))), len(cases))
    doubt = sections.get("doubt", pd.Series(0, sections.index)).astype(float).fillna(0)
    rank = np.argsort(np.lexsort((-doubt, severity))) + 1
    ranked = sections.assign(look_rank=rank, concern=np.select(cases, words, ""))
    return ranked.drop(columns="problem", errors="ignore")
