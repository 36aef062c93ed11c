"""A small atlas, and samples cut from it whose every voxel is known."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from plaquemap.core.alignment import Alignment, CarriedAtlas, Mapping
from plaquemap.core.atlas import LEFT, RIGHT, Atlas, Structure
from plaquemap.core.findings import Findings
from plaquemap.core.geometry import Grid, Volume
from plaquemap.measurement.quantify import quantify

RIM = 614454277  # An Allen id that float32 cannot hold.
STRUCTURES = (
    Structure(997, "root", "root", None),
    Structure(8, "grey", "Grey matter", 997),
    Structure(1009, "fiber tracts", "fiber tracts", 997),
    Structure(315, "CTX", "Cortex", 8),
    Structure(549, "CM", "Central medial nucleus", 8),
    Structure(967, "cm", "cranial nerves", 1009),
    Structure(RIM, "NA", "Cortex, layer 1", 315),
    Structure(5, "ghost", "A region without voxels", 8),
)
FACTOR = 4


def positions_um(grid):
    return grid.to_um(np.indices(grid.shape).reshape(3, -1).T)


@functools.cache
def small_atlas():
    grid = Grid((32, 24, 28), (16.0, 16.0, 16.0))
    z, y, x = np.indices(grid.shape)
    radius = np.sqrt(((z - 15.5) / 14) ** 2 + ((y - 11.5) / 10) ** 2 + ((x - 13.5) / 12) ** 2)
    annotation = np.select(
        [radius > 1, radius > 0.8, z < 10, z < 13, z < 15, y < 12], [0, RIM, 315, 967, 1009, 549], 8
    ).astype(np.uint32)
    hemispheres = np.where(x < 14, RIGHT, LEFT).astype(np.uint8)
    return Atlas("small", grid, (annotation > 0) * 1.0, annotation, hemispheres, STRUCTURES)


def affine_alignment(linear, shift_um=(0, 0, 0)):
    """A sample point p lies at `linear @ p + shift_um` in the atlas."""
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = linear, shift_um
    still = np.zeros((3, 1, 1, 1)), Grid((1, 1, 1), (1.0, 1.0, 1.0))
    return Alignment(Mapping(affine, *still), Mapping(np.linalg.inv(affine), *still))


def carry(atlas, alignment, grid, only=None):
    at = np.floor(atlas.grid.to_index(alignment.to_target(positions_um(grid))) + 0.5).T
    labels, sides = (
        ndimage.map_coordinates(array, at, order=0).reshape(grid.shape)
        for array in (atlas.annotation, atlas.hemispheres)
    )
    if only:
        labels[sides != only] = 0
    sides[labels == 0] = 0
    return CarriedAtlas(alignment, Volume(labels, grid), sides)


def findings_from(labels, grid, marker="plaque"):
    """Every fifth object is called vessel-shaped."""
    where = np.argwhere(labels)
    cells = np.ravel_multi_index(tuple((where // FACTOR).T), grid.coarsened(FACTOR).shape)
    voxels = pd.DataFrame(grid.to_um(where), columns=["z_um", "y_um", "x_um"]).assign(
        id=labels[labels > 0].astype(np.int64), cell=cells, volume_um3=grid.voxel_um3
    )
    how = {"z_um": "mean", "y_um": "mean", "x_um": "mean", "volume_um3": "sum"}
    objects = voxels.groupby("id", as_index=False).agg(how)
    diameter_um = (6 * objects["volume_um3"] / np.pi) ** (1 / 3)
    objects = objects.assign(
        diameter_um=diameter_um,
        length_um=diameter_um,
        elongation=1.0,
        vessel_shaped=objects["id"] % 5 == 0,
        mean_intensity=500.0,
        max_intensity=900.0,
        score=0.5 + objects["id"] * 0.618 % 0.5,
    )
    footprints = voxels.groupby(["id", "cell"], as_index=False)["volume_um3"].sum()
    return Findings(marker, objects, footprints)


@dataclass
class Scene:
    grid: Grid
    labels: np.ndarray
    tissue_mask: np.ndarray
    atlas: Atlas
    carried: CarriedAtlas

    @property
    def tissue(self):
        z, y, x = self.carried.annotation.grid.shape
        shares = self.tissue_mask.reshape(z, FACTOR, y, FACTOR, x, FACTOR).mean(axis=(1, 3, 5))
        return Volume(shares.astype(np.float32), self.carried.annotation.grid)

    def findings(self, marker="plaque"):
        return findings_from(self.labels, self.grid, marker)

    def quantify(self, exclude=()):
        return quantify([self.findings()], self.tissue, self.atlas, self.carried, exclude)


def enlarged(array):
    return array.repeat(FACTOR, 0).repeat(FACTOR, 1).repeat(FACTOR, 2)


def make_scene(*, count=60, shrink=1.0, planes=32, only=None, atlas=None):
    """The atlas's first `planes` planes, shrunk along each axis, with balls in and beside them."""
    atlas = atlas or small_atlas()
    shape = tuple(round(n * shrink) * FACTOR for n in (planes, 24, 28))
    grid = Grid(shape, (4.0, 4.0, 4.0))
    # The corner of the sample, at -2 µm, lies on the corner of the atlas, at -8 µm.
    alignment = affine_alignment(np.eye(3) / shrink, [2 / shrink - 8] * 3)
    carried = carry(atlas, alignment, grid.coarsened(FACTOR), only)
    rng = np.random.default_rng(0)
    labels = np.zeros(shape, np.uint32)
    z, y, x = np.ogrid[: shape[0], : shape[1], : shape[2]]
    for number, radius in enumerate(np.linspace(9, 2, count), 1):
        cz, cy, cx = rng.uniform(0.1, 0.9, 3) * shape
        labels[(z - cz) ** 2 + (y - cy) ** 2 + (x - cx) ** 2 < radius**2] = number
    brain = enlarged(carried.annotation.data > 0)
    if only:
        labels[~brain] = 0
    return Scene(grid, labels, brain | (labels > 0), atlas, carried)
