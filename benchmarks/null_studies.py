"""How often each method finds a cluster where there is none, with 10 animals against 5.

python -m benchmarks.null_studies [SCENARIO ...] [--studies 500]
"""

import argparse
from collections import Counter

import numpy as np
from scipy import stats

from benchmarks.figures import at_most, record, state
from benchmarks.studies import cohort_of, layered_brain
from plaquemap.core.geometry import Grid
from plaquemap.simulate.cohorts import simulate_animal
from plaquemap.simulate.fields import smooth_field
from plaquemap.statistics.animals import Animals
from plaquemap.statistics.bootstrap import best_kernel
from plaquemap.statistics.burden_maps import map_burden
from plaquemap.statistics.cohort import BIN_UM, Burden
from plaquemap.statistics.design import make_design
from plaquemap.statistics.methods import ALPHA, METHODS, Options
from plaquemap.statistics.relabelling import relabel
from plaquemap.statistics.voxelwise import VoxelTester

GRID = Grid((18, 14, 16), (BIN_UM,) * 3)
DENSITY = layered_brain(GRID.shape)[0]
TISSUE = (DENSITY > 0).astype(np.float32)
GROUPS = ["control"] * 10 + ["treated"] * 5
TABLE_1_SD = np.repeat([0.09, 0.46], [10, 5])
PERMUTATIONS = dict.fromkeys(METHODS, 61) | {"fdr": 640}
"""With 61, an exact test errs in 3 of 61, or 4.9%. FDR needs finer p-values to find anything."""
WARNED = "warned of unequal variances"


def plaques(rng, factors, patchiness=0.15):
    loads = (simulate_animal(rng, GRID, DENSITY * f, patchiness).load for f in factors)
    return [Burden(load, TISSUE) for load in loads]


def alike(rng):
    return cohort_of(GROUPS, plaques(rng, rng.lognormal(0, 0.15, 15)))


def covariate(rng):
    """The smaller group is older, and burden grows with age."""
    ages = rng.normal(np.repeat([10, 11], [10, 5]), 1)
    factors = (1 + 0.15 * (ages - 10)) * rng.lognormal(0, 0.15, 15)
    return cohort_of(GROUPS, plaques(rng, factors), [{"age": age} for age in ages])


def skewed(rng):
    return cohort_of(GROUPS, plaques(rng, rng.lognormal(0, 1, 15), patchiness=0.8))


def mostly_zero(rng):
    """About 15 plaques in an animal, and none at all in some."""
    return cohort_of(GROUPS, plaques(rng, rng.exponential(0.04, 15)))


def skewed_covariate(rng):
    """Few plaques, in numbers that vary severalfold, and twice as many in females."""
    female = np.array([1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0])
    factors = rng.lognormal(-2.5, 0.8, 15) * (1 + female)
    return cohort_of(GROUPS, plaques(rng, factors), [{"sex": "mf"[sex]} for sex in female])


def missing_hemisphere(rng):
    burdens = plaques(rng, rng.lognormal(0, 0.15, 15))
    kept = np.arange(GRID.shape[2]) < GRID.shape[2] // 2
    burdens[-1] = Burden(burdens[-1].load * kept, TISSUE * kept)
    return cohort_of(GROUPS, burdens)


def unequal_animals(rng):
    """Table 1's SDs, normal, between whole animals. The mean of 1.5 keeps loads above 0."""
    return cohort_of(GROUPS, plaques(rng, rng.normal(1.5, TABLE_1_SD).clip(min=0)))


def unequal_voxels(rng):
    """The same, drawn anew every few voxels."""
    loads = ((1.5 + sd * smooth_field(rng, GRID.shape, 2)).clip(min=0) for sd in TABLE_1_SD)
    return cohort_of(GROUPS, [Burden((load * TISSUE / 100).astype("f4"), TISSUE) for load in loads])


def unequal_skewed(rng):
    """Table 1's SDs around its mean of 0.51, as gammas: the means are equal, the medians not."""
    factors = rng.gamma((0.51 / TABLE_1_SD) ** 2, TABLE_1_SD**2 / 0.51) / 0.51
    return cohort_of(GROUPS, plaques(rng, factors))


EXCHANGEABLE = alike, covariate, skewed, mostly_zero, skewed_covariate, missing_hemisphere
SCENARIOS = {
    f.__name__: f for f in (*EXCHANGEABLE, unequal_animals, unequal_voxels, unequal_skewed)
}


def methods_that_find(cohort, seed):
    design = make_design(cohort.rows, Options(covariates=tuple(cohort.rows[0].values)))
    animals, contrast = Animals(cohort, design.units), design.contrasts[0]
    maps = {"adaptive": map_burden(animals, "adaptive", None, 2)}
    maps["gaussian"] = map_burden(animals, "gaussian", best_kernel(maps["adaptive"].bootstrap), 2)
    for name, method in METHODS.items():
        relabellings = relabel(contrast, PERMUTATIONS[name], seed)
        test = VoxelTester(maps[method.smoothing], method).test(contrast, relabellings)
        if len(test.masses):
            yield name
        if name == Options().method and test.unequal_spreads:
            yield WARNED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), metavar="SCENARIO")
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    studies = arguments.studies
    # A method whose rate is 5% goes over this once in 500 times; there are 38 such checks.
    target = at_most(stats.binom.isf(0.002, studies, ALPHA) / studies)
    for name in arguments.scenarios:
        false = Counter()
        for seed in range(arguments.first_seed, arguments.first_seed + studies):
            rng = np.random.default_rng([seed, *name.encode()])
            false.update(methods_that_find(SCENARIOS[name](rng), seed))
        held = METHODS if SCENARIOS[name] in EXCHANGEABLE else METHODS.keys() - {"vandenberghe2018"}
        for method in METHODS:
            judged = method in held and SCENARIOS[name] is not unequal_skewed
            figure = f"{name}, {method}, studies with a false cluster"
            state(figure, false[method] / studies, "%", target if judged else None)
        state(f"{name}, studies {WARNED}", false[WARNED] / studies, "%")


if __name__ == "__main__":
    record(main)
