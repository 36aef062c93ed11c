"""Each animal's burden: its samples pooled and, on request, its hemispheres folded together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, triple
from plaquemap.statistics.cohort import Burden, Cohort
from plaquemap.statistics.design import Unit


@dataclass(frozen=True)
class Fold:
    """Lays each plane on its mirror image, to the nearest voxel so that neither side is blurred."""

    grid: Grid
    """Only the shape and the voxel size of the folded maps have a meaning."""
    axis: int
    planes: np.ndarray
    """The folded plane that each plane goes to."""

    @classmethod
    def of(cls, cohort: Cohort) -> Fold:
        grid, midline = cohort.grid, cohort.midline
        if midline is None:
            raise InputError(
                "--fold-hemispheres needs to know where the midline is. Give maps that state "
                "their orientation, or an atlas."
            )
        axis = midline.axis
        middle = grid.to_index(np.full(3, midline.position_um))[axis]
        planes = np.abs(2 * np.arange(grid.shape[axis]) - round(2 * middle)) // 2
        shape = triple(int(planes.max()) + 1 if a == axis else n for a, n in enumerate(grid.shape))
        return cls(replace(grid, shape=shape), axis, planes)

    def fold(self, shares: np.ndarray) -> np.ndarray:
        folded = np.zeros(self.grid.shape, np.float32)
        targets = np.moveaxis(folded, self.axis, 0)
        for target, plane in zip(self.planes, np.moveaxis(shares, self.axis, 0), strict=True):
            targets[target] += plane
        return folded

    def unfold(self, folded: np.ndarray) -> np.ndarray:
        return folded.take(self.planes, self.axis)


class Animals(Sequence[Burden]):
    """Made each time they are asked for, so that a large cohort is not held twice."""

    def __init__(self, cohort: Cohort, units: list[Unit], fold: Fold | None = None) -> None:
        self._burdens, self._units, self._fold = cohort.burdens, units, fold
        self.grid = fold.grid if fold else cohort.grid

    def __len__(self) -> int:
        return len(self._units)

    def __getitem__(self, index: Any) -> Any:
        burden = pooled([self._burdens[row] for row in self._units[index].rows])
        if self._fold is None:
            return burden
        return Burden(self._fold.fold(burden.load), self._fold.fold(burden.coverage))


def pooled(burdens: Iterable[Burden]) -> Burden:
    each = iter(burdens)
    first = next(each)
    load, coverage = np.asarray(first.load, np.float32), np.asarray(first.coverage, np.float32)
    for burden in each:
        load, coverage = load + burden.load, coverage + burden.coverage
    return Burden(load, coverage)


def well_covered(coverage: np.ndarray) -> np.ndarray:
    """Which of (places, animals) have enough of the place to stand for it.

    It goes by the best-covered animal, so that crops can be compared, and it admits a hemibrain.
    """
    return coverage > 0.4 * coverage.max(axis=1, keepdims=True)
