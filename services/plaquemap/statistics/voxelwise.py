"""One contrast's maps: t, corrected p and the significant clusters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plaquemap.core.errors import InputError
from plaquemap.statistics.animals import Fold
from plaquemap.statistics.burden_maps import BurdenMaps
from plaquemap.statistics.clustering import label_signs
from plaquemap.statistics.design import Contrast
from plaquemap.statistics.inference import Inference, infer
from plaquemap.statistics.methods import ALPHA, FEWEST_ANIMALS, Method
from plaquemap.statistics.relabelling import Relabellings
from plaquemap.statistics.results import ContrastMaps

# The ratio between whole animals rests on few values, so it must be further from 1.
_UNEQUAL_VOXELS, _UNEQUAL_ANIMALS = 1.5, 2.5
VARIANCE_WIDENING = 4
"""Of the kernel over which variances are smoothed, against the bootstrap's."""


@dataclass(frozen=True)
class VoxelTest:
    maps: ContrastMaps
    masses: np.ndarray
    """Of the significant clusters, in the order of their numbers."""
    unequal_spreads: float | None
    """The other group's standard deviation over the control's, if it calls for caution."""


@dataclass(frozen=True)
class VoxelTester:
    burden: BurdenMaps
    method: Method
    fold: Fold | None = None
    family: int = 1
    """The number of contrasts, by which every corrected p is multiplied."""
    progress: bool = False

    def test(self, contrast: Contrast, relabellings: Relabellings, first: int = 1) -> VoxelTest:
        """Clusters are numbered from `first`, the heaviest first."""
        found = self._infer(contrast, relabellings)
        p = np.minimum(found.p * self.family, 1)
        labels = label_signs(np.sign(found.t) * (p < ALPHA), self.burden.mask)
        masses = np.bincount(labels, np.abs(found.scores))[1:]
        order = np.argsort(-masses, kind="stable")
        numbers = np.concatenate([[0], np.argsort(order) + first]).astype(np.int32)
        maps = ContrastMaps(
            contrast.name,
            tested=self._volume(found.tested, False),
            t=self._volume(found.t, 0),
            p_corrected=self._volume(p.astype(np.float32), 1),
            clusters=self._volume(numbers[labels], 0),
            permutations=len(relabellings),
            exhaustive=relabellings.exhaustive,
            smallest_p=min(relabellings.smallest_p * self.family, 1),
        )
        return VoxelTest(maps, masses[order], self._unequal_spreads(contrast, found))

    def _infer(self, contrast: Contrast, relabellings: Relabellings) -> Inference:
        burden, method = self.burden, self.method
        values = contrast.observe(
            np.sqrt(burden.values) if method.statistic == "welch" else burden.values
        )
        sigmas = None
        if method.smooth_variance and burden.kernel_um:
            sigmas = [VARIANCE_WIDENING * burden.kernel_um / size for size in burden.voxel_um]
        found = infer(values, burden.mask, contrast, method, relabellings, sigmas, self.progress)
        if not found.tested.any():
            raise InputError(
                f"{contrast.name} can be tested nowhere: no voxel is covered by enough animals "
                f"({FEWEST_ANIMALS} in each group). For hemibrains of both sides, give "
                "--fold-hemispheres. Otherwise see whether the samples share one space."
            )
        return found

    def _unequal_spreads(self, contrast: Contrast, found: Inference) -> float | None:
        """Counting noise at each voxel can mask that one group's animals differ more as a whole."""
        if contrast.arms is None:
            return None
        means = pd.Series([pd.Series(own).mean() for own in self.burden.values.T])
        control, other = (means[side].std() for side in contrast.sides)
        if min(control, other) > 0 and max(other / control, control / other) >= _UNEQUAL_ANIMALS:
            return float(other / control)
        ratio = found.spread_ratio
        return ratio if max(ratio, 1 / ratio) >= _UNEQUAL_VOXELS else None

    def _volume(self, values: np.ndarray, outside: float) -> np.ndarray:
        volume = np.full(self.burden.mask.shape, outside, values.dtype)
        volume[self.burden.mask] = values
        return self.fold.unfold(volume) if self.fold else volume
