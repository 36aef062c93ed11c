"""What a comparison gives. docs/statistics.md describes every column."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class ContrastMaps:
    """One group against the control, or the slope on a predictor, on the cohort's grid."""

    name: str
    tested: np.ndarray
    t: np.ndarray
    """float32: positive for more burden than in the control, and 0 where not tested."""
    p_corrected: np.ndarray
    """float32: 1 where not tested."""
    clusters: np.ndarray
    """int32: the significant clusters, numbered as in the table, and 0 elsewhere."""
    permutations: int
    exhaustive: bool
    smallest_p: float
    """The lowest corrected p that this many animals and permutations can give."""


@dataclass(frozen=True)
class Comparison:
    contrasts: list[ContrastMaps]
    totals: pd.DataFrame
    """The test of whole-brain load: a row per contrast."""
    animals: pd.DataFrame
    """A row per animal and group, with its whole-brain load and whether it is an outlier."""
    clusters: pd.DataFrame
    cluster_regions: pd.DataFrame
    """A row per cluster and atlas region that it reaches."""
    cluster_animals: pd.DataFrame
    """A row per cluster and animal, for dot plots."""
    regions: pd.DataFrame
    """A row per contrast, region and hemisphere. Without an atlas there is one region: all."""
    bootstrap: pd.DataFrame
    """`kernel_um` and `error`; empty if no kernel had to be chosen."""
    kernel_um: float | None
    notes: list[str]
    """Cautions that the user must see, each a sentence or two."""
    methods: str
    """A paragraph for a paper, with the settings used."""
