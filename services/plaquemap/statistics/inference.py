"""Corrected p-values from relabellings: cluster mass, TFCE, max-t and the false discovery rate."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from plaquemap.statistics.clustering import enhance, find_neighbours, label_signs, largest_masses
from plaquemap.statistics.design import Contrast
from plaquemap.statistics.linear_model import LinearModel, testable
from plaquemap.statistics.methods import Method
from plaquemap.statistics.relabelling import Relabellings

TFCE_STEP = 0.1
# Relabellings that tie with the study, but for rounding, must count against it.
_TIE = 1 - 1e-4
_EQUAL_SPREADS = 1.05

Batches = Iterable[tuple[np.ndarray, int]]


@dataclass(frozen=True)
class Inference:
    """The arrays have an entry for each voxel of the mask."""

    tested: np.ndarray
    t: np.ndarray
    scores: np.ndarray
    """t, rescaled to the degrees of freedom of a voxel that all animals cover."""
    p: np.ndarray
    spread_ratio: float
    """The residual standard deviation of the other group over the control's; 1 without groups."""


def infer(
    values: np.ndarray,
    mask: np.ndarray,
    contrast: Contrast,
    method: Method,
    relabellings: Relabellings,
    progress: bool = False,
) -> Inference:
    """Test (voxels of the mask, observations) values, which are NaN where not imaged.

    Plain relabelling is exact if the groups are alike in every way, but too lenient if they differ
    in variance. So Welch's t must also stand out among relabellings that keep each group's spread.
    """
    tested = testable(~np.isnan(values), contrast)
    model = LinearModel(values, contrast, method.statistic == "welch")
    level = method.cluster_forming_p
    scores = next(model.scores(relabellings, level))[0][:, 0].copy()
    correct = _CORRECTIONS[method.correction]
    observed = _Observed(scores, tested, mask, model.threshold(level))

    def batches() -> Iterator[tuple[np.ndarray, int]]:
        with tqdm(desc="permutations", total=len(relabellings), disable=not progress) as bar:
            for maps, count in model.scores(relabellings, level):
                yield maps, count
                bar.update(count)

    t, p = model.t(), correct(observed, batches())
    ratio = 1.0 if contrast.arms is None else model.spread_ratio()
    if method.statistic == "welch" and max(ratio, 1 / ratio) > _EQUAL_SPREADS:
        model.keep_spreads(ratio)
        p = np.maximum(p, correct(observed, batches()))
    return Inference(tested, t, scores, np.maximum(p, relabellings.smallest_p), ratio)


@dataclass(frozen=True)
class _Observed:
    scores: np.ndarray
    tested: np.ndarray
    mask: np.ndarray
    threshold: float


def _cluster_mass(observed: _Observed, batches: Batches) -> np.ndarray:
    scores, threshold = observed.scores, np.float32(observed.threshold)
    labels = label_signs(np.sign(scores) * (np.abs(scores) > threshold), observed.mask)
    masses = np.bincount(labels, np.abs(scores) * (labels > 0))
    neighbours = find_neighbours(observed.mask)
    largest = [largest_masses(maps, threshold, neighbours)[:count] for maps, count in batches]
    return _share_reaching(masses, np.concatenate(largest))[labels]


def _tfce(observed: _Observed, batches: Batches) -> np.ndarray:
    neighbours = find_neighbours(observed.mask)
    largest = [
        enhance(maps[:, lane].copy(), TFCE_STEP, neighbours).max()
        for maps, count in batches
        for lane in range(count)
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
