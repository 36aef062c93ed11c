"""Every animal's burden at every voxel, ready to be tested."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Vector
from plaquemap.statistics.adaptive import guided_filter, narrowed, pool_by_precision
from plaquemap.statistics.animals import Animals
from plaquemap.statistics.bootstrap import COVERED, best_kernel, bootstrap_curve
from plaquemap.statistics.cohort import Burden
from plaquemap.statistics.methods import FEWEST_ANIMALS
from plaquemap.statistics.smoothing import gaussian, over_tissue, voronoi


@dataclass(frozen=True)
class BurdenMaps:
    mask: np.ndarray
    """The voxels that enough animals cover, whatever their groups."""
    values: np.ndarray
    """(voxels of the mask, animals): deposit over tissue, and NaN where not imaged."""
    voxel_um: Vector
    kernel_um: float | None
    bootstrap: pd.DataFrame


def map_burden(
    animals: Animals, smoothing: str, kernel_um: float | None, groups: int
) -> BurdenMaps:
    """Nothing here knows which animal is in which group, so no choice can favour a difference."""
    if kernel_um is not None:
        _check_kernel(kernel_um, animals.grid)
    covered = sum((burden.coverage >= COVERED).astype(np.int16) for burden in animals)
    mask = np.asarray(covered) >= FEWEST_ANIMALS
    if not mask.any():
        raise InputError(
            f"No voxel is covered by {FEWEST_ANIMALS} animals. See whether the samples share one "
            "space, and whether their coverage is 1 where tissue was imaged. For hemibrains of "
            "both sides, give --fold-hemispheres."
        )
    curve = pd.DataFrame({"kernel_um": [], "error": []})
    if kernel_um is None and smoothing in ("adaptive", "gaussian"):
        curve = bootstrap_curve(animals, animals.grid, groups)
        kernel_um = best_kernel(curve)
        if smoothing == "adaptive":
            kernel_um = narrowed(animals, animals.grid, kernel_um)
    if smoothing == "adaptive" and kernel_um:
        estimate = _adaptive(animals, mask, kernel_um)
    else:
        estimate = _plain(smoothing, mask, animals.grid.voxel_um, kernel_um)
    values = np.empty((np.count_nonzero(mask), len(animals)), np.float32)
    for column, burden in zip(values.T, animals, strict=True):
        column[:] = np.where(burden.coverage[mask] >= COVERED, estimate(burden), np.nan)
    return BurdenMaps(mask, values, animals.grid.voxel_um, kernel_um, curve)


def _check_kernel(kernel_um: float, grid: Grid) -> None:
    least, most = min(grid.voxel_um) / 10, max(grid.extent_um)
    if not least <= kernel_um <= most:
        raise InputError(
            f"--kernel is {kernel_um:g} µm. For these maps give {least:.3g} to {most:.0f} µm, or "
            "--smoothing binning for none."
        )


def _plain(
    smoothing: str, mask: np.ndarray, voxel_um: Vector, kernel_um: float | None
) -> Callable[[Burden], np.ndarray]:
    def estimate(burden: Burden) -> np.ndarray:
        if kernel_um:
            burden = gaussian(burden, voxel_um, kernel_um)
        elif smoothing == "voronoi":
            burden = voronoi(burden, voxel_um)
        return over_tissue(burden)[mask]

    return estimate


def _adaptive(
    animals: Animals, mask: np.ndarray, kernel_um: float
) -> Callable[[Burden], np.ndarray]:
    everyone = pool_by_precision(animals, animals.grid.voxel_um, kernel_um)
    tissue, smooth = (
        everyone.coverage > 0,
        guided_filter(everyone, animals.grid.voxel_um, kernel_um),
    )
    tested = mask[tissue]
    return lambda own: over_tissue(smooth(Burden(own.load[tissue], own.coverage[tissue])))[tested]
