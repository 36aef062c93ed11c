"""The data of the 3D view, which report.js draws."""

import base64
from dataclasses import dataclass

import numpy as np

from plaquemap.core.geometry import Volume
from plaquemap.core.orientation import side_labels
from plaquemap.report.dots import Dots, spread

_SURFACE_CELLS, _MOST_SURFACE_POINTS = 128, 80_000
_REACH = 2**14
"""The distance from the centre to a corner, in the whole numbers that the page holds."""


def most_dots(markers: int) -> int:
    """For each marker. A page's dots take 1.6 MB at most."""
    return 120_000 // markers


@dataclass(frozen=True)
class Cloud:
    packed: str
    """z, y, x, radius and colour code of each dot."""
    shown: int
    count: int


class Scene:
    """A brain's surface, and the frame that every marker's dots share with it."""

    def __init__(self, tissue: Volume, markers: int) -> None:
        """`tissue` is true or positive in the brain."""
        grid, code, self._most = tissue.grid, tissue.orientation, most_dots(markers)
        steps = np.ceil(max(grid.extent_um) / _SURFACE_CELLS / np.array(grid.voxel_um)).astype(int)
        cells = _surface(tissue.data[:: steps[0], :: steps[1], :: steps[2]] > 0)
        points = grid.to_um(cells[spread(len(cells), _MOST_SURFACE_POINTS)] * steps)
        bounds = points if len(points) else grid.to_um(np.array([(0, 0, 0), grid.shape]))
        low, high, cell_um = bounds.min(axis=0), bounds.max(axis=0), steps * grid.voxel_um
        self._centre_um = (low + high) / 2
        self.unit_um = float(np.linalg.norm(high - low + cell_um)) / 2 / _REACH
        self.surface = _pack((points - self._centre_um) / self.unit_um)
        self.cell = float(cell_um.max()) / self.unit_um
        self.sides = "".join("".join(side_labels(code, axis)) for axis in range(3)) if code else ""

    def cloud(self, dots: Dots, count: int) -> Cloud:
        """`dots` stand for `count` objects."""
        dots = dots[spread(len(dots), self._most)]
        lengths = np.c_[dots.points_um - self._centre_um, dots.radii_um] / self.unit_um
        return Cloud(_pack(np.c_[lengths, dots.codes]), len(dots), count)


def _surface(mask: np.ndarray) -> np.ndarray:
    """The indices of the voxels that have a face to the outside."""
    padded, inner = np.pad(mask, 1), mask.copy()
    for axis in range(3):
        for step in (-1, 1):
            inner &= np.roll(padded, step, axis)[1:-1, 1:-1, 1:-1]
    return np.argwhere(mask & ~inner)


def _pack(rows: np.ndarray) -> str:
    whole = np.rint(rows).clip(-(2**15), 2**15 - 1).astype("<i2")
    return base64.b64encode(whole.tobytes()).decode()
