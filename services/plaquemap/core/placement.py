"""Where a section lies in the target space, which is an atlas or an MRI."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from plaquemap.core.alignment import Mapping
from plaquemap.core.geometry import Grid, triple

_NODES_ACROSS = 128


@dataclass(frozen=True)
class Placement:
    """Points on a section are (y, x) in µm, with the centre of the slide's first pixel at 0.

    Depth is the distance from the section along the series, in the µm of the sections' positions,
    so that the slab for which a section stands can be placed too. The target's points are
    (z, y, x) in µm along its own array axes.
    """

    mapping: Mapping
    """From (depth, y, x) to the target."""

    def __call__(self, points_um: np.ndarray, depth_um: float | np.ndarray = 0.0) -> np.ndarray:
        """The (n, 3) places of (n, 2) points."""
        return self.mapping(np.c_[np.broadcast_to(depth_um, len(points_um)), points_um])

    def volume_scale(self, points_um: np.ndarray) -> np.ndarray:
        """At (n, 2) points, the target's volume for each unit of area times depth."""
        points = np.c_[np.zeros(len(points_um)), points_um]
        steps = np.diag(self.mapping.grid.voxel_um) / 2
        slopes = [
            (self.mapping(points + s) - self.mapping(points - s)) / (2 * s.sum()) for s in steps
        ]
        return np.abs(np.linalg.det(np.stack(slopes, axis=2)))

    @classmethod
    def sampled(
        cls,
        place: Callable[[np.ndarray], np.ndarray],
        extent_um: tuple[float, float],
        reach_um: float,
    ) -> Placement:
        """Tabulate a chain of mappings from (n, 3) points (depth, y, x) to the target.

        `extent_um` is the slide's height and width, and `reach_um` the greatest depth of interest.
        """
        step = max(extent_um) / _NODES_ACROSS
        rows, columns = (int(np.ceil(length / step)) + 1 for length in extent_um)
        grid = Grid((3, rows, columns), (reach_um, step, step), (-reach_um, 0.0, 0.0))
        nodes = grid.to_um(np.indices(grid.shape).reshape(3, -1).T)
        placed, nodes = place(nodes), np.c_[nodes, np.ones(len(nodes))]
        affine = np.vstack([np.linalg.lstsq(nodes, placed)[0].T, [0, 0, 0, 1]])
        rest = (placed - nodes @ affine[:3].T).T.reshape(3, *grid.shape)
        return cls(Mapping(affine, rest.astype(np.float32), grid))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """For `Store.write_arrays`."""
        return {
            "affine": self.mapping.affine,
            "displacement_um": self.mapping.displacement_um,
            "voxel_um": np.array(self.mapping.grid.voxel_um, float),
            "origin_um": np.array(self.mapping.grid.origin_um, float),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Placement:
        field = arrays["displacement_um"]
        voxel_um, origin_um = (triple(arrays[key].tolist()) for key in ("voxel_um", "origin_um"))
        grid = Grid(triple(field.shape[1:]), voxel_um, origin_um)
        return cls(Mapping(arrays["affine"], field, grid))
