"""Finding the two cut surfaces of a section, as opposed to the brain's own surface."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from plaquemap.core.geometry import Grid
from plaquemap.segmentation.tissue import surround_levels

_EDGE_UM, _BRIGHTEST_SHARE = 10.0, 1.3
_STEEPEST_CUT = 0.35
_SMOOTHING_CELLS = (8.0, 4.0, 2.5)
_EVEN_THICKNESS = 0.06
_FEWEST_CELLS = 9
_OWN_PASSES = 3


@dataclass(frozen=True)
class Surfaces:
    depths_um: np.ndarray
    """(2, y, x): the z of the upper and the lower surface, continued smoothly past the tissue."""
    cut: np.ndarray
    """(2, y, x): where tissue reaches each of them."""
    tissue: np.ndarray
    """(y, x): where there is tissue at any depth."""
    surround: np.ndarray
    """(z, y, x): what was imaged, and is not tissue."""


def find_surfaces(image: np.ndarray, grid: Grid) -> Surfaces | None:
    """From a section with coarse columns but all its planes. None if it holds no tissue."""
    # Ragged tiles leave the outermost cells part empty too.
    imaged = ~ndimage.maximum_filter(image == 0, (1, 3, 3), mode="constant", cval=True)
    plain = ndimage.grey_opening(image, (1, 3, 3))
    dark, threshold = surround_levels(plain[imaged]) or (0.0, 0.0)
    solid = ndimage.grey_opening(plain, (2, 1, 1)) > threshold
    tissue = solid.any(axis=0)
    if tissue.sum() < _FEWEST_CELLS:
        return None
    reach = max(1, round(_EDGE_UM / grid.voxel_um[0]))
    upper = _first_edge(image - dark, solid, reach)
    lower = len(image) - 1 - _first_edge(image[::-1] - dark, solid[::-1], reach)
    edges_um = np.stack([upper, lower]) * grid.voxel_um[0] + grid.origin_um[0]
    # Negated, the lower surface is an upper one.
    cut = np.stack([_on_cut(edges_um[0], tissue, grid), _on_cut(-edges_um[1], tissue, grid)])
    # Where a section buckles, both faces leave their smooth course, but keep their distance.
    across = edges_um[1] - edges_um[0]
    if cut.all(axis=0).any():
        usual = np.median(across[cut.all(axis=0)])
        cut |= tissue & (np.abs(across - usual) < _EVEN_THICKNESS * usual)
    surround = imaged & ~ndimage.maximum_filter(plain > threshold, 3)
    return Surfaces(_continued(edges_um, cut, grid.voxel_um[0]), cut, tissue, surround)


def _first_edge(signal: np.ndarray, solid: np.ndarray, reach: int) -> np.ndarray:
    """The fractional plane at which each column becomes tissue.

    The light around the edge, over that just inside, is the depth of tissue there. Unlike the
    crossing of a threshold, this does not move with the blur or with the tissue's brightness.
    """
    first = solid.argmax(axis=0)
    planes = first + np.arange(-reach, reach + 2)[:, None, None]
    values = np.take_along_axis(signal, planes.clip(0, len(signal) - 1), axis=0) * (planes >= 0)
    inside = np.maximum(values[-1], 1e-6)
    # The limit keeps a plaque out. Were it 1, texture would make every section seem thinner.
    return planes[-1] - 0.5 - (values[:-1] / inside).clip(0, _BRIGHTEST_SHARE).sum(axis=0)


def _on_cut(edge_um: np.ndarray, tissue: np.ndarray, grid: Grid) -> np.ndarray:
    """A cut is nearly level and lies outermost; a ventricle's floor or the brain's side do not."""
    nearest = ndimage.distance_transform_edt(~tissue, return_distances=False, return_indices=True)
    steady = ndimage.median_filter(edge_um[tuple(nearest)], 3)
    slopes = (
        ndimage.gaussian_filter(steady, 1.0, order=order) / pixel_um
        for order, pixel_um in zip(((1, 0), (0, 1)), grid.voxel_um[1:], strict=True)
    )
    level = tissue & (np.hypot(*slopes) < _STEEPEST_CUT)
    on_cut = level if level.sum() >= _FEWEST_CELLS else tissue
    for cells in _SMOOTHING_CELLS:
        inward = edge_um - smooth_surface(edge_um, on_cut, cells)
        tolerance = max(0.5 * grid.voxel_um[0], 4 * np.median(np.abs(inward[on_cut])))
        on_cut = tissue & (np.abs(inward) <= tolerance)
        on_cut |= level & (inward < 0) & (np.abs(edge_um - steady) <= tolerance)
    return on_cut


def _continued(edges_um: np.ndarray, cut: np.ndarray, plane_um: float) -> np.ndarray:
    """Where only one face has tissue, the other keeps its distance from it."""
    cells = _SMOOTHING_CELLS[-1]
    both = cut[0] & cut[1]
    across = edges_um[1] - edges_um[0]
    if both.sum() >= _FEWEST_CELLS:
        usual = np.median(across[both])
        thickness = usual + _spread_out(across - usual, both, 2 * cells)
    else:
        thickness = np.full(both.shape, across[cut.any(axis=0)].max())
    thickness = np.maximum(thickness, plane_um)
    middles = edges_um + np.stack([thickness, -thickness]) / 2
    weights = cut.sum(axis=0)
    middle = smooth_surface((middles * cut).sum(axis=0) / weights.clip(1), weights > 0, cells)
    depths = np.stack([middle - thickness / 2, middle + thickness / 2])
    # At the brain's tip, part of its own surface passes for a cut, and must not bend the true one.
    for depth, edge, known in zip(depths, edges_um, cut, strict=True):
        for _ in range(_OWN_PASSES):
            depth += _spread_out(edge - depth, known, cells)
    return depths


def smooth_surface(values: np.ndarray, known: np.ndarray, cells: float) -> np.ndarray:
    """A plane through the known values, plus their smoothed departures from it."""
    terms = np.stack([np.ones(known.shape), *np.indices(known.shape)], axis=-1)
    terms[..., 1:] -= terms[known][:, 1:].mean(axis=0)
    surface = terms @ np.linalg.lstsq(terms[known], values[known])[0]
    for width in (4 * cells, cells, cells):  # Each pass restores curvature that the last took off.
        surface += _spread_out(values - surface, known, width)
    return surface


def _spread_out(values: np.ndarray, known: np.ndarray, cells: float) -> np.ndarray:
    """The local mean of the known values, which fades to 0 far from them."""
    total, weight = (
        ndimage.gaussian_filter(np.where(known, term, 0.0), cells, mode="constant", truncate=3)
        for term in (values, 1.0)
    )
    return total / (weight + 0.01)
