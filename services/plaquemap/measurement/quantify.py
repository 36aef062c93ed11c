"""From what was found in a sample to the tables and maps that a run reports."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from plaquemap.core.atlas import ATLAS_ORIENTATION, Atlas, Structure
from plaquemap.core.findings import Findings
from plaquemap.core.geometry import Volume
from plaquemap.core.quantities import Quantities
from plaquemap.measurement.burden import SIZE_CLASSES, burden_columns, size_classes
from plaquemap.measurement.depth import DepthProfile
from plaquemap.measurement.region_tree import RegionTree, resolve_regions

if TYPE_CHECKING:
    from plaquemap.core.alignment import CarriedAtlas

__all__ = ["quantify", "resolve_regions"]


def quantify(
    findings: Sequence[Findings],
    tissue: Volume,
    atlas: Atlas | None = None,
    carried: CarriedAtlas | None = None,
    exclude_regions: Iterable[str | int] = (),
    unmasked: Volume | None = None,
) -> Quantities:
    """Measure the burden of each marker: in all, against depth and, with an atlas, per region.

    `tissue` is the share of each overview voxel that is imaged tissue, deposits included.
    `carried` is `atlas` on that same grid. `exclude_regions` holds acronyms, names or ids.
    `unmasked` is the tissue before a user's mask was taken out of it.
    """
    if atlas is None:
        return _measure_sample(findings, DepthProfile(tissue, None, unmasked))
    if carried is None or carried.annotation.grid.shape != tissue.grid.shape:
        raise ValueError("An atlas must come with its labels carried onto the tissue's grid.")
    return _measure_in_atlas(
        findings, tissue, atlas, carried, resolve_regions(atlas, exclude_regions), unmasked
    )


def _measure_sample(findings: Sequence[Findings], profile: DepthProfile) -> Quantities:
    objects, summary, depth = [], [], []
    for found in findings:
        objects.append(
            found.objects.assign(
                size_class=pd.Categorical.from_codes(size_classes(found.objects), SIZE_CLASSES),
                depth_um=profile.object_depths_um(found.objects),
            )
        )
        tally = profile.tally(found)
        whole = burden_columns(tally.sum().to_frame().T)
        summary.append(whole.assign(median_volume_um3=found.objects["volume_um3"].median()))
        depth.append(profile.table(tally))
    return Quantities(*(_by_marker(findings, tables) for tables in (objects, summary, depth)))


def _measure_in_atlas(
    findings: Sequence[Findings],
    tissue: Volume,
    atlas: Atlas,
    carried: CarriedAtlas,
    excluded: tuple[Structure, ...],
    unmasked: Volume | None,
) -> Quantities:
    # These bring in SciPy, which takes longer to import than a run without an atlas to measure.
    from plaquemap.measurement.atlas_maps import clear_unmeasured_side, map_coverage, map_load
    from plaquemap.measurement.regions import RegionCensus

    coverage = map_coverage(tissue, atlas.grid, carried.alignment.to_sample)
    clear_unmeasured_side(coverage, atlas, carried)
    census = RegionCensus(RegionTree(atlas.structures, excluded), tissue, atlas, carried, coverage)
    left_out = census.excluded_cells() if excluded else None
    sample = _measure_sample(findings, DepthProfile(tissue, left_out, unmasked))
    regions = _by_marker(findings, [census.table(found) for found in findings])
    objects = sample.objects.assign(**census.locate(sample.objects))
    loads = {}
    for found in findings:
        load = map_load(found.footprints, tissue.grid, atlas.grid, carried.alignment.to_target)
        clear_unmeasured_side(load, atlas, carried)
        # The two maps are interpolated differently, yet load / coverage must never pass 1.
        np.maximum(coverage, load, out=coverage)
        loads[found.marker] = Volume(load, atlas.grid, ATLAS_ORIENTATION)
    return replace(
        sample,
        objects=objects,
        regions=regions,
        loads=loads,
        coverage=Volume(coverage, atlas.grid, ATLAS_ORIENTATION),
        excluded=excluded,
    )


def _by_marker(findings: Sequence[Findings], tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stack one table per marker, under a first column that names the marker."""
    table = pd.concat(tables, ignore_index=True)
    codes = np.repeat(np.arange(len(tables)), [len(part) for part in tables])
    table.insert(0, "marker", pd.Categorical.from_codes(codes, [f.marker for f in findings]))
    return table
