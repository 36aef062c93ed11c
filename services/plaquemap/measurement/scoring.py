"""Scoring found objects against true ones."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching

_LEAST_OVERLAP = 0.2


@dataclass(frozen=True)
class Score:
    true_count: int
    found_count: int
    matched_count: int

    @property
    def f1(self) -> float:
        return 2 * self.matched_count / max(1, self.true_count + self.found_count)


def match_objects(found: np.ndarray, true: np.ndarray) -> Score:
    """Pair the objects of two label volumes one to one, at an intersection over union of 0.2."""
    found_sizes, true_sizes = (
        np.bincount(labels[labels > 0], minlength=1) for labels in (found, true)
    )
    both = (found > 0) & (true > 0)
    shape = (len(found_sizes), len(true_sizes))
    shared = sparse.coo_array((np.ones(both.sum()), (found[both], true[both])), shape=shape)
    shared.sum_duplicates()
    unions = found_sizes[shared.row] + true_sizes[shared.col] - shared.data
    shared.data = shared.data >= _LEAST_OVERLAP * unions
    shared.eliminate_zeros()
    matched = int((maximum_bipartite_matching(shared.tocsr()) >= 0).sum())
    return Score(int(np.count_nonzero(true_sizes)), int(np.count_nonzero(found_sizes)), matched)
