"""Choosing the Gaussian kernel by the bootstrap error of Vandenberghe et al. 2018, equation 2."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from plaquemap.core.geometry import Grid, Vector
from plaquemap.statistics.cohort import Burden
from plaquemap.statistics.smoothing import gaussian, over_tissue

COVERED = 0.5
"""An animal counts at a voxel if at least this share of it is imaged tissue."""
_MOST_KERNELS = 12
_RISES = 2


def kernel_ladder(grid: Grid) -> np.ndarray:
    """Standard deviations in µm, from half a voxel up in steps of √2, to a quarter of the grid."""
    finest = min(
        (size for size, n in zip(grid.voxel_um, grid.shape, strict=True) if n > 1), default=1
    )
    ladder = finest / 2 * 2 ** (np.arange(_MOST_KERNELS) / 2)
    return ladder[ladder <= max(max(grid.extent_um) / 4, ladder[0])]


def bootstrap_curve(animals: Sequence[Burden], grid: Grid, groups: int = 1) -> pd.DataFrame:
    """`error` for each `kernel_um` of the ladder, until it is well past its least."""
    errors: list[float] = []
    ladder = kernel_ladder(grid)
    for kernel_um in ladder:
        errors.append(bootstrap_error(animals, grid.voxel_um, kernel_um, groups))
        if len(errors) - 1 - np.argmin(errors) >= _RISES:
            break
    return pd.DataFrame({"kernel_um": ladder[: len(errors)], "error": errors})


def best_kernel(curve: pd.DataFrame) -> float:
    return float(curve["kernel_um"][curve["error"].idxmin()])


def bootstrap_error(
    animals: Sequence[Burden], voxel_um: Vector, kernel_um: float, groups: int = 1
) -> float:
    """The squared error with which a bootstrap sample's mean smoothed map predicts the unsmoothed
    map of an animal that it left out.

    This is the limit of infinitely many samples, which needs only five sums over the animals. A
    sample is as large as one of `groups` equal groups, but is drawn from all the animals.
    """
    shape = animals[0].load.shape
    count, smooth, smooth2, raw, raw2, product = np.zeros((6, *shape), np.float32)
    for burden in animals:
        covered = burden.coverage >= COVERED
        own = over_tissue(burden) * covered
        smoothed = over_tissue(gaussian(burden, voxel_um, kernel_um)) * covered
        count += covered
        smooth += smoothed
        smooth2 += smoothed * smoothed
        raw += own
        raw2 += own * own
        product += own * smoothed
    if not (used := count > 1).any():
        return 0.0
    n, s, s2, r, r2, sr = (
        sums[used].astype(float) for sums in (count, smooth, smooth2, raw, raw2, product)
    )
    # Summed over the animal left out: the square of the others' mean, and that mean times its map.
    mean_squared = ((n - 2) * s * s + s2) / (n - 1) ** 2
    agreement = (s * r - sr) / (n - 1)
    repeated = np.minimum(groups / n, 1)
    errors = (1 - repeated) * mean_squared + repeated * s2 - 2 * agreement + r2
    return float(errors.sum() / n.sum())
