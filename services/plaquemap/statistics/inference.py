"""Corrected p-values from relabellings: cluster mass, TFCE, max-t and the false discovery rate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from plaquemap.statistics.clustering import ZONES, find_neighbours, label_signs, largest_masses
from plaquemap.statistics.cohort import Burden
from plaquemap.statistics.design import Contrast
from plaquemap.statistics.lanes import unpack
from plaquemap.statistics.linear_model import LinearModel, testable
from plaquemap.statistics.methods import Method
from plaquemap.statistics.relabelling import Relabellings
from plaquemap.statistics.smoothing import blur, over_tissue
from plaquemap.statistics.tfce import enhance

TFCE_STEP = 0.1
# Relabellings that tie with the study, but for rounding, must count against it.
_TIE = 1 - 1e-4
_EQUAL_SPREADS = 1.05
_SHARE_SMOOTHED, _ROOT = 0.7, 1 / 8

Batches = Iterable[tuple[np.ndarray, int]]


@dataclass(frozen=True)
class Inference:
    """The arrays have an entry for each voxel of the mask."""

    tested: np.ndarray
    t: np.ndarray
    scores: np.ndarray
    """t, rescaled to the degrees of freedom of a voxel that all animals cover, and weighted."""
    p: np.ndarray
    spread_ratio: float
    """The residual standard deviation of the other group over the control's; 1 without groups."""


def infer(
    values: np.ndarray,
    mask: np.ndarray,
    contrast: Contrast,
    method: Method,
    relabellings: Relabellings,
    variance_sigmas: Sequence[float] | None = None,
    progress: bool = False,
) -> Inference:
    """Test (voxels of the mask, observations) values, which are NaN where not imaged.

    Plain relabelling is exact if the groups are alike in every way, but too lenient if they differ
    in variance. So Welch's t must also stand out among relabellings that keep each group's spread.
    """
    tested = testable(~np.isnan(values), contrast)
    model = LinearModel(values, contrast, method.statistic == "welch")
    t = model.t()
    if variance_sigmas is not None:
        model.weigh(_variance_weights(model.variances(), mask, variance_sigmas))
    level = method.cluster_forming_p
    scores = next(model.scores(relabellings, level))[0][:, 0].copy()
    correct = _CORRECTIONS[method.correction]
    observed = _Observed(scores, tested, mask, model.threshold(level), method.step_down)

    def batches() -> Iterator[tuple[np.ndarray, int]]:
        with tqdm(desc="permutations", total=len(relabellings), disable=not progress) as bar:
            for maps, count in model.scores(relabellings, level):
                yield maps, count
                bar.update(count)

    p = correct(observed, batches())
    ratio = 1.0 if contrast.arms is None else model.spread_ratio()
    if method.statistic == "welch" and max(ratio, 1 / ratio) > _EQUAL_SPREADS:
        model.keep_spreads(ratio)
        p = np.maximum(p, correct(observed, batches()))
    return Inference(tested, t, scores, np.maximum(p, relabellings.smallest_p), ratio)


def _variance_weights(
    variances: np.ndarray, mask: np.ndarray, sigmas: Sequence[float]
) -> np.ndarray:
    """Factors on t that replace most of a voxel's own variance with that of its surroundings.

    From few animals, a variance is often small by chance. These variances are taken around the
    null model, so no label enters them, and averaged as roots, so that no one voxel rules.
    """
    roots, counted = np.zeros((2, *mask.shape), np.float32)
    roots[mask], counted[mask] = variances**_ROOT, variances > 0
    around = over_tissue(Burden(blur(roots, sigmas), blur(counted, sigmas)))
    return over_tissue(Burden(roots, around))[mask] ** (_SHARE_SMOOTHED / 2 / _ROOT)


@dataclass(frozen=True)
class _Observed:
    scores: np.ndarray
    tested: np.ndarray
    mask: np.ndarray
    threshold: float
    step_down: bool


def _cluster_mass(observed: _Observed, batches: Batches) -> np.ndarray:
    """Stepping down, a cluster is judged in a brain without the heavier ones, and only if they
    were significant. Otherwise a strong effect fattens the null and hides a weaker one.
    """
    scores, threshold = observed.scores, np.float32(observed.threshold)
    labels = label_signs(np.sign(scores) * (np.abs(scores) > threshold), observed.mask)
    masses = np.bincount(labels, np.abs(scores) * (labels > 0))
    order = np.argsort(-masses, kind="stable")
    steps = np.argsort(order).clip(max=ZONES) * observed.step_down
    zones = np.where(labels > 0, steps[labels], ZONES).astype(np.int8)
    neighbours = find_neighbours(observed.mask)
    null = np.concatenate(
        [largest_masses(maps, threshold, neighbours, zones)[:count] for maps, count in batches]
    )
    p = np.empty(len(masses))
    for step in np.unique(steps):
        p[steps == step] = _share_reaching(masses[steps == step], null[:, step])
    p[order] = np.maximum.accumulate(p[order])
    return p[labels]


def _tfce(observed: _Observed, batches: Batches) -> np.ndarray:
    neighbours = find_neighbours(observed.mask)
    largest = [
        enhance(scores, TFCE_STEP, neighbours).max()
        for maps, count in batches
        for scores in unpack(maps)[:count]
    ]
    return _share_reaching(enhance(observed.scores, TFCE_STEP, neighbours), np.array(largest))


def _max_t(observed: _Observed, batches: Batches) -> np.ndarray:
    largest = [np.maximum(maps.max(axis=0), -maps.min(axis=0))[:count] for maps, count in batches]
    return _share_reaching(np.abs(observed.scores), np.concatenate(largest))


def _fdr(observed: _Observed, batches: Batches) -> np.ndarray:
    """Benjamini and Hochberg's adjustment of each voxel's own permutation p."""
    from scipy.stats import false_discovery_control  # scipy.stats is slow to import

    heights = np.abs(observed.scores)[:, None] * _TIE
    reached, total = np.zeros(len(heights)), 0
    for maps, count in batches:
        reached += np.count_nonzero(np.abs(maps, out=maps)[:, :count] >= heights, axis=1)
        total += count
    q = np.ones(len(heights))
    q[observed.tested] = false_discovery_control(reached[observed.tested].clip(min=1) / total)
    return q


def _share_reaching(values: np.ndarray, null: np.ndarray) -> np.ndarray:
    return (len(null) - np.searchsorted(np.sort(null), values * _TIE)) / len(null)


_CORRECTIONS: dict[str, Callable[[_Observed, Batches], np.ndarray]] = {
    "cluster-mass": _cluster_mass,
    "tfce": _tfce,
    "max-t": _max_t,
    "fdr": _fdr,
}
