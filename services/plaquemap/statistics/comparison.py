"""A cohort's whole comparison, from its binned maps to the tables."""

import numpy as np
import pandas as pd

from plaquemap.statistics import wording
from plaquemap.statistics.animals import Animals, Fold
from plaquemap.statistics.burden_maps import map_burden
from plaquemap.statistics.cluster_tables import describe_clusters, name_units
from plaquemap.statistics.cohort import Cohort
from plaquemap.statistics.design import Design, make_design
from plaquemap.statistics.estimates import estimate_each, outlier_scores
from plaquemap.statistics.methods import Options
from plaquemap.statistics.regions import RegionLoads, compare_regions, measure_regions
from plaquemap.statistics.relabelling import relabel
from plaquemap.statistics.results import Comparison
from plaquemap.statistics.voxelwise import VoxelTest, VoxelTester


def compare_cohort(cohort: Cohort, options: Options, progress: bool = False) -> Comparison:
    design, method = make_design(cohort.rows, options), options.chosen
    family, welch = len(design.contrasts), method.statistic == "welch"
    fold = Fold.of(cohort) if options.fold_hemispheres else None
    animals = Animals(cohort, design.units, fold)
    burden = map_burden(animals, method.smoothing, options.kernel, groups=family + 1)
    tester = VoxelTester(burden, method, fold, family, progress)
    loads = measure_regions(cohort, design.units, sides=fold is None)
    tests: list[VoxelTest] = []
    totals, regions, clusters = [], [], []
    for contrast in design.contrasts:
        relabellings = relabel(contrast, options.permutations, options.seed)
        test = tester.test(contrast, relabellings, 1 + sum(len(done.masses) for done in tests))
        tests.append(test)
        totals.append(estimate_each(loads.load_percent[[loads.whole]], contrast, welch))
        regions.append(compare_regions(loads, contrast, method, relabellings, family))
        clusters.append(
            describe_clusters(test.maps, test.masses, cohort, design.units, contrast, welch)
        )
    by_animal = _animals(design, loads)
    return Comparison(
        contrasts=[test.maps for test in tests],
        totals=_stack(design, totals),
        animals=by_animal,
        clusters=_stack(design, [tables.clusters for tables in clusters]),
        cluster_regions=_stack(design, [tables.regions for tables in clusters]),
        cluster_animals=_stack(design, [tables.animals for tables in clusters]),
        regions=_stack(design, regions),
        bootstrap=burden.bootstrap,
        kernel_um=burden.kernel_um,
        notes=wording.notes(design, tests, by_animal, options),
        methods=wording.methods(design, tests, cohort.grid, burden.kernel_um, options),
    )


def _stack(design: Design, tables: list[pd.DataFrame]) -> pd.DataFrame:
    for contrast, table in zip(design.contrasts, tables, strict=True):
        table.insert(0, "contrast", contrast.name)
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _animals(design: Design, loads: RegionLoads) -> pd.DataFrame:
    table = name_units(design.units).assign(
        load_percent=loads.load_percent[loads.whole],
        tissue_mm3=loads.tissue_mm3[loads.whole],
        outlier_score=np.nan,
        outlier=False,
    )
    for _, own in table["load_percent"].dropna().groupby(table["group"]):
        scores, outlying = outlier_scores(np.sqrt(own.to_numpy()))
        table.loc[own.index, "outlier_score"], table.loc[own.index, "outlier"] = scores, outlying
    return table
