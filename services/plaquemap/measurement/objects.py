"""Each object's place, size, shape and brightness."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from plaquemap.core.findings import Findings
from plaquemap.core.geometry import Grid
from plaquemap.core.model import SCORE_STEPS
from plaquemap.measurement.sums import PRODUCTS

_VESSEL_LENGTH_UM = 60.0
_VESSEL_ELONGATION = 3.5
_VESSEL_FILL = 0.35
_ROWS, _COLUMNS = PRODUCTS


def measure_objects(marker: str, totals: dict[str, np.ndarray], grid: Grid) -> Findings:
    """From the result of `add_blocks`."""
    count = totals["sums"][:, 0]
    means = totals["sums"] / count[:, None]
    centres = means[:, 2:5]
    covariance = np.zeros((len(count), 3, 3))
    covariance[:, _ROWS, _COLUMNS] = means[:, 5:] - centres[:, _ROWS] * centres[:, _COLUMNS]
    # A voxel has a variance of 1/12; a solid ellipsoid's axis is √20 deviations long.
    covariance_um2 = (covariance + np.eye(3) / 12) * np.outer(grid.voxel_um, grid.voxel_um)
    axes_um = np.sqrt(20 * np.linalg.eigvalsh(covariance_um2, UPLO="U"))
    volume = count * grid.voxel_um3
    elongation = axes_um[:, 2] / np.sqrt(axes_um[:, 0] * axes_um[:, 1])
    fill = volume / (np.pi / 6 * axes_um.prod(axis=1))
    slender = (elongation > _VESSEL_ELONGATION) | (fill < _VESSEL_FILL)
    objects = pd.DataFrame(
        {
            "id": np.arange(1, len(count) + 1),
            **dict(zip(("z_um", "y_um", "x_um"), grid.to_um(centres).T, strict=True)),
            "volume_um3": volume,
            "diameter_um": np.cbrt(6 / np.pi * volume),
            "length_um": axes_um[:, 2],
            "elongation": elongation,
            "vessel_shaped": slender & (axes_um[:, 2] > _VESSEL_LENGTH_UM),
            "mean_intensity": means[:, 1].astype(np.float32),
            "max_intensity": totals["peaks"][:, 0].astype(np.float32),
            "score": totals["peaks"][:, 1] / SCORE_STEPS,
        }
    )
    footprints = {
        "id": totals["footprints"] >> 32,
        "cell": totals["footprints"] & (2**32 - 1),
        "volume_um3": totals["voxels"] * grid.voxel_um3,
    }
    return Findings(marker, objects, pd.DataFrame(footprints))


def imaged_tissue(
    tissue: np.ndarray, findings: Iterable[Findings], grid: Grid, factor: int
) -> np.ndarray:
    """The share of each overview voxel that is tissue. A deposit is tissue, wherever it lies."""
    share = tissue.astype(np.float32)
    for axis, length in enumerate(grid.shape):
        np.moveaxis(share, axis, 0)[-1] *= ((length - 1) % factor + 1) / factor
    for found in findings:
        beyond = found.footprints[~tissue.ravel()[found.footprints["cell"].to_numpy()]]
        deposit = beyond.groupby("cell")["volume_um3"].sum() / (grid.voxel_um3 * factor**3)
        np.maximum.at(share.ravel(), deposit.index, deposit.to_numpy(np.float32))
    return share
