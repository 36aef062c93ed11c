"""Measuring one marker's sections, one at a time, so that memory follows the section."""

from collections.abc import Iterable, Iterator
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
from plaquemap.measurement.section_regions import NameRegions, SectionCensus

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
        self._intervals_mm: list[float] = []
        self.maps = SectionMaps(target) if target else None
        self.census = (
            SectionCensus(RegionTree(atlas.structures, excluded), atlas) if atlas else None
        )

    def add(
        self,
        slide: Slide,
        areas: Areas,
        profiles: Iterable[pd.DataFrame],
        placement: Placement | None,
    ) -> Iterator[pd.DataFrame]:
        """Takes a section's profiles in parts, and gives their rows of the object table."""
        interval_um, z_um = sum(slide.reach_um), slide.position_um
        if not self._positions_known:
            z_um = np.nan
            # The positions count sections, and only the target tells how far apart those are.
            if self.maps:
                interval_um *= np.linalg.norm(placement.mapping.affine[:3, 0]) if placement else 0
        name_regions = self._place(slide, areas, placement, interval_um / 1000)
        before = self._count
        for part in profiles:
            objects = part.assign(section=slide.name, **self._where(part, placement, name_regions))
            objects.insert(0, "z_um", z_um)
            objects.insert(0, "id", before + part["label"])
            self._count += len(part)
            yield objects
        self._sums.append([self._count - before, *(getattr(areas, n).sum() for n in SUMS[1:])])
        self._intervals_mm.append(interval_um / 1000)
        self._rows.append(
            {
                "section": slide.name,
                "number": slide.number,
                "position_um": z_um,
                "thickness_um": slide.thickness_um or np.nan,
                "interval_um": interval_um if self._positions_known or placement else np.nan,
                "batch": slide.batch,
            }
        )

    def sections(self) -> pd.DataFrame:
        burden = burden_columns(weighed(pd.DataFrame(self._sums, columns=SUMS), 1), False)
        volumes = ["tissue_volume_mm3", "object_volume_mm3"]
        return pd.concat([pd.DataFrame(self._rows), burden.drop(columns=volumes)], axis=1)

    def summary(self, one_slide: bool) -> pd.DataFrame:
        table = weighed(pd.DataFrame(self._sums, columns=SUMS), np.array(self._intervals_mm))
        known = bool(self.maps) or (self._positions_known and not one_slide)
        burden = burden_columns(table.sum().to_frame().T, known)
        burden.insert(0, "sections", len(self._rows))
        return burden

    def _place(
        self, slide: Slide, areas: Areas, placement: Placement | None, interval_mm: float
    ) -> NameRegions | None:
        if self.maps and placement:
            self.maps.add(areas, placement, slide.reach_um)
        if self.census and placement:
            return self.census.add(areas, placement, interval_mm)
        return self.census.unplaced if self.census else None

    def _where(
        self, profiles: pd.DataFrame, placement: Placement | None, name_regions: NameRegions | None
    ) -> dict[str, Any]:
        if self.maps is None:
            return {}
        points = profiles[["y_um", "x_um"]].to_numpy()
        placed = placement(points) if placement else np.full((len(points), 3), np.nan)
        named = name_regions(points) if name_regions else {}
        return named | {f"atlas_{axis}_um": placed[:, k] for k, axis in enumerate("zyx")}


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
