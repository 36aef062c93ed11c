"""One position for each tile, from all seams at once and from a model of the stage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from plaquemap.core.source import ImageSource
from plaquemap.stitching.pairs import (
    CANDIDATES,
    OFFSET,
    SCORE,
    SIGMA,
    is_clear,
    measure_channels,
    neighbours,
)

_SEAM_PX = 0.2
"""No seam is trusted more than this, since tiles differ by more than a shift."""
_STAGE_PX = 10.0
"""So loose that the stage model only places what the seams leave free."""
_BACKLASH_PX, _STEP_ERROR_PX = 0.6 * _STAGE_PX, _STAGE_PX
_LINE_PX = 16
_TOLERATED_PX = 1.5
_LEAST_SCORE, _LEAST_LOG_ODDS = 5.0, 3.0
_ROUNDS = 12


class Solution(NamedTuple):
    positions: np.ndarray
    """Of each tile's first voxel, in the frame of the stage."""
    pairs: np.ndarray
    confidence: np.ndarray
    """From 0 to 1 for each pair: one half at a correlation of 5 standard deviations."""
    residual: np.ndarray
    """How many voxels the pair's match lies from the solution. NaN if there is no match."""
    weak: np.ndarray
    """Whether the pair's overlap was blank, ambiguous or outvoted, and so was not used."""


def align(
    tiles: Sequence[ImageSource], stage: np.ndarray, *others: Sequence[ImageSource]
) -> Solution:
    """`others` are further channels, which are asked where an overlap is not clear."""
    pairs = neighbours(stage, np.array([tile.shape for tile in tiles]))
    matches = [measure_channels([tiles, *others], i, j, stage[j] - stage[i]) for i, j in pairs]
    return solve(stage, pairs, np.array(matches))


def solve(stage: np.ndarray, pairs: np.ndarray, matches: np.ndarray) -> Solution:
    """Clear seams go first. Faint ones join if they lie where the others and the stage expect."""
    matches = matches.reshape(len(pairs), CANDIDATES, 7).copy()
    matches[..., OFFSET] -= (stage[pairs[:, 1]] - stage[pairs[:, 0]])[:, None]
    network = _Network(stage, pairs)
    chosen, used = matches[:, 0].copy(), is_clear(matches)
    moves, used = network.fit_robustly(chosen, used)
    for _ in range(_ROUNDS):
        odds = network.log_odds(matches, moves, chosen, used)
        rival, best = np.sort(odds, axis=1)[:, -2:].T
        lead = best - np.maximum(rival, 0) - _LEAST_LOG_ODDS
        joining = network.local_best(np.where(used, 0, lead))
        if not joining.any():
            break
        chosen[joining] = matches[joining, odds[joining].argmax(axis=1)]
        matches[joining, odds[joining].argmax(axis=1), SCORE] = 0  # It gets one try.
        moves, used = network.fit_robustly(chosen, used | joining)
    score = chosen[:, SCORE]
    residual = np.linalg.norm(chosen[:, OFFSET] - network.steps @ moves, axis=1)
    confidence = score**2 / (score**2 + 25)
    return Solution(stage + moves, pairs, confidence, np.where(score > 0, residual, np.nan), ~used)


class _Network:
    """Least squares for how far each tile lies from its stage position.

    Beside the seams stands the stage model: a wrong step, a turned camera, and a backlash for each
    row and column, all learnt from the seams that could be measured.
    """

    def __init__(self, stage: np.ndarray, pairs: np.ndarray) -> None:
        self._pairs, self._count = pairs, len(stage)
        tiles = sparse.eye_array(len(stage), format="csr")
        self.steps = tiles[pairs[:, 1]] - tiles[pairs[:, 0]]
        step = np.abs(self.steps @ stage).max(initial=1)
        terms = [sparse.csr_array((stage - stage.mean(axis=0))[:, 1:] / step * _STEP_ERROR_PX)]
        for axis in 1, 2:
            lines = np.unique(stage[:, axis] // _LINE_PX, return_inverse=True)[1]
            terms.append(sparse.eye_array(lines.max() + 1, format="csr")[lines] * _BACKLASH_PX)
        model = sparse.hstack(terms)
        small = sparse.eye_array(model.shape[1])
        prior = sparse.block_array([[tiles / _STAGE_PX, -model / _STAGE_PX], [None, small]])
        self._prior = prior.T @ prior
        self._seams = sparse.hstack([self.steps, sparse.csr_array((len(pairs), model.shape[1]))])

    def fit_robustly(self, matches: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tiles' moves, and the seams that are left once those in conflict are dropped."""
        variance = matches[:, SIGMA] ** 2 + _SEAM_PX**2
        # Where a loop does not close, the least certain seam gives way.
        loosened = variance * (1 + (20 / (matches[:, SCORE, None] + 1)) ** 2)
        while True:
            moves = self._fit(matches, used[:, None] / loosened)
            error = np.abs(matches[:, OFFSET] - self.steps @ moves)
            allowed = 3 * np.sqrt(variance) + _TOLERATED_PX
            if used.sum() > 20:  # A distorting lens leaves every loop a little open.
                allowed += 4 * np.median(error[used], axis=0)
            excess = np.where(used, (error / allowed).max(axis=1) - 1, 0)
            worst = self.local_best(np.where(excess >= excess.max(initial=0) / 2, excess, 0))
            if not worst.any():
                return moves, used
            used = used & ~worst

    def _fit(self, matches: np.ndarray, weights: np.ndarray) -> np.ndarray:
        moves = []
        for weight, offset in zip(weights.T, matches[:, OFFSET].T, strict=True):
            if not offset.any():
                moves.append(np.zeros(self._count))
                continue
            weighted = self._seams.T @ sparse.diags_array(weight)
            normal = (weighted @ self._seams + self._prior).tocsc()
            # Pivoting, needless for normal equations, would fill the factors in.
            factors = splu(normal, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
            moves.append(factors.solve(weighted @ offset)[: self._count])
        return np.column_stack(moves)

    def local_best(self, merit: np.ndarray) -> np.ndarray:
        """The seams of positive merit that no other seam of their two tiles exceeds."""
        rank = np.argsort(np.argsort(merit, kind="stable"))
        best = np.zeros(self._count, int)
        np.maximum.at(best, self._pairs, rank[:, None])
        return (merit > 0) & (rank == best[self._pairs].max(axis=1))

    def log_odds(
        self, matches: np.ndarray, moves: np.ndarray, chosen: np.ndarray, used: np.ndarray
    ) -> np.ndarray:
        """For each candidate, that it is the true shift and not noise."""
        links = self.steps[used]
        group = connected_components(links.T @ links, directed=False)[1]
        tied = group[self._pairs[:, 0]] == group[self._pairs[:, 1]]
        doubt = np.where(tied[:, None], 1.0, self._scatter(chosen, used))[:, None]
        variance = doubt**2 + matches[..., SIGMA] ** 2
        distance = (matches[..., OFFSET] - (self.steps @ moves)[:, None]) ** 2 / variance
        places = np.log(np.maximum(1, 1.5 * np.sqrt(variance))).sum(axis=-1)
        evidence = np.minimum(matches[..., SCORE], 6) ** 2 + np.log1p(matches[..., SCORE])
        odds = (evidence - distance.sum(axis=-1)) / 2 - places
        return np.where(matches[..., SCORE] >= _LEAST_SCORE, odds, 0)

    def _scatter(self, matches: np.ndarray, used: np.ndarray) -> np.ndarray:
        """How well the stage predicts a seam, along each axis."""
        if used.sum() < 4:
            return np.full(3, _STAGE_PX / 2)
        offsets = matches[used, OFFSET]
        return np.maximum(1.0, offsets.std(axis=0))
