"""positions.csv and seams.csv."""

import numpy as np
import pandas as pd

from plaquemap.core.acquisition import Section
from plaquemap.stitching.solving import Solution


def position_table(section: Section, solution: Solution, origin: np.ndarray) -> pd.DataFrame:
    """Where each tile's first voxel lies in an image that starts at `origin`."""
    z, y, x = (solution.positions - origin).round(3).T + 0.0
    names = [tile.name for tile in section.tiles]
    return pd.DataFrame({"tile": names, "z_px": z, "y_px": y, "x_px": x})


def seam_table(section: Section, solution: Solution) -> pd.DataFrame:
    names = np.array([tile.name for tile in section.tiles])
    return pd.DataFrame(
        {
            "tile": names[solution.pairs[:, 0]],
            "neighbour": names[solution.pairs[:, 1]],
            "confidence": solution.confidence.round(3),
            "residual_px": solution.residual.round(2),
            "weak": solution.weak,
        }
    )
