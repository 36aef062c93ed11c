"""ROC and precision-recall curves of a score for each pixel, and the threshold for a true load."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plaquemap.core.model import SCORE_STEPS


@dataclass(frozen=True)
class Curves:
    """How much deposit and how much background got each score, from 0 to SCORE_STEPS.

    The curves have a point for each threshold, the least score that is marked, in that order.
    """

    deposit: np.ndarray
    background: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, share: np.ndarray, weight: np.ndarray | int = 1) -> Curves:
        """`share` is how much of each pixel is deposit: a mask, or fractions."""
        share = share.astype(np.float32)
        parts = ((part * weight).ravel() for part in (share, 1 - share))
        return cls(*(np.bincount(scores.ravel(), part, SCORE_STEPS + 1) for part in parts))

    @classmethod
    def pooled(cls, parts: Sequence[Curves]) -> Curves:
        return cls(*np.sum([(part.deposit, part.background) for part in parts], axis=0))

    @property
    def recall(self) -> np.ndarray:
        return _ratio(_reaching(self.deposit), self.deposit.sum())

    @property
    def false_positive_rate(self) -> np.ndarray:
        return _ratio(_reaching(self.background), self.background.sum())

    @property
    def precision(self) -> np.ndarray:
        return _ratio(_reaching(self.deposit), self._marked)

    @property
    def dice(self) -> np.ndarray:
        return _ratio(2 * _reaching(self.deposit), self._marked + self.deposit.sum())

    @property
    def load_bias(self) -> np.ndarray:
        return _ratio(self._marked, self.deposit.sum()) - 1

    @property
    def roc_auc(self) -> float:
        x, y = (np.append(rate, 0) for rate in (self.false_positive_rate, self.recall))
        return float(-np.trapezoid(y, x))

    @property
    def average_precision(self) -> float:
        gained = _ratio(self.deposit, self.deposit.sum())
        return float((gained * np.nan_to_num(self.precision)).sum())

    def recall_at(self, precision: float) -> float:
        """The best recall of any threshold that reaches this precision."""
        if not self.deposit.any():
            return math.nan
        return float(self.recall[self.precision >= precision].max(initial=0))

    def unbiased_threshold(self) -> int:
        """Where as much is marked wrongly as is missed. Of equally good ones, the middle."""
        bias = abs(self.load_bias[1:])
        return 1 + int(np.median(np.flatnonzero(bias <= bias.min() + 0.002)))

    @property
    def _marked(self) -> np.ndarray:
        return _reaching(self.deposit + self.background)


def _reaching(counts: np.ndarray) -> np.ndarray:
    return counts[::-1].cumsum()[::-1]


def _ratio(part: np.ndarray, whole: np.ndarray | float) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)
