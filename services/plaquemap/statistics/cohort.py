"""What a comparison is given: every sample's burden on one grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from plaquemap.core.atlas import Atlas
from plaquemap.core.geometry import Grid

BIN_UM = 90.0
"""The voxel size of Vandenberghe et al. 2018: the smallest cluster that they deem relevant."""


@dataclass(frozen=True)
class Row:
    """What the study file says about one sample."""

    sample: str
    group: str
    animal: str | None = None
    """Samples of one animal are pooled within a group, and paired across groups."""
    values: Mapping[str, float | str | None] = field(default_factory=dict)
    """The further columns. One of numbers is continuous, one of text has levels; None is empty."""


@dataclass(frozen=True)
class Burden:
    """Two float32 maps of shares of each voxel. Deposit over tissue is `load / coverage`."""

    load: np.ndarray
    coverage: np.ndarray


@dataclass(frozen=True)
class Midline:
    """The plane between the hemispheres."""

    axis: int
    position_um: float


@dataclass(frozen=True)
class Cohort:
    """The sequences have an entry for each row."""

    rows: Sequence[Row]
    grid: Grid
    burdens: Sequence[Burden]
    """Read several times over and never changed, so they may be memory-mapped."""
    atlas: Atlas | None = None
    """On `grid`."""
    midline: Midline | None = None
    objects: Sequence[pd.DataFrame] | None = None
    """`z_um`, `y_um` and `x_um` in the grid's space, and `size`: a volume or an area."""
    regions: Sequence[pd.DataFrame] | None = None
    """Region tables of one marker, as `run` writes them. If None, they are taken from the maps."""
