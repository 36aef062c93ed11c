"""All that is needed of one section to place it: its surfaces, faces and brightness by depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Grid, triple
from plaquemap.core.resampling import read_resampled, resample
from plaquemap.core.source import ImageSource
from plaquemap.stitching.thick.flattening import flatten, level_ends
from plaquemap.stitching.thick.surfaces import Surfaces, find_surfaces

_FINEST_CELL_UM = 24.0
_MOST_CELLS = 256
_MOST_FACE_PIXELS = 1024
_FACE_DEPTH_VOXELS, _FACE_DEPTH_UM = 0.5, 5.0
"""Any nearer to a cut, its blur draws the planes across the face as stripes."""
_FEWEST_COLUMNS = 25
_TRIMMED = 0.1
_GAINS = (0.2, 5.0)


@dataclass(frozen=True)
class Survey:
    """Arrays only, so that it can be stored. Face 0 is the one at the lower z."""

    depths_um: np.ndarray
    """(2, y, x) on the cells: the z of each face."""
    tissue: np.ndarray
    """(y, x) on the cells."""
    faces: np.ndarray
    """(2, y, x) uint8 on finer pixels: the image just under each face, 0 where it has no tissue."""
    corner_um: np.ndarray
    """The y and x at which the cells and the pixels begin."""
    cell_um: np.ndarray
    pixel_um: np.ndarray
    dark: np.ndarray
    """(channels,): the level of the surround."""
    gains: np.ndarray
    """(channels, planes): equation 1's factors, for equal steps from face 0 to face 1."""

    @property
    def thickness_um(self) -> float:
        return float(np.median((self.depths_um[1] - self.depths_um[0])[self.tissue]))

    def tissue_um(self) -> np.ndarray:
        """(n, 2): the centres of the cells that hold tissue."""
        return self.corner_um + (np.argwhere(self.tissue) + 0.5) * self.cell_um

    def depth_at(self, face: int, points_um: np.ndarray) -> np.ndarray:
        """The z of a face at (n, 2) points."""
        at = self._cells(points_um)
        return ndimage.map_coordinates(self.depths_um[face], at, order=1, mode="nearest")

    def holds(self, points_um: np.ndarray) -> np.ndarray:
        """Whether there is tissue under (n, 2) points."""
        return ndimage.map_coordinates(self.tissue, self._cells(points_um), order=0)

    def _cells(self, points_um: np.ndarray) -> np.ndarray:
        return ((points_um - self.corner_um) / self.cell_um - 0.5).T


def survey_section(channels: Sequence[tuple[ImageSource, Grid]], name: str) -> Survey:
    """Surfaces and faces come from the first channel. A voxel of 0 was not imaged."""
    source, grid = channels[0]
    cells = _columns(grid, _MOST_CELLS, _FINEST_CELL_UM)
    images = [read_resampled(*channel, cells) for channel in channels]
    surfaces = find_surfaces(images[0], cells) if min(cells.shape) > 2 else None
    if surfaces is None:
        raise InputError(
            f"No tissue was found in {name}. If the section was lost, take it out and keep the "
            "others' numbers, so that it leaves a gap."
        )
    around = surfaces.surround
    dark = np.array([np.median(image[around]) if around.any() else 0.0 for image in images])
    gains = [
        _depth_gains(image, level, cells, surfaces)
        for image, level in zip(images, dark, strict=True)
    ]
    pixels = _columns(grid, _MOST_FACE_PIXELS)
    return Survey(
        depths_um=surfaces.depths_um.astype(np.float32),
        tissue=surfaces.tissue,
        faces=_faces(source, grid, pixels, cells, surfaces, dark[0]),
        corner_um=np.subtract(grid.origin_um, np.divide(grid.voxel_um, 2))[1:],
        cell_um=np.array(cells.voxel_um[1:]),
        pixel_um=np.array(pixels.voxel_um[1:]),
        dark=dark,
        gains=np.array(gains),
    )


def _columns(grid: Grid, most: int, finest_um: float = 0.0) -> Grid:
    """Wider columns with the same planes."""
    size_um = max(finest_um, max(grid.extent_um[1:]) / most)
    return grid.resampled(triple([grid.voxel_um[0], *(max(size_um, v) for v in grid.voxel_um[1:])]))


def _planes_across(surfaces: Surfaces, cells: Grid) -> float:
    upper, lower = surfaces.depths_um
    return float(np.median((lower - upper)[surfaces.tissue])) / cells.voxel_um[0]


def _depth_gains(image: np.ndarray, dark: float, cells: Grid, surfaces: Surfaces) -> np.ndarray:
    """Equation 1: the mean at mid-depth over the mean at each depth.

    Every depth is measured on the same columns, all tissue, so that the brain's outline has no
    say. The mean is trimmed, or a layer rich in plaques would be dimmed for it.
    """
    count = max(1, round(_planes_across(surfaces, cells)))
    whole = ndimage.binary_erosion(surfaces.cut.all(axis=0))
    if whole.sum() < _FEWEST_COLUMNS:
        return np.ones(count)
    shares, ends = (np.arange(count) + 0.5) / count, level_ends(surfaces.depths_um, cells)
    flat = flatten(
        lambda box: image[box.slices], cells, ends, cells, cells, Box.of(cells.shape), shares
    )
    ranked = np.sort(flat[:, whole], axis=1)
    trimmed = int(_TRIMMED * ranked.shape[1])
    means = ranked[:, trimmed:-trimmed].mean(axis=1) - dark
    middle = np.interp(0.5, shares, means)
    # A channel whose tissue does not stand out from the surround has nothing to calibrate by.
    if middle <= np.ptp(np.quantile(ranked[count // 2], [0.25, 0.75])) / 2:
        return np.ones(count)
    return middle / means.clip(middle / _GAINS[1], middle / _GAINS[0])


def _faces(
    source: ImageSource, grid: Grid, pixels: Grid, cells: Grid, surfaces: Surfaces, dark: float
) -> np.ndarray:
    read = partial(read_resampled, source, grid, pixels)
    ends = level_ends(surfaces.depths_um, cells)
    inward = max(_FACE_DEPTH_VOXELS, _FACE_DEPTH_UM / grid.voxel_um[0])
    inward = min(0.5, inward / _planes_across(surfaces, cells))
    faces = np.zeros((2, *pixels.shape[1:]), np.uint8)
    for face, cut, share in zip(faces, surfaces.cut, (inward, 1 - inward), strict=True):
        [image] = flatten(
            read, pixels, ends, cells, pixels, Box.of(pixels.shape), np.array([share])
        )
        outline = ndimage.binary_fill_holes(cut).astype(np.float32)[None]
        [inside] = resample(outline, _one_plane(cells), _one_plane(pixels)) >= 0.5
        if inside.any():
            # The root keeps both the tissue's texture and its plaques within a byte.
            light = np.sqrt(np.maximum(image - dark, 0))
            top = max(np.quantile(light[inside], 0.999), 1e-6)
            face[:] = np.rint(1 + 254 * np.minimum(light / top, 1)) * inside
    return faces


def _one_plane(grid: Grid) -> Grid:
    return Grid((1, *grid.shape[1:]), grid.voxel_um, grid.origin_um)
