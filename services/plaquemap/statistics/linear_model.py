"""A contrast fitted at many voxels, with gaps, under any number of relabellings."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import special

from plaquemap.statistics.design import FEWEST_DEGREES, Contrast
from plaquemap.statistics.lanes import LANES, allocate
from plaquemap.statistics.methods import FEWEST_ANIMALS
from plaquemap.statistics.relabelling import Relabellings, relabel
from plaquemap.statistics.t_kernel import Batch, Voxels, fill_t

_ROWS_AT_ONCE = 2**15
_LARGEST_SPREAD_RATIO = 20


def testable(covered: np.ndarray, contrast: Contrast) -> np.ndarray:
    """Which rows of (voxels, observations) have enough animals."""
    enough = covered.sum(axis=1) >= contrast.matrix.shape[1] + FEWEST_DEGREES
    if contrast.arms is not None:
        for arm in contrast.arms, ~contrast.arms:
            enough &= covered[:, arm].sum(axis=1) >= FEWEST_ANIMALS
    return enough


class LinearModel:
    """Freedman and Lane's scheme: what is relabelled is the residuals of the nuisance terms.

    An animal's gaps go with it, and the rule of three covered animals applies anew each time.
    """

    def __init__(self, values: np.ndarray, contrast: Contrast, welch: bool) -> None:
        """`values` is (voxels, observations), and NaN where an animal was not imaged."""
        self.contrast = contrast
        self._welch = welch and contrast.arms is not None
        covered = ~np.isnan(values)
        packed = np.packbits(covered, axis=1)
        order = np.lexsort(packed.T)
        changes = np.diff(packed[order], axis=0).any(axis=1)
        starts = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(values)]])
        self._patterns = covered[order[starts[:-1]]]
        animals = np.argsort(~self._patterns, axis=1, kind="stable").astype(np.uint32)
        residuals = np.ascontiguousarray(values[order], np.float32)
        weights, counts = np.ones(len(values), np.float32), self._patterns.sum(axis=1)
        self._voxels = Voxels(residuals, order, weights, starts, animals, counts)
        self._spreads = np.ones(values.shape[1], np.float32)
        self._remove_nuisance()

    def t(self) -> np.ndarray:
        """Of the study as it was."""
        return next(self._maps(relabel(self.contrast, 1, 0), np.ones(1)))[0][:, 0].copy()

    def scores(self, relabellings: Relabellings, p: float) -> Iterator[tuple[np.ndarray, int]]:
        """(voxels, LANES) arrays, each overwriting the last, and how many of the lanes count.

        A score is t, rescaled so that a two-sided `p` lies at `threshold(p)` whatever the voxel's
        own degrees of freedom. For Student's t with all animals covered, it is t itself.
        """
        return self._maps(relabellings, _quantile_series(p) / self.threshold(p))

    def threshold(self, p: float) -> float:
        observations, columns = self.contrast.matrix.shape
        return float(np.polyval(_quantile_series(p), 1 / (observations - columns)))

    def variances(self) -> np.ndarray:
        """Around the nuisance terms alone."""
        voxels = self._voxels
        degrees = np.repeat(
            voxels.counts + 1 - self.contrast.matrix.shape[1], np.diff(voxels.starts)
        )
        variances = np.empty(len(voxels.rows))
        squares = np.einsum("va,va->v", voxels.residuals, voxels.residuals)
        variances[voxels.rows] = squares / degrees.clip(min=1)
        return variances

    def weigh(self, weights: np.ndarray) -> None:
        """From now on, multiply each voxel's t by its weight."""
        self._voxels.weights[:] = weights[self._voxels.rows]

    def spread_ratio(self) -> float:
        """The second group's residual standard deviation over the first's, over all voxels."""
        squares, degrees = np.zeros((2, len(self._spreads)))
        for covered, rows in self._pieces():
            matrix = self.contrast.matrix[covered]
            unexplained = np.eye(len(matrix)) - matrix @ np.linalg.pinv(matrix)
            errors = (rows[:, covered] * self._spreads[covered]) @ unexplained
            squares[covered] += np.square(errors).sum(axis=0)
            degrees[covered] += len(rows) * np.diag(unexplained)
        arms = self.contrast.matrix[:, -1] > 0
        first, second = (squares[arm].sum() * degrees[~arm].sum() + 1e-300 for arm in (~arms, arms))
        limit = _LARGEST_SPREAD_RATIO**2
        return float(np.sqrt(np.clip(second, first / limit, first * limit) / first))

    def keep_spreads(self, ratio: float) -> None:
        """From now on, scale each residual to the spread of the group that it is moved to."""
        spreads = np.where(self.contrast.matrix[:, -1] > 0, ratio, 1).astype(np.float32)
        self._voxels.residuals[:] *= self._spreads / spreads
        self._spreads = spreads
        self._remove_nuisance()

    def _pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for covered, (start, stop) in zip(
            self._patterns, pairwise(self._voxels.starts), strict=True
        ):
            for first in range(start, stop, _ROWS_AT_ONCE):
                yield covered, self._voxels.residuals[first : min(first + _ROWS_AT_ONCE, stop)]

    def _remove_nuisance(self) -> None:
        for covered, rows in self._pieces():
            nuisance = self.contrast.matrix[covered, :-1] / self._spreads[covered, None]
            values = rows[:, covered].astype(float)
            rest = values - values @ np.linalg.pinv(nuisance).T @ nuisance.T
            # Where the nuisance explains everything, t would be a ratio of rounding errors.
            rest[np.square(rest).sum(axis=1) < 1e-12 * np.square(values).sum(axis=1)] = 0
            rows[:, covered], rows[:, ~covered] = rest, 0

    def _maps(
        self, relabellings: Relabellings, series: np.ndarray
    ) -> Iterator[tuple[np.ndarray, int]]:
        two_groups = self.contrast.arms is not None
        matrix = self.contrast.matrix / np.abs(self.contrast.matrix).max(axis=0)
        out = allocate(len(self._voxels.rows))
        sizes = matrix.size, len(matrix), len(matrix), matrix.size, matrix.shape[1]
        batch = Batch(*map(allocate, sizes))
        for first in range(0, len(relabellings), LANES):
            chosen = np.arange(first, first + LANES).clip(max=len(relabellings) - 1)
            places = relabellings.places[chosen].T
            batch.matrix[:] = matrix[places].transpose(0, 2, 1).reshape(-1, LANES)
            batch.factors[:] = relabellings.factors[chosen].T * self._spreads[places]
            batch.arms[:] = matrix[places, -1] * two_groups
            fill_t(self._voxels, batch, two_groups, self._welch, series.astype(np.float32), out)
            yield out, min(LANES, len(relabellings) - first)


def _quantile_series(p: float) -> np.ndarray:
    """Student's two-sided critical value as a polynomial in 1 / (degrees of freedom).

    This is Fisher's expansion (Abramowitz and Stegun, 26.7.5).
    """
    z = special.ndtri(1 - p / 2)
    terms = ([79, 776, 1482, -1920, -945], [3, 19, 17, -15], [5, 16, 3], [1, 1], [1])
    return z * np.array([np.polyval(term, z * z) for term in terms]) / [92160, 384, 96, 4, 1]
