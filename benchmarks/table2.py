"""Table 2 of Vandenberghe et al. 2018, and what the default finds beside the paper's method.

python -m benchmarks.table2 [--first-seed N]
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.figures import at_least, at_most, record, require, state
from benchmarks.studies import binned, brain_study, corrected_f1, f1, paper_study
from plaquemap.simulate.boolean_poisson import true_load
from plaquemap.statistics.bootstrap import bootstrap_error, kernel_ladder
from plaquemap.statistics.methods import Options
from plaquemap.statistics.smoothing import gaussian, over_tissue, voronoi

PAPER = {
    40: {"binning": (8.26e-5, 0.13), "voronoi": (8.27e-6, 0.44), "gaussian": (4.25e-6, 0.74)},
    80: {"binning": (1.52e-4, 0.07), "voronoi": (2.67e-5, 0.55), "gaussian": (1.44e-5, 0.76)},
    160: {"binning": (3.01e-4, 0.37), "voronoi": (8.14e-5, 0.64), "gaussian": (4.48e-5, 0.73)},
}
LEAST_F1 = {40: 0.78, 80: 0.82, 160: 0.85}
METHODS = {
    "default": Options(permutations=1000),
    "paper's": Options(permutations=1000, method="vandenberghe2018"),
}


def true_error(burdens, expected):
    return np.mean((np.mean([over_tissue(own) for own in burdens], axis=0) - expected) ** 2)


def as_in_the_paper(cohort, truth, expected):
    """Uncorrected tests, with the kernel that has the least bootstrap error over the groups."""
    voxel_um, groups = cohort.grid.voxel_um, (cohort.burdens[:10], cohort.burdens[10:])
    basal_load = np.median(expected)
    ladder = kernel_ladder(cohort.grid)[3:]
    chosen = np.argmin([sum(bootstrap_error(g, voxel_um, k) for g in groups) for k in ladder])
    sides = list(zip(groups, (basal_load, expected), strict=True))
    errors = [
        sum(true_error([gaussian(b, voxel_um, k) for b in own], load) for own, load in sides)
        for k in ladder
    ]
    maps = {
        "binning": cohort.burdens,
        "voronoi": [voronoi(own, voxel_um) for own in cohort.burdens],
        "gaussian": [gaussian(own, voxel_um, ladder[chosen]) for own in cohort.burdens],
    }
    for name, burdens in maps.items():
        values = np.array([over_tissue(own) for own in burdens], float)
        found = stats.ttest_ind(values[:10], values[10:]).pvalue < 0.05
        off = abs(chosen - np.argmin(errors)) if name == "gaussian" else np.nan
        yield name, true_error(burdens[10:], expected), f1(found, truth), off


def repeat_table(rate, seeds):
    expected, rows, scores = binned(true_load(rate)), [], []
    for seed in seeds:
        cohort, truth = paper_study(rate, seed)
        rows += as_in_the_paper(cohort, truth, expected)
        scores.append({name: corrected_f1(cohort, truth, way) for name, way in METHODS.items()})
    table = pd.DataFrame(rows, columns=["maps", "error", "F1", "kernel steps off"])
    table = table.groupby("maps", sort=False).agg(
        {"error": "mean", "F1": "mean", "kernel steps off": "max"}
    )
    table[["paper's error", "paper's F1"]] = list(PAPER[rate].values())
    scores = pd.DataFrame(scores)
    print(f"\nΛ = {rate}\n{table.to_string(float_format='{:.3g}'.format)}")
    print(f"Corrected F1: {describe(scores)}")
    title, steps = f"Λ = {rate}", table["kernel steps off"].max()
    require(f"{title}, the paper's ranking by error", table["error"].is_monotonic_decreasing)
    require(f"{title}, the paper's ranking by F1", table["F1"].is_monotonic_increasing)
    state(f"{title}, steps from the bootstrap's kernel to the best", steps, "", at_most(1))
    state(f"{title}, corrected F1", scores["default"].mean(), "", at_least(LEAST_F1[rate]))


def compare_in_3d(effect, factor, seeds):
    studies = (brain_study(effect, factor, seed) for seed in seeds)
    scores = pd.DataFrame(
        {name: corrected_f1(*study, way) for name, way in METHODS.items()} for study in studies
    )
    title, target = f"3D, {effect}, × {factor}", at_least(scores["paper's"].mean())
    print(f"{title}: {describe(scores)}")
    state(f"{title}, F1 against the paper's method", scores["default"].mean(), "", target)


def describe(scores):
    return ", ".join(f"{name} {own.mean():.3f} ± {own.sem():.3f}" for name, own in scores.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=10)
    first = parser.parse_args().first_seed
    seeds = range(first, first + 10)
    for rate in PAPER:
        repeat_table(rate, seeds)
    for effect in "round", "thin":
        for factor in 0.4, 2:
            compare_in_3d(effect, factor, seeds)


if __name__ == "__main__":
    record(main)
