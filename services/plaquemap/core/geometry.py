"""Boxes of voxels, and grids that place voxels in space. Axes are z, y, x; lengths are µm."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

Shape = tuple[int, int, int]
Vector = tuple[float, float, float]


def triple[T](values: Iterable[T]) -> tuple[T, T, T]:
    z, y, x = values
    return z, y, x


def ceil_div(shape: Iterable[int], unit: Iterable[int]) -> Shape:
    """How many units cover a shape, along each axis."""
    return triple(-(-n // u) for n, u in zip(shape, unit, strict=True))


def round_up(shape: Iterable[int], unit: Shape) -> Shape:
    return triple(n * u for n, u in zip(ceil_div(shape, unit), unit, strict=True))


@dataclass(frozen=True)
class Box:
    """The voxels from `start` up to, but not including, `stop`."""

    start: Shape
    stop: Shape

    @classmethod
    def of(cls, shape: Iterable[int]) -> Box:
        return cls((0, 0, 0), triple(shape))

    @property
    def shape(self) -> Shape:
        return triple(b - a for a, b in zip(self.start, self.stop, strict=True))

    @property
    def slices(self) -> tuple[slice, slice, slice]:
        return triple(slice(a, b) for a, b in zip(self.start, self.stop, strict=True))

    @property
    def name(self) -> str:
        return "_".join(f"{a}-{b}" for a, b in zip(self.start, self.stop, strict=True))

    def grown(self, margin: int) -> Box:
        return Box(triple(a - margin for a in self.start), triple(b + margin for b in self.stop))

    def clipped(self, other: Box) -> Box:
        start = triple(map(max, self.start, other.start, strict=True))
        return Box(
            start,
            triple(map(max, start, map(min, self.stop, other.stop, strict=True), strict=True)),
        )

    def relative_to(self, other: Box) -> Box:
        """This box as indices into an array that holds `other`."""
        start = triple(a - o for a, o in zip(self.start, other.start, strict=True))
        return Box(start, triple(a + n for a, n in zip(start, self.shape, strict=True)))

    def coarsened(self, factor: int) -> Box:
        """The voxels that cover this box on a grid that is `factor` times coarser."""
        return Box(triple(a // factor for a in self.start), ceil_div(self.stop, (factor,) * 3))

    def split(self, unit: Shape) -> Iterator[Box]:
        """Cut into pieces of shape `unit`, in raster order. The last ones may be smaller."""
        for start in itertools.product(*map(range, self.start, self.stop, unit, strict=True)):
            stop = triple(a + u for a, u in zip(start, unit, strict=True))
            yield Box(triple(start), stop).clipped(self)


@dataclass(frozen=True)
class Grid:
    """Voxel i has its centre at `origin_um + i * voxel_um`."""

    shape: Shape
    voxel_um: Vector
    origin_um: Vector = (0.0, 0.0, 0.0)

    @property
    def voxel_um3(self) -> float:
        return math.prod(self.voxel_um)

    @property
    def extent_um(self) -> Vector:
        return triple(n * v for n, v in zip(self.shape, self.voxel_um, strict=True))

    def to_um(self, indices: np.ndarray) -> np.ndarray:
        """Positions of (..., 3) voxel indices."""
        return np.asarray(indices) * np.asarray(self.voxel_um) + np.asarray(self.origin_um)

    def to_index(self, points_um: np.ndarray) -> np.ndarray:
        """Fractional voxel indices of (..., 3) positions."""
        return (np.asarray(points_um) - np.asarray(self.origin_um)) / np.asarray(self.voxel_um)

    def resampled(self, voxel_um: Vector) -> Grid:
        """The grid of another voxel size that starts at the same corner and has this extent."""
        shape = triple(max(1, round(e / v)) for e, v in zip(self.extent_um, voxel_um, strict=True))
        return self._from_same_corner(shape, voxel_um)

    def coarsened(self, factor: int) -> Grid:
        """The grid whose voxel i gathers voxels `i * factor` onwards of this one."""
        voxel_um = triple(v * factor for v in self.voxel_um)
        return self._from_same_corner(ceil_div(self.shape, (factor,) * 3), voxel_um)

    def _from_same_corner(self, shape: Shape, voxel_um: Vector) -> Grid:
        axes = zip(self.origin_um, self.voxel_um, voxel_um, strict=True)
        return Grid(shape, voxel_um, triple(o + (new - old) / 2 for o, old, new in axes))


@dataclass(frozen=True)
class Volume:
    """A 3D array that is small enough to hold, with its place in space."""

    data: np.ndarray
    grid: Grid
    orientation: str | None = None
