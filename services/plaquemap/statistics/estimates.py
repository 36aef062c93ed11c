"""Effects with intervals, for one value per animal or for the sizes of its plaques."""

import math
from dataclasses import astuple, dataclass, fields

import numpy as np
import pandas as pd
from scipy import optimize, special

from plaquemap.statistics.design import Contrast
from plaquemap.statistics.linear_model import testable
from plaquemap.statistics.methods import ALPHA


@dataclass(frozen=True)
class Estimate:
    difference: float = np.nan
    """From the control, or per unit of the predictor; adjusted for the covariates."""
    ci_low: float = np.nan
    ci_high: float = np.nan
    effect_size: float = np.nan
    """Hedges' g: the difference in residual standard deviations, corrected for few animals."""
    t: float = np.nan
    p: float = np.nan


def estimate_each(values: np.ndarray, contrast: Contrast, welch: bool) -> pd.DataFrame:
    """A row for each row of (rows, units) values, which are NaN where not imaged."""
    table = pd.DataFrame(index=range(len(values)))
    for side, suffix in zip(contrast.sides, ("_control", ""), strict=True):
        own = pd.DataFrame(values[:, side], dtype=float)
        table[f"n{suffix}"], table[f"mean{suffix}"] = own.count(axis=1), own.mean(axis=1)
    estimates = [astuple(estimate(row, contrast, welch)) for row in contrast.observe(values)]
    names = [field.name for field in fields(Estimate)]
    return table.join(pd.DataFrame(estimates, columns=names, dtype=float))


def estimate(observations: np.ndarray, contrast: Contrast, welch: bool) -> Estimate:
    """Least squares, with a variance for each group if `welch`."""
    if (covered := _usable(observations, contrast)) is None:
        return Estimate()
    matrix, values = contrast.matrix[covered], observations[covered].astype(float)
    inverse = np.linalg.pinv(matrix)
    squares = (values - matrix @ (inverse @ values)) ** 2
    free = 1 - np.diag(matrix @ inverse)
    difference = inverse[-1] @ values
    if squares.sum() <= 1e-20 * (values @ values):
        return Estimate(difference)
    second = matrix[:, -1] > 0
    groups = [second, ~second] if welch and contrast.arms is not None else [second | ~second]
    degrees = np.array([free[own].sum() for own in groups])
    if degrees.min() < 0.1:
        return Estimate(difference)
    parts = [squares[own].sum() * (inverse[-1, own] ** 2).sum() for own in groups] / degrees
    step = matrix[:, -1].std(ddof=1) if contrast.blocks is not None else 1
    hedges = 1 - 3 / (4 * free.sum() - 1)
    size = hedges * difference * step / math.sqrt(squares.sum() / free.sum())
    return _with_interval(
        difference, parts.sum(), parts.sum() ** 2 / (parts**2 / degrees).sum(), size
    )


def mixed_model(sizes: list[np.ndarray], contrast: Contrast) -> Estimate:
    """Plaque size with the animal as a random factor, by restricted maximum likelihood.

    `sizes` has the plaques of each unit. All fixed terms vary only between units, so the model
    reduces to their means, and the degrees of freedom count animals, as in R's nlme.
    """
    counts = np.array([len(own) or np.nan for own in sizes])
    means = np.array([own.mean() if len(own) else np.nan for own in sizes])
    if (covered := _usable(contrast.observe(means), contrast)) is None:
        return Estimate()
    sampling = 1 / counts[contrast.members]
    used = contrast.members[covered]
    if contrast.baselines is not None:
        sampling += 1 / counts[contrast.baselines]
        used = np.concatenate([used, contrast.baselines[covered]])
    matrix, values = contrast.matrix[covered], contrast.observe(means)[covered]
    within = sum(sizes[unit].var() * counts[unit] for unit in used)
    between_degrees = len(values) - np.linalg.matrix_rank(matrix)
    degrees = (counts[used] - 1).sum() + between_degrees

    def fit(log_ratio: float) -> tuple[float, float, float]:
        """The deviance, effect and its variance, for a variance between animals over within."""
        spreads = np.sqrt(math.exp(log_ratio) + sampling[covered])
        weighted, inverse = matrix / spreads[:, None], np.linalg.pinv(matrix / spreads[:, None])
        effects = inverse @ (values / spreads)
        scale = (within + np.square(values / spreads - weighted @ effects).sum()) / degrees + 1e-300
        singular = np.linalg.svdvals(weighted)[: len(values) - between_degrees]
        deviance = degrees * math.log(scale) + 2 * np.log([*spreads, *singular]).sum()
        return deviance, effects[-1], scale * np.square(inverse[-1]).sum()

    best = optimize.minimize_scalar(lambda x: fit(x)[0], bounds=(-20, 12), method="bounded")
    _, difference, variance = fit(best.x)
    if variance <= 1e-20 * np.nanmax(means) ** 2:
        return Estimate(difference)
    return _with_interval(difference, variance, between_degrees, np.nan)


def _usable(observations: np.ndarray, contrast: Contrast) -> np.ndarray | None:
    """The observations that have a value, if they suffice to tell the effect from the nuisance."""
    covered = ~np.isnan(observations)
    if not testable(covered[None], contrast)[0]:
        return None
    matrix = contrast.matrix[covered]
    return (
        covered if np.linalg.matrix_rank(matrix) > np.linalg.matrix_rank(matrix[:, :-1]) else None
    )


def _with_interval(difference: float, variance: float, degrees: float, size: float) -> Estimate:
    error = math.sqrt(variance)
    margin = error * special.stdtrit(degrees, 1 - ALPHA / 2)
    p = 2 * special.stdtr(degrees, -abs(difference / error))
    return Estimate(
        difference, difference - margin, difference + margin, size, difference / error, p
    )


def outlier_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Grubbs's test within one group: each value's t against the rest, and whether it is out."""
    count, scores = len(values), np.full(len(values), np.nan)
    if count < 4:
        return scores, np.zeros(count, bool)
    for index, value in enumerate(values):
        rest = np.delete(values, index)
        if (spread := rest.std(ddof=1)) > 0:
            scores[index] = (value - rest.mean()) / (spread * math.sqrt(count / (count - 1)))
    return scores, np.abs(scores) > special.stdtrit(count - 2, 1 - ALPHA / 2 / count)
