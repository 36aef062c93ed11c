"""Samples made from an atlas by a known mapping."""

from dataclasses import dataclass, replace
from functools import cache

import brainglobe_space
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from plaquemap.core.geometry import Grid, Volume
from plaquemap.registration.atlas import register_to_atlas
from plaquemap.simulate.atlas import simulate_atlas


@cache
def small_atlas():
    return simulate_atlas((2500, 1500, 2000), 40, seed=3)


@dataclass(frozen=True)
class Phantom:
    """In asr. `origins` holds the atlas indices, (3, z, y, x), that each voxel came from."""

    image: np.ndarray
    tissue: np.ndarray
    origins: np.ndarray
    voxel_um: tuple

    @property
    def grid(self):
        return Grid(self.image.shape, self.voxel_um)

    def sees(self, atlas_array):
        return ndimage.map_coordinates(np.asarray(atlas_array), self.origins, order=0)

    def without(self, part):
        image = np.where(part, np.median(self.image[~self.tissue]), self.image)
        return replace(self, image=image, tissue=self.tissue & ~part)

    def stored_as(self, code):
        """The image and its tissue as BrainGlobe says that a file of this orientation has them."""
        image, tissue = (turned(array, code) for array in (self.image, self.tissue))
        voxel_um = brainglobe_space.AnatomicalSpace("asr").map_to(code)[0]
        grid = Grid(image.shape, tuple(self.voxel_um[axis] for axis in voxel_um))
        return Volume(image, grid, code), tissue

    def fit(self, atlas, **options):
        return register_to_atlas(*self.stored_as("asr"), atlas, **options)

    def error_um(self, fit, atlas):
        found = fit.carried.alignment.to_target(self.grid.to_um(np.argwhere(self.tissue)))
        truth = atlas.grid.to_um(self.origins[:, self.tissue].T)
        return np.linalg.norm(found - truth, axis=1).mean()


def turned(array, code):
    return brainglobe_space.map_stack_to("asr", code, array)


def make_phantom(atlas, seed=0, shrink=0.85):
    """A shrunken, tilted, bent and unevenly lit brain with noise, on voxels that are not cubes."""
    random = np.random.default_rng(seed)
    steps = np.array([1.1, 0.9, 1.0])
    shape = (np.array(atlas.grid.shape) * 1.15 / steps).astype(int)
    centred = (np.indices(shape).reshape(3, -1).T - (shape - 1) / 2) * steps
    tilt = Rotation.from_rotvec([4, -6, 8], degrees=True).as_matrix()
    size = np.cbrt(np.count_nonzero(atlas.annotation))
    bend = 0.025 * size * np.sin(centred[:, [1, 2, 0]] * 4 / size + random.uniform(0, 6, 3))
    origins = (centred @ tilt.T + bend + (np.array(atlas.grid.shape) - 1) / 2).T.reshape(3, *shape)
    tissue = ndimage.map_coordinates(atlas.annotation, origins, order=0) > 0
    image = ndimage.map_coordinates(atlas.template.astype(np.float32), origins, order=1)
    image *= 1000 / np.median(image[tissue]) * np.linspace(0.7, 1.3, shape[2])
    image += random.normal(200, 15, shape)
    return Phantom(image, tissue, origins, tuple((shrink * steps * atlas.grid.voxel_um).tolist()))


@cache
def small_phantom():
    return make_phantom(small_atlas())


@cache
def small_fit():
    return small_phantom().fit(small_atlas())
