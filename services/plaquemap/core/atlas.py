"""A brain atlas in memory."""

from dataclasses import dataclass

import numpy as np

from plaquemap.core.geometry import Grid

ATLAS_ORIENTATION = "asr"
LEFT, RIGHT = 1, 2


@dataclass(frozen=True)
class Structure:
    id: int
    acronym: str
    name: str
    parent_id: int | None
    rgb: tuple[int, int, int] = (128, 128, 128)


@dataclass(frozen=True)
class Atlas:
    """The three arrays share `grid` and are always in `ATLAS_ORIENTATION`."""

    name: str
    grid: Grid
    template: np.ndarray
    annotation: np.ndarray
    """uint32 structure ids, 0 outside. Every id is in `structures`. Never cast it to float32."""
    hemispheres: np.ndarray
    """uint8, `LEFT` or `RIGHT` in every voxel."""
    structures: tuple[Structure, ...]
    """One tree, parents before their children."""
