"""Comparing histology with PET within one brain.

Neighbouring voxels are not independent and one brain is one subject, so there are no p-values.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from plaquemap.core.atlas import Atlas
from plaquemap.core.geometry import Grid
from plaquemap.core.scan import SIGMA_PER_FWHM

_LEAST_COVERAGE = 0.05
"""Of a region, or of the tissue that a PET voxel sees."""


@dataclass(frozen=True)
class Comparison:
    """Arrays on the MRI's grid."""

    pet: np.ndarray
    histology: np.ndarray
    """The share that is deposit, at the PET's resolution. NaN where too little was imaged."""
    weight: np.ndarray
    """Coverage within the tissue, and 0 where either of the others is unknown."""

    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        used = self.weight > 0
        return self.histology[used], self.pet[used], self.weight[used]


def compare_with_pet(
    pet: np.ndarray,
    load: np.ndarray,
    coverage: np.ndarray,
    tissue: np.ndarray,
    grid: Grid,
    fwhm_mm: float,
) -> Comparison:
    """Tissue that was not imaged is taken to be like the tissue around it, and not to be clean.

    Fluid and skull do dilute, as they do for the scanner. `pet` is NaN outside its field of view.
    """
    sigma = SIGMA_PER_FWHM * 1000 * fwhm_mm / np.array(grid.voxel_um)
    deposit, imaged, present = (
        ndimage.gaussian_filter(values.astype(np.float32), sigma, mode="constant", truncate=3)
        for values in (load, coverage, tissue)
    )
    known = imaged > _LEAST_COVERAGE * present
    histology = np.divide(deposit * present, imaged, np.full_like(imaged, np.nan), where=known)
    return Comparison(pet, histology, np.minimum(coverage, tissue) * (known & np.isfinite(pet)))


def weighted_r(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """Pearson's, or NaN if there are under three pairs or one side is constant."""
    if len(weights) < 3 or not (np.ptp(first) and np.ptp(second)):
        return np.nan
    covariance = np.cov(first, second, aweights=weights, ddof=0)
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))


def by_region(comparison: Comparison, atlas: Atlas) -> pd.DataFrame:
    """Both means are over the same voxels, weighted by coverage."""
    labelled = atlas.annotation > 0
    ids, regions = np.unique(atlas.annotation[labelled], return_inverse=True)
    weights = comparison.weight[labelled]
    imaged, voxels = np.bincount(regions, weights), np.bincount(regions)
    enough = np.where(imaged >= _LEAST_COVERAGE * voxels, imaged, np.nan)
    histology, pet = (
        np.bincount(regions, np.nan_to_num(values[labelled]) * weights) / enough
        for values in (comparison.histology, comparison.pet)
    )
    names = {structure.id: structure.name for structure in atlas.structures}
    return pd.DataFrame(
        {
            "region_id": ids,
            "name": [names[id_] for id_ in ids.tolist()],
            "region_volume_mm3": voxels * atlas.grid.voxel_um3 / 1e9,
            "coverage": imaged / voxels,
            "blurred_load_percent": 100 * histology,
            "pet": pet,
        }
    )
