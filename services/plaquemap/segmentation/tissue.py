"""Telling tissue from what surrounds it, on an overview.

Only differences of brightness are used, so a camera's gain and offset do not matter. An image is
all tissue unless it shows a surround: a dark, even plateau without deposits.
"""

import math

import numpy as np
from scipy import ndimage

from plaquemap.core.geometry import Box, Grid, Vector
from plaquemap.core.resampling import coarsen, enlarge
from plaquemap.core.tiling import Tiling

_SURVEY_VOXEL_UM = 32.0
_SURVEY_VOXELS = 2**22
_LARGEST_DEPOSIT_UM = 220.0
_SMALLEST_PIECE = 0.002
_LEAST_TISSUE = 0.02
_LEAST_IN_TILE = 0.01
_MARGIN_UM = 120.0
_SPECKS_PER_MM3_OF_TISSUE = 5.0
_EVEN_SHARE = 0.75


def find_tissue(image: np.ndarray, voxel_um: Vector) -> np.ndarray:
    """The tissue in an overview, with enclosed cavities but without blanked voxels."""
    factor = max(
        1,
        round(_SURVEY_VOXEL_UM / max(voxel_um)),
        math.ceil((image.size / _SURVEY_VOXELS) ** (1 / 3)),
    )
    survey = coarsen(image, factor)
    survey_um = np.multiply(voxel_um, factor)
    window = np.maximum(3, np.ceil(_LARGEST_DEPOSIT_UM / survey_um).astype(int) | 1)
    plain = ndimage.grey_opening(survey, size=tuple(window), mode="mirror")
    if plain.min() == plain.max():
        return np.ones(image.shape, bool)

    blank = _blank(survey)
    near_blank = ndimage.maximum_filter(blank, 3)
    levels = surround_levels(plain[~near_blank])
    if levels and _is_surround(survey, plain, levels[1], near_blank, math.prod(survey_um)):
        tissue = _outline(image, survey, plain, factor, *levels)
    else:
        tissue = np.ones(image.shape, bool)
    if blank.any():
        tissue &= ~enlarge(near_blank, factor, Box.of(image.shape)) | (image > survey.min())
    return tissue


def fill_unimaged(image: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An overview continued over where no tile lay, and the voxels that are mostly imaged.

    Otherwise the ragged edge of a mosaic, being darker than the surround, would be taken for it.
    """
    imaged = share >= 0.5
    image = image / np.maximum(share, 0.5)
    nearest = ndimage.distance_transform_edt(
        ~imaged[::2, ::2, ::2], return_distances=False, return_indices=True
    )
    around = enlarge(image[::2, ::2, ::2][tuple(nearest)], 2, Box.of(image.shape))
    return np.where(imaged, image, around), imaged


def tiles_with_tissue(
    tissue: np.ndarray, overview: Grid, factor: int, tiling: Tiling
) -> np.ndarray:
    """Which tiles hold 1% of tissue or more.

    The tissue counts with a margin, so that a tile with only a sliver of surface is kept.
    """
    window = [2 * math.ceil(_MARGIN_UM / size) + 1 for size in overview.voxel_um]
    grown = ndimage.maximum_filter(tissue, window)
    cores = (core.coarsened(factor).slices for core in tiling.cores(Box.of(tiling.shape)))
    wanted = [tissue[core].any() or grown[core].mean() >= _LEAST_IN_TILE for core in cores]
    return np.reshape(wanted, tiling.counts)


def near_tissue(tissue: np.ndarray, factor: int, points: np.ndarray) -> np.ndarray:
    """Which of (n, 3) voxels lie in the tissue of an overview `factor` times coarser, or by it."""
    cells, last = np.rint(points).astype(int) // factor, np.subtract(tissue.shape, 1)
    near = np.zeros(len(points), bool)
    for step in np.ndindex(3, 3, 3):
        near |= tissue[tuple(np.clip(cells + step - 1, 0, last).T)]
    return near


def _blank(survey: np.ndarray) -> np.ndarray:
    """Stretches of exactly the lowest value: a stitcher's padding, or a user's mask."""
    return ndimage.maximum_filter(survey, 2) == survey.min()


def surround_levels(values: np.ndarray) -> tuple[float, float] | None:
    """The level of the darkest plateau and a threshold above it, if it stands apart."""
    if values.size < 64:
        return None
    low, top = np.quantile(values, [0.002, 0.998])
    if low == top:
        return None
    bright = np.median(values[values > low + 0.15 * (top - low)])
    counts, edges = np.histogram(values, 24, (low, low + 1.2 * (bright - low)))
    peak = int(counts[:6].argmax())
    brighter = np.maximum.accumulate(counts[::-1])[::-1]
    for foot in range(peak + 1, len(counts) - 2):
        floor = counts[foot : foot + 2].mean()
        cliff = foot <= 4 and floor < 0.1 * counts[peak]
        valley = floor < 0.2 * counts[peak] and floor < 0.3 * brighter[foot + 2]
        if cliff or valley:
            threshold = float(edges[foot + 2])
            if (values > threshold).mean() < _LEAST_TISSUE:
                return None
            return float(np.median(values[values < threshold])), threshold
    return None


def _is_surround(
    survey: np.ndarray, plain: np.ndarray, threshold: float, blank: np.ndarray, voxel_um3: float
) -> bool:
    """Dim tissue can make a plateau too, but it holds deposits or lies inside a mask."""
    dark = (plain < threshold) & ~blank
    rim = ndimage.maximum_filter(blank, 3) & ~blank
    if blank.mean() > 0.1 and dark[rim].mean() < 0.3:
        return False
    deep = ndimage.minimum_filter(plain < threshold, 5) & ~blank
    if not deep.any():
        return True
    relief = survey - plain
    middle = np.median(relief[deep])
    spread = np.median(np.abs(relief[deep] - middle))
    step = np.median(plain[plain >= threshold]) - np.median(plain[dark])
    specks = relief > middle + max(12 * spread, 0.02 * step)
    specks &= relief == ndimage.maximum_filter(relief, 3)
    count = specks[deep].sum()
    per_mm3 = count / (deep.sum() * voxel_um3 / 1e9)
    like_tissue = specks[deep].mean() > 0.3 * specks[plain >= threshold].mean()
    return not (count >= 3 and per_mm3 > _SPECKS_PER_MM3_OF_TISSUE and like_tissue)


def _outline(
    image: np.ndarray,
    survey: np.ndarray,
    plain: np.ndarray,
    factor: int,
    dark: float,
    threshold: float,
) -> np.ndarray:
    """Put the surface halfway between the surround and the tissue next to it."""
    pieces, count = ndimage.label(survey > threshold)
    solid = np.bincount(pieces[plain > threshold], minlength=count + 1)
    body = ndimage.binary_fill_holes((solid > _SMALLEST_PIECE * solid.max())[pieces])
    inner = ndimage.minimum_filter(body, 3)
    halfway = np.maximum(threshold, dark + _level_beneath(survey - dark, plain - dark, body) / 2)
    limit = np.where(ndimage.maximum_filter(body, 3), halfway, np.inf)
    limit[inner] = -np.inf
    tissue = np.empty(image.shape, bool)
    for slab in Box.of(image.shape).split((16, image.shape[1], image.shape[2])):
        tissue[slab.slices] = image[slab.slices] > enlarge(limit, factor, slab)
    return tissue


def _level_beneath(survey: np.ndarray, plain: np.ndarray, body: np.ndarray) -> np.ndarray:
    """The brightness of the tissue just under the surface, past its blur and without deposits.

    Near a convex surface `plain` is too dim, which would put the outline too far out. It stands
    where the tissue is uneven or far dimmer at the surface, as in a tract beside grey matter.
    """
    deep, nearest = ndimage.minimum_filter(body, 5), ndimage.maximum_filter(plain, 3)
    level = np.minimum(survey, ndimage.maximum_filter(plain, 11))
    total, weight = (ndimage.uniform_filter(t, 7, np.float32) for t in (deep * level, deep))
    mean = total / weight.clip(1e-3)
    even = ndimage.minimum_filter(np.where(deep, level, np.inf), 7) > _EVEN_SHARE * mean
    return np.where(even & (nearest > mean / 2), np.maximum(nearest, mean), nearest)
