"""A comparison in words: cautions for its reader, and a methods paragraph for a paper."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version

import pandas as pd

from plaquemap.core.geometry import Grid
from plaquemap.statistics.design import Contrast, Design
from plaquemap.statistics.inference import TFCE_STEP
from plaquemap.statistics.methods import ALPHA, FEWEST_ANIMALS, Options
from plaquemap.statistics.voxelwise import VARIANCE_WIDENING, VoxelTest


def notes(
    design: Design, tests: list[VoxelTest], animals: pd.DataFrame, options: Options
) -> list[str]:
    found = []
    for contrast, test in zip(design.contrasts, tests, strict=True):
        found += [*_too_small(test), *_unequal_spreads(contrast, test, options)]
    found += [
        f"{row.animal} is an outlier in {row.group}, with a whole-brain load of "
        f"{row.load_percent:.3g}%. It stays in every test. Look at its staining and registration."
        for row in animals[animals["outlier"]].itertuples()
    ]
    found += [
        f"{animal} has no imaged tissue, and counts in no test."
        for animal in animals["animal"][animals["load_percent"].isna()]
    ]
    if options.chosen.correction == "fdr":
        found.append(
            "The false discovery rate is a share of voxels: a single cluster may be false."
        )
    return found


def _too_small(test: VoxelTest) -> Iterator[str]:
    maps = test.maps
    if maps.smallest_p >= ALPHA:
        cure = "Add animals" if maps.exhaustive else "Give more --permutations, or add animals"
        yield (
            f"{maps.name} is too small ever to reach significance: with {maps.permutations} "
            f"permutations, the corrected p cannot fall below {maps.smallest_p:.3g}. "
            f"That no cluster was found says nothing. {cure}."
        )


def _unequal_spreads(contrast: Contrast, test: VoxelTest, options: Options) -> Iterator[str]:
    if (ratio := test.unequal_spreads) is None:
        return
    controls, others = map(len, contrast.sides)
    wider, narrower = (others, controls) if ratio > 1 else (controls, others)
    if options.chosen.statistic == "welch":
        outlook = "The test allows for that, but its p-values are then approximate."
    else:
        outlook = "Student's t does not allow for that: prefer --statistic welch."
    if wider < narrower:
        outlook = (
            f"With the smaller group the more variable, false clusters become likelier. {outlook}"
        )
    yield (
        f"{contrast.name} has unequal variances: the standard deviation among the {wider} "
        f"{'other animals' if ratio > 1 else 'controls'} is {max(ratio, 1 / ratio):.1f} times that "
        f"among the {narrower} {'controls' if ratio > 1 else 'other animals'}. {outlook}"
    )


def methods(
    design: Design, tests: list[VoxelTest], grid: Grid, kernel_um: float | None, options: Options
) -> str:
    sizes = Counter(unit.group for unit in design.units)
    groups = "; ".join(f"{group}, n = {count}" for group, count in sizes.items())
    voxel = " × ".join(f"{v:.3g}" for v, n in zip(grid.voxel_um, grid.shape, strict=True) if n > 1)
    folded = ", with the hemispheres folded together" if options.fold_hemispheres else ""
    sentences = [
        f"Burden was compared with plaquemap {version('plaquemap')}, with the animal as the unit "
        f"({groups}). It was taken as deposit over imaged tissue in voxels of {voxel} µm{folded}.",
        _smoothing(kernel_um, options),
        *(_test(c, test, options) for c, test in zip(design.contrasts, tests, strict=True)),
        f"The covariates were {', '.join(design.covariates)} (Freedman and Lane's method)."
        * bool(design.covariates),
        f"A voxel was tested where at least {FEWEST_ANIMALS} animals of each group were imaged."
        * (design.contrasts[0].blocks is None),
        _variance_smoothing(kernel_um, options),
        _correction(design, options),
        f"Corrected p-values were multiplied by {len(tests)}, the number of contrasts."
        * (len(tests) > 1),
        "Regional loads were tested unsmoothed, and corrected over regions by the largest t.",
        "Within clusters, plaque counts (t-test) and sizes (linear mixed model, with the animal as "
        "a random factor) describe the difference and are not independent evidence for it.",
    ]
    return " ".join(filter(None, sentences))


def _smoothing(kernel_um: float | None, options: Options) -> str:
    if kernel_um is None:
        voronoi = options.chosen.smoothing == "voronoi"
        return "Maps were averaged over the plaques' Voronoi cells." if voronoi else ""
    kernel = f"a Gaussian kernel of σ = {kernel_um:.0f} µm"
    if not options.kernel:
        kernel += ", chosen blind to the groups by bootstrap error (Vandenberghe et al. 2018)"
    if options.chosen.smoothing == "gaussian":
        return f"Maps were smoothed within the tissue by {kernel}."
    if not options.kernel:
        kernel += ", and narrowed if plaques were plentiful"
    return (
        "Maps were smoothed by one edge-preserving adaptive filter, "
        f"guided by the mean of all animals under {kernel}."
    )


def _test(contrast: Contrast, test: VoxelTest, options: Options) -> str:
    welch, maps = options.chosen.statistic == "welch", test.maps
    if contrast.arms is not None:
        statistic = "Welch's t" if welch else "Student's t"
    else:
        statistic = "a paired t" if contrast.blocks is None else "the t of a linear slope"
    moves = "permutations" if contrast.baselines is None else "sign flips"
    count = f"all {maps.permutations} {moves}"
    if not maps.exhaustive:
        count = f"{maps.permutations} random {moves} (seed {options.seed})"
    scale = " on the square root of burden" if welch else ""
    return f"For {contrast.name}, {statistic}{scale} was tested in both directions with {count}."


def _correction(design: Design, options: Options) -> str:
    method = options.chosen
    family = f"The family-wise error was held at {ALPHA}"
    sentence = {
        "cluster-mass": f"{family} by cluster mass: the sum of |t| over voxels of one sign that "
        f"share a face and pass the critical t of two-tailed p = {method.cluster_forming_p}.",
        "tfce": f"{family} by threshold-free cluster enhancement "
        f"(E = 0.5, H = 2, step {TFCE_STEP}).",
        "max-t": f"{family} by the largest |t|.",
        "fdr": f"The false discovery rate was held at {ALPHA} by Benjamini and Hochberg's method.",
    }[method.correction]
    if method.step_down and method.correction == "cluster-mass":
        sentence += " Each cluster was judged without the significant ones that outweigh it."
    if method.statistic == "welch" and any(c.arms is not None for c in design.contrasts):
        sentence += (
            " Where the groups' variances differed, the permutations were repeated with residuals "
            "scaled to each group's variance, and the larger p was kept."
        )
    return sentence


def _variance_smoothing(kernel_um: float | None, options: Options) -> str:
    if not (kernel_um and options.chosen.smooth_variance):
        return ""
    return (
        "Before correction, each t was weighted towards the variance of its surroundings "
        f"(σ = {VARIANCE_WIDENING * kernel_um:.0f} µm), again blind to the groups."
    )
