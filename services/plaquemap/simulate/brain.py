"""A stained brain that follows an atlas, with planted plaques."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from plaquemap.core.atlas import Atlas
from plaquemap.core.geometry import Box, Grid, triple
from plaquemap.core.levels import MODEL_VOXEL_UM
from plaquemap.core.resampling import enlarge, resample
from plaquemap.simulate import clutter
from plaquemap.simulate.fields import smooth_field
from plaquemap.simulate.plaques import KINDS, Plaque, plant, scatter

_COARSE = 4
_WARP_SHARE = 0.008
_OFFSET, _TISSUE_PHOTONS, _PLAQUE_PHOTONS = 100, 300, 450


@dataclass(frozen=True)
class SimulatedBrain:
    """In the atlas's orientation, at the model's voxel size."""

    image: np.ndarray
    grid: Grid
    labels: np.ndarray
    regions: np.ndarray
    """The id of the region that each plaque was planted in, by label from 1."""
    hemispheres: np.ndarray
    tissue_mm3: float


def simulate_brain(
    atlas: Atlas, plaques_per_mm3: dict[tuple[int, int], float], seed: int
) -> SimulatedBrain:
    """A stained brain as a camera records it."""
    rng = np.random.default_rng(seed)
    brain = stain_brain(atlas, plaques_per_mm3, rng)
    light = brain.image
    light += rng.standard_normal(light.shape, np.float32) * np.sqrt(light + 25) + _OFFSET
    return replace(brain, image=light.clip(0, 65535).astype(np.uint16))


def stain_brain(
    atlas: Atlas, plaques_per_mm3: dict[tuple[int, int], float], rng: np.random.Generator
) -> SimulatedBrain:
    """Bend the atlas a little and stain it. Densities are given by region id and hemisphere.

    The image is the light in photons, without noise.
    """
    grid = Grid(atlas.grid.resampled((MODEL_VOXEL_UM,) * 3).shape, (MODEL_VOXEL_UM,) * 3)
    coarse = grid.coarsened(_COARSE)
    places = _bent_places(rng, coarse, atlas.grid)
    regions = ndimage.map_coordinates(atlas.annotation, places, order=0)
    sides = ndimage.map_coordinates(atlas.hemispheres, places, order=0)
    anatomy = ndimage.map_coordinates(atlas.template.astype(np.float32), places, order=1)

    density = np.zeros(coarse.shape, np.float32)
    for (region, side), per_mm3 in plaques_per_mm3.items():
        density[(regions == region) & (sides == side)] = per_mm3
    plaques = _choose_plaques(rng, density, coarse, grid)
    planted = plant(rng, grid.shape, plaques)

    light = resample(anatomy * (_TISSUE_PHOTONS / anatomy[regions > 0].mean()), coarse, grid)
    light *= 1 + clutter.vessels(rng, grid.shape, 25, 2.5)
    light = ndimage.gaussian_filter(light + planted.signal, (0.7, 0.4, 0.4))
    cells = tuple(np.rint([plaque.centre for plaque in plaques]).astype(int).T // _COARSE)
    tissue = enlarge(regions > 0, _COARSE, Box.of(grid.shape)) | (planted.labels > 0)
    tissue_mm3 = np.count_nonzero(tissue) * grid.voxel_um3 / 1e9
    return SimulatedBrain(light, grid, planted.labels, regions[cells], sides[cells], tissue_mm3)


def _bent_places(rng: np.random.Generator, coarse: Grid, atlas_grid: Grid) -> np.ndarray:
    """(3, z, y, x): the atlas voxel that each coarse voxel shows."""
    points = coarse.to_um(np.moveaxis(np.indices(coarse.shape), 0, -1))
    for axis, extent in enumerate(coarse.extent_um):
        bend = smooth_field(rng, coarse.shape, max(coarse.shape) / 2)
        points[..., axis] += _WARP_SHARE * extent * bend
    return np.moveaxis(atlas_grid.to_index(points), -1, 0)


def _choose_plaques(
    rng: np.random.Generator, density: np.ndarray, coarse: Grid, grid: Grid
) -> list[Plaque]:
    chance = density / density.max()
    allowed = enlarge(rng.random(density.shape) < chance, _COARSE, Box.of(triple(grid.shape)))
    count = round(float(density.sum()) * coarse.voxel_um3 / 1e9)
    radii = np.clip(3.2 * np.exp(rng.normal(0, 0.4, count)), 1.5, 15)
    centres, radii = scatter(rng, allowed, radii, touching=0.05)
    return [
        Plaque(centre, radius, _PLAQUE_PHOTONS * rng.uniform(0.6, 2), rng.choice(KINDS))
        for centre, radius in zip(centres, radii.tolist(), strict=True)
    ]
