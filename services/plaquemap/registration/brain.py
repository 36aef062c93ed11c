"""A brain made ready to register: small, evenly lit, and without its plaques."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from plaquemap.core.geometry import Box, Grid, Volume, triple
from plaquemap.core.resampling import axis_weights

# Lengths are shares of a brain's size, the cube root of its volume: 8 mm in a mouse.
_MARGIN = 0.12
_ILLUMINATION = 0.2
_RIM = 0.03
_TEXTURE_BAND = (0.015, 0.08)
_VOXELS_ACROSS = 80
_FEWEST_VOXELS, _MOST_VOXELS = 500, 2**22
_SMALLEST_PIECE = 0.01


@dataclass(frozen=True)
class Brain:
    image: np.ndarray
    """float32: about 1 in tissue and 0 around it."""
    mask: np.ndarray
    grid: Grid

    @cached_property
    def size_um(self) -> float:
        return size_um(self.mask, self.grid)

    def voxels(self, share_of_size: float) -> np.ndarray:
        """A length along each axis, in voxels."""
        return share_of_size * self.size_um / np.array(self.grid.voxel_um)

    def window(self, radius: float) -> tuple[int, ...]:
        """The shape of a filter that reaches a share of the brain's size."""
        return tuple(2 * np.maximum(1, self.voxels(radius).round().astype(int)) + 1)

    @cached_property
    def interior(self) -> np.ndarray:
        """Away from the surface, where any two brains look alike."""
        inner = ndimage.minimum_filter(self.mask, self.window(_RIM))
        return inner if inner.sum() >= 100 else self.mask

    @cached_property
    def texture(self) -> np.ndarray:
        """Inner anatomy: the brightness of the interior, less its slow changes."""
        fine, slow = (_local_mean(self.image, self.interior, self.voxels(s)) for s in _TEXTURE_BAND)
        return fine - slow


def size_um(mask: np.ndarray, grid: Grid) -> float:
    return (np.count_nonzero(mask) * grid.voxel_um3) ** (1 / 3)


def prepare_brain(image: Volume, mask: np.ndarray) -> Brain | None:
    """Crop, resample and clean an image. None if it shows no solid tissue."""
    if not mask.any():
        return None
    grid = _working_grid(mask, image.grid)
    dark, ceiling = _levels(image.data, mask)
    data = _shrink(image.data, image.grid, grid, ceiling) - dark
    filled = _shrink(mask, image.grid, grid, 1)
    rough = Brain(data, _solid(filled >= 0.5), grid)
    if rough.mask.sum() < _FEWEST_VOXELS or np.ptp(data) <= 1e-5 * abs(ceiling):
        return None
    data = _without_specks(data, rough.mask)
    light = _local_mean(data, rough.mask, rough.voxels(_ILLUMINATION))
    typical = float(np.median(np.abs(data[rough.mask]))) or 1.0
    data /= np.maximum(light, 0.2 * typical)
    # Templates fade towards their surface, and antibodies do the opposite. Left so, a dim rim
    # would settle outside a bright one and inflate every region.
    beneath = _local_mean(data, rough.interior, rough.voxels(_RIM))
    data = np.where(rough.interior, data, np.maximum(data, filled * beneath))
    return Brain(data.clip(0, max(1, np.quantile(data[rough.mask], 0.995))), rough.mask, grid)


def _working_grid(mask: np.ndarray, grid: Grid) -> Grid:
    size = size_um(mask, grid)
    flat = np.asarray(mask.any(axis=0))
    filled = [np.flatnonzero(line) for line in (mask.any((1, 2)), flat.any(1), flat.any(0))]
    box = Box(triple(int(f[0]) for f in filled), triple(int(f[-1]) + 1 for f in filled))
    margin = np.ceil(_MARGIN * size / np.array(grid.voxel_um)).astype(int)
    box = Box(triple(box.start - margin), triple(box.stop + margin)).clipped(Box.of(grid.shape))
    extent = np.multiply(box.shape, grid.voxel_um)
    voxel = max(
        size / _VOXELS_ACROSS, min(grid.voxel_um), (extent.prod() / _MOST_VOXELS) ** (1 / 3)
    )
    if voxel < 1.2 * min(grid.voxel_um):  # So slight a change would only blur.
        voxel = min(grid.voxel_um)
    shape = np.clip(np.round(extent / voxel), 8, 1024).astype(int)
    voxel_um = extent / shape
    origin = grid.to_um(np.array(box.start) - 0.5) + voxel_um / 2
    return Grid(triple(shape.tolist()), triple(voxel_um.tolist()), triple(origin.tolist()))


def _levels(image: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    """The brightness of the surround, and the most that anatomy plausibly reaches."""
    step = math.ceil((np.count_nonzero(mask) / 2**16) ** (1 / 3))
    step = max(step, math.ceil((mask.size / 2**22) ** (1 / 3)))
    few = (slice(None, None, step),) * 3
    values, inside = image[few].astype(np.float32), mask[few]
    tissue = values[inside] if inside.any() else image[mask]
    low, middle, high = np.quantile(tissue, [0.02, 0.5, 0.75])
    dark = min(low, np.median(values[~inside])) if not inside.all() else 2 * low - high
    return float(dark), float(max(high + 3 * (high - low), middle + 0.5 * (middle - dark)))


def _shrink(image: np.ndarray, source: Grid, target: Grid, ceiling: float) -> np.ndarray:
    """Average by area. Clipping comes first, or each plaque would light up its whole voxel."""
    across, rows, columns = (axis_weights(source, target, axis) for axis in range(3))
    across = across.tocsc()
    result = np.zeros(target.shape, np.float32)
    for index in np.flatnonzero(np.diff(across.indptr)):
        plane = np.minimum(image[index].astype(np.float32, order="C"), np.float32(ceiling))
        small = (columns @ (rows @ plane).T).T
        shares = slice(*across.indptr[index : index + 2])
        result[across.indices[shares]] += across.data[shares, None, None] * small
    return result


def _solid(mask: np.ndarray) -> np.ndarray:
    """Without debris or cavities."""
    pieces, _ = ndimage.label(mask)
    sizes = np.bincount(pieces[mask], minlength=2)
    kept = sizes >= _SMALLEST_PIECE * sizes.max()
    around, _ = ndimage.label(np.pad(~kept[pieces], 1, constant_values=True))
    return around[1:-1, 1:-1, 1:-1] != around[0, 0, 0]


def _without_specks(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Replace what is far brighter than its surroundings and too small to be anatomy."""
    plain = ndimage.grey_opening(image, 3)
    low, high = np.quantile(plain[mask], [0.1, 0.9])
    return np.where(mask & (image - plain > high - low), plain, image)


def _local_mean(image: np.ndarray, mask: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """A Gaussian-like mean over `mask` alone."""

    def blur(values: np.ndarray) -> np.ndarray:
        if sigma.max() < 2:
            return ndimage.gaussian_filter(values, sigma, mode="constant", truncate=2.5)
        for _ in range(2):  # Two boxes cost the same whatever their width.
            width = (np.sqrt(6) * sigma).astype(int) | 1
            values = ndimage.uniform_filter(values, width, mode="constant")
        return values

    return blur(image * mask) / np.maximum(blur(mask.astype(np.float32)), 1e-4)


def brightness_bands(image: Volume, mask: np.ndarray) -> Volume:
    """0 around a brain, 1 where it is dark and 2 elsewhere: borders to draw, for want of labels."""
    brain = prepare_brain(image, mask)
    assert brain is not None
    bright = brain.texture > np.quantile(brain.texture[brain.interior], 0.2)
    return Volume(brain.mask.astype(np.uint8) << (bright | ~brain.interior), brain.grid)
