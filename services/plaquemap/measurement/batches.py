"""Evening out staining batches by tissue that should look the same in each.

Levels come from control slides or chosen regions, never from the brain's burden as a whole.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from plaquemap.core.errors import InputError
from plaquemap.measurement.profiles import Areas

_STEPS = 2**12


def compare_batches(
    probes: Iterable[tuple[str, str, Areas, np.ndarray]], method: str, reference: str | None
) -> pd.DataFrame:
    """A row for each marker and batch: its `level`, and the `factor` or `increase` that it gets.

    A probe is a marker, a batch, a section, and the cells of it to go by.
    """
    pooled: dict[tuple[str, str], np.ndarray] = {}
    for marker, batch, areas, cells in probes:
        fractions = areas.fraction()[cells]
        counts = np.bincount(np.ceil(fractions * _STEPS).astype(int), minlength=_STEPS + 1)
        sums = np.r_[areas.deposit_mm2[cells].sum(), areas.tissue_mm2[cells].sum(), counts]
        pooled[marker, batch] = pooled.get((marker, batch), 0) + sums
    for (marker, batch), sums in pooled.items():
        if not sums[0]:
            raise InputError(
                f"No {marker} was found in the control tissue of batch {batch!r}, so its staining "
                "cannot be compared. Choose tissue with deposits, or set `normalise: none`."
            )
    table = pd.DataFrame(list(pooled), columns=["marker", "batch"])
    additive = method == "additive"
    table["level"] = [_middle_mean(s[2:]) if additive else s[0] / s[1] for s in pooled.values()]
    candidates = table[table["batch"] == reference] if reference else table
    wanted = table["marker"].map(candidates.groupby("marker")["level"].max())
    return table.assign(
        factor=1.0 if additive else wanted / table["level"],
        increase=wanted - table["level"] if additive else 0.0,
    )


def normalised(areas: Areas, factor: float, increase: float) -> Areas:
    """A scaled cell may pass 1, since cutting it off would bias the load."""
    deposit = areas.deposit_mm2 * factor
    if increase:
        raised = np.clip(deposit + increase * areas.tissue_mm2, 0, areas.tissue_mm2)
        deposit = np.where(deposit > 0, raised, 0)
    return replace(areas, normalised_mm2=deposit)


def _middle_mean(counts: np.ndarray) -> float:
    """Of the fractions above 0, between their first and third quartile (Ushizima 2022, 2.8.1)."""
    below = np.r_[0, np.cumsum(counts[1:])] / counts[1:].sum()
    shares = np.diff(below.clip(0.25, 0.75))
    return float(np.average(np.arange(1, _STEPS + 1) / _STEPS, weights=shares))
