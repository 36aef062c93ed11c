"""The tables and maps that a run reports. docs/outputs.md describes every column."""

from dataclasses import dataclass, field

import pandas as pd

from plaquemap.core.atlas import Structure
from plaquemap.core.geometry import Volume

# Two parentless rows of the region table hold what the atlas's tree does not.
OUTSIDE = Structure(0, "outside", "Outside the atlas", None)
EXCLUDED = Structure(-1, "excluded", "Regions left out on request", None)

DEPTH_STEP_UM = 100.0


@dataclass(frozen=True)
class Quantities:
    """Every table holds all markers. `regions` and the maps exist only with an atlas."""

    objects: pd.DataFrame
    summary: pd.DataFrame
    """One row per marker, for the whole sample."""
    depth: pd.DataFrame
    regions: pd.DataFrame | None = None
    loads: dict[str, Volume] = field(default_factory=dict)
    """By marker: the share of each atlas voxel that is deposit."""
    coverage: Volume | None = None
    """The share of each atlas voxel that is imaged tissue."""
    excluded: tuple[Structure, ...] = ()
    """The regions that were left out, without their descendants."""

    @property
    def markers(self) -> list[str]:
        return self.summary["marker"].tolist()
