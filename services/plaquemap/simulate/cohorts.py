"""Animals whose plaques fall at a known rate, as burden maps and object tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plaquemap.core.geometry import Grid
from plaquemap.simulate.fields import smooth_field

_MEAN_PLAQUE_UM3 = 20_000.0
_SIZE_SIGMA = 0.7
_PATCH_UM = 1000.0


@dataclass(frozen=True)
class SimulatedAnimal:
    load: np.ndarray
    """The share of each voxel that is deposit."""
    objects: pd.DataFrame
    """`z_um`, `y_um`, `x_um`, and `size` in µm³."""


def simulate_animal(
    rng: np.random.Generator, grid: Grid, per_mm3: np.ndarray, patchiness: float = 0.15
) -> SimulatedAnimal:
    """Each plaque counts wholly in the voxel of its centre, so voxels should be far larger.

    `patchiness` is the spread of the animal's own smooth departure from `per_mm3`, as a logarithm.
    """
    z, y, x = (_PATCH_UM / size for size in grid.voxel_um)
    own = np.exp(patchiness * smooth_field(rng, grid.shape, (z, y, x)) - patchiness**2 / 2)
    counts = rng.poisson(per_mm3 * own * grid.voxel_um3 / 1e9).ravel()
    voxels = np.repeat(np.arange(counts.size), counts)
    sizes = _MEAN_PLAQUE_UM3 * rng.lognormal(-(_SIZE_SIGMA**2) / 2, _SIZE_SIGMA, len(voxels))
    load = np.bincount(voxels, sizes / grid.voxel_um3, counts.size).reshape(grid.shape)
    indices = np.stack(np.unravel_index(voxels, grid.shape), axis=1)
    places = grid.to_um(indices + rng.uniform(-0.5, 0.5, indices.shape))
    objects = pd.DataFrame(places, columns=["z_um", "y_um", "x_um"]).assign(size=sizes)
    return SimulatedAnimal(load.clip(max=1).astype(np.float32), objects)
