"""Cutting a volume into thick sections, and mounting each with a warp of its own."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from plaquemap.core.geometry import Grid, Vector, triple
from plaquemap.simulate.fields import smooth_field

_SPARE_PLANES = 3


@dataclass(frozen=True)
class Handling:
    """What mounting does to a section. Random amounts are standard deviations."""

    turn_degrees: float = 10.0
    shift: float = 0.02
    """As a share of the section's width, like the next two."""
    stretch: float = 0.01
    """A smooth distortion that both faces share."""
    shear: float = 0.001
    """A smooth distortion of one face against the other."""
    waviness: float = 0.08
    """As a share of the section's thickness, like the next."""
    swelling: float = 0.03
    fading: float = 0.35
    """The share of the light that is lost from the face nearer to the objective to the other."""
    surround: float = 0.0
    """The level of the mounting medium. Only light above it fades."""


@dataclass(frozen=True)
class CutSection:
    number: int
    """From 1."""
    images: list[np.ndarray]
    grid: Grid
    ends_um: np.ndarray
    """(2, 3, y, x): the point of the brain that each column shows at its upper and lower face."""
    depths_um: np.ndarray
    """(2, y, x): the z of those faces in the images."""

    def to_brain(self, points_um: np.ndarray) -> np.ndarray:
        """Where (n, 3) points of the images lay in the uncut volume."""
        columns = self.grid.to_index(points_um)[:, 1:].T
        fields = [*self.depths_um, *self.ends_um[0], *self.ends_um[1]]
        at = np.array(
            [ndimage.map_coordinates(f, columns, order=1, mode="nearest") for f in fields]
        )
        share = (points_um[:, 0] - at[0]) / (at[1] - at[0])
        return (at[2:5] + share * (at[5:] - at[2:5])).T


def cut_sections(
    volumes: Sequence[np.ndarray],
    voxel_um: Vector,
    thickness_um: float,
    seed: int,
    handling: Handling | None = None,
    lost: Collection[int] = (),
    flipped: Collection[int] = (),
) -> Iterator[CutSection]:
    """Cut along z, between planes, so that no voxel is in two sections. Volumes are channels."""
    handling = handling or Handling()
    planes = round(thickness_um / voxel_um[0])
    for number, first in enumerate(range(0, len(volumes[0]), planes), 1):
        if number in lost:
            continue
        rng = np.random.default_rng([seed, number])
        slabs = [volume[first : first + planes] for volume in volumes]
        slab = Grid(triple(slabs[0].shape), voxel_um, (first * voxel_um[0], 0.0, 0.0))
        ends = _mounted(rng, slab, handling)
        if number in flipped:
            ends = ends[::-1, :, :, ::-1]
        depths = _surfaces(rng, slab, ends.shape[2:], handling)
        count = math.ceil(depths.max() / voxel_um[0]) + _SPARE_PLANES
        grid = Grid((count, *ends.shape[2:]), voxel_um)
        images = [_imaged(voxels, slab, grid, ends, depths, handling) for voxels in slabs]
        yield CutSection(number, images, grid, ends, depths)


def _mounted(rng: np.random.Generator, slab: Grid, handling: Handling) -> np.ndarray:
    extent, pixel = np.array(slab.extent_um[1:]), np.array(slab.voxel_um[1:])
    angle, width = math.radians(rng.normal(0, handling.turn_degrees)), extent.max()
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    shift = rng.normal(0, handling.shift * width, 2)
    field = np.abs(turn) @ extent + 2 * np.abs(shift).max() + 4 * handling.stretch * width
    rows, columns = np.ceil(field / pixel).astype(int).tolist()
    places = np.moveaxis(np.indices((rows, columns)), 0, -1) * pixel - field / 2
    lateral = np.moveaxis(places @ turn.T + extent / 2 + shift, -1, 0)
    stretch, shear = (
        np.array([_waves(rng, (rows, columns)) for _ in "yx"]) * amount * width
        for amount in (handling.stretch, handling.shear)
    )
    ends = np.empty((2, 3, rows, columns))
    ends[:, 1:] = lateral + stretch - shear / 2, lateral + stretch + shear / 2
    ends[0, 0] = slab.origin_um[0] - slab.voxel_um[0] / 2
    ends[1, 0] = ends[0, 0] + slab.extent_um[0]
    return ends


def _surfaces(
    rng: np.random.Generator, slab: Grid, shape: tuple[int, ...], handling: Handling
) -> np.ndarray:
    upper = handling.waviness * slab.extent_um[0] * _waves(rng, shape)
    upper += (_SPARE_PLANES + rng.random()) * slab.voxel_um[0] - upper.min()
    thickness = slab.extent_um[0] * (1 + handling.swelling * _waves(rng, shape))
    return np.stack([upper, upper + thickness])


def _waves(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """About three hills and hollows across the section."""
    scale = max(shape) / 3
    [field] = smooth_field(rng, (1, shape[0], shape[1]), (1, scale, scale))
    return ndimage.gaussian_filter(field / np.sqrt(np.mean(field**2)), scale / 8, mode="nearest")


def _imaged(
    voxels: np.ndarray,
    slab: Grid,
    grid: Grid,
    ends_um: np.ndarray,
    depths_um: np.ndarray,
    handling: Handling,
) -> np.ndarray:
    image = np.full(grid.shape, handling.surround, np.float32)
    ends = np.moveaxis(slab.to_index(np.moveaxis(ends_um, 1, -1)), -1, 1)
    upper, lower = depths_um / grid.voxel_um[0]
    light = voxels.astype(np.float32) - handling.surround
    for z, plane in enumerate(image):
        start, stop = np.maximum(upper, z - 0.5), np.minimum(lower, z + 0.5)
        filled = stop > start
        share = ((start + stop) / 2 - upper)[filled] / (lower - upper)[filled]
        at = ends[0][:, filled] + share * (ends[1] - ends[0])[:, filled]
        at[0] = at[0].clip(0, len(voxels) - 1)
        seen = ndimage.map_coordinates(light, at, order=1, mode="constant")
        plane[filled] += seen * (stop - start)[filled] * (1 - handling.fading * share)
    return image
