"""A mapping from one plane to another."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from plaquemap.registration.greedy.kernels import interpolate, transformed
from plaquemap.registration.slices.picture import Picture, Plane

_INVERSION_STEPS = 40


@dataclass(frozen=True)
class Warp:
    """Sends a point p to `affine @ p + displacement(p)`, as (y, x) in µm on both sides."""

    affine: np.ndarray
    """(3, 3)"""
    displacement_um: np.ndarray = field(default_factory=lambda: np.zeros((2, 1, 1), np.float32))
    """(2, y, x) on `plane`, interpolated linearly and held constant beyond it."""
    plane: Plane = field(default_factory=lambda: Plane((1, 1), (1.0, 1.0)))

    def __call__(self, points_um: np.ndarray) -> np.ndarray:
        """Map (n, 2) points."""
        points = np.asarray(points_um, float).T
        at = self.plane.to_index(points)
        shifts = [
            ndimage.map_coordinates(axis, at, order=1, mode="nearest")
            for axis in self.displacement_um
        ]
        return (transformed(self.affine, points) + shifts).T

    def of_lattice(self, points_um: np.ndarray) -> np.ndarray:
        """Map (2, y, x) points: faster, in single precision."""
        shifts = interpolate(self.displacement_um, self.plane.to_index(points_um))
        return transformed(self.affine, points_um) + shifts

    @classmethod
    def through(cls, affine: np.ndarray, plane: Plane, landed_um: np.ndarray) -> Warp:
        """The one that sends the pixels of `plane` to (2, y, x) points."""
        rest = landed_um - transformed(affine, plane.points_um)
        return cls(affine, rest.astype(np.float32), plane)

    def inverse(self) -> Warp:
        back = np.linalg.inv(self.affine)
        if not self.displacement_um.any():
            return Warp(back)
        pixel = float(np.sqrt(abs(np.linalg.det(self.affine @ self.plane.to_um))))
        plane = Plane.around(self.of_lattice(self.plane.points_um).reshape(2, -1), pixel)
        goals = plane.points_um
        first = points = transformed(back, goals)
        for _ in range(_INVERSION_STEPS):
            # Full steps would swing to and fro where tissue is stretched twofold.
            miss = first - transformed(back, self.of_lattice(points))
            points = points + miss / 2
            if np.abs(miss).max() < min(self.plane.pixel_um) / 50:
                break
        return Warp.through(back, plane, points)

    def strain(self, points_um: np.ndarray) -> np.ndarray:
        """At (n, 2) points, the greatest stretch or squeeze beyond the affine's, as a logarithm."""
        steps = np.diag(self.plane.pixel_um)
        slopes = [(self(points_um + s) - self(points_um - s)) / (2 * s.sum()) for s in steps]
        own = np.linalg.solve(self.affine[:2, :2], np.stack(slopes, axis=2))
        return np.abs(np.log(np.linalg.svd(own, compute_uv=False) + 1e-6)).max(axis=1)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "affine": self.affine,
            "displacement_um": self.displacement_um,
            "pixel_um": np.array(self.plane.pixel_um),
            "origin_um": np.array(self.plane.origin_um),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Warp:
        shifts = arrays["displacement_um"]
        pixel, origin = (tuple(arrays[key].tolist()) for key in ("pixel_um", "origin_um"))
        return cls(arrays["affine"], shifts, Plane(shifts.shape[1:], pixel, origin))


def pull(
    array: np.ndarray, source: Picture | Plane, onto: Picture | Plane, back: Warp, fill: float = 0
) -> np.ndarray:
    """A (y, x) or (y, x, c) array on `source`, as float32 and seen from `onto` through `back`."""
    start, end = (side.plane if isinstance(side, Picture) else side for side in (source, onto))
    channels = np.moveaxis(np.atleast_3d(array), 2, 0).astype(np.float32)
    channels = np.pad(channels, ((0, 0), (1, 1), (1, 1)), constant_values=fill)
    seen = interpolate(channels, start.to_index(back.of_lattice(end.points_um)) + 1)
    return seen[0] if array.ndim == 2 else np.moveaxis(seen, 0, 2)
