"""A whole volume as slabs with their objects (Chen 2023, figure 4E), and as middle planes."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from plaquemap.core.geometry import Volume
from plaquemap.core.orientation import side_labels
from plaquemap.report.dots import Colouring, Dots, spread
from plaquemap.report.pictures import Picture, greys, tinted

_SLAB_UM = 300.0
_SLAB_PIXELS, _PLANE_PIXELS = 660, 512
_ANATOMY_BRIGHTNESS = 0.42


@dataclass(frozen=True)
class Panel:
    picture: Picture
    caption: str


def project_slabs(
    overview: Volume, tissue: np.ndarray, dots: Dots, colouring: Colouring, most: int
) -> list[Panel]:
    """Slabs across the first axis, spread over the tissue. Objects are discs of their size."""
    grid = overview.grid
    planes, *around = _extent(tissue)
    depth = planes.stop - planes.start
    count = math.ceil(depth / max(1, round(_SLAB_UM / grid.voxel_um[0])))
    slabs = planes.start + depth * (spread(count, most)[:, None] + [0, 1]) // count
    means = [overview.data[(slice(*slab), *around)].mean(axis=0) for slab in slabs]
    white = float(np.percentile(means, 99))

    corner_um = grid.to_um(np.array([0, around[0].start, around[1].start]) - 0.5)
    extent_um = np.multiply(means[0].shape, grid.voxel_um[1:])
    shape = np.ceil(_SLAB_PIXELS * extent_um / extent_um.max()).astype(int)
    pixel_um = extent_um / shape
    colours = np.array([ImageColor.getrgb(colour) for _, colour in colouring.legend], np.uint8)
    along = dots.points_um[:, 0] - np.float32(corner_um[0])
    panels = []
    for slab, mean in zip(slabs, means, strict=True):
        near, far = slab * grid.voxel_um[0]
        inside = dots[np.flatnonzero((along >= near) & (along < far))]
        shades = Image.fromarray((_ANATOMY_BRIGHTNESS * greys(mean, white)[0]).astype(np.uint8))
        image = shades.resize((shape[1], shape[0]), Image.Resampling.BILINEAR).convert("RGB")
        centres = (inside.points_um[:, 1:] - corner_um[1:]) / pixel_um
        rgb = _painted(image, centres, inside.radii_um / pixel_um.max(), colours[inside.codes])
        caption = f"{near / 1000:.2f} to {far / 1000:.2f} mm; objects: {len(inside):,}"
        panels.append(Panel(Picture.of(rgb, extent_um, _sides(overview, 1, 2)), caption))
    return panels


def middle_planes(overview: Volume, tissue: np.ndarray) -> list[Panel]:
    """Across each of the image's own axes, with what is not tissue tinted."""
    grid, panels = overview.grid, []
    for axis, name in enumerate("zyx"):
        down, across = (other for other in range(3) if other != axis)
        # The image's own middle can lie in the gap of a lost section.
        filled = _filled(tissue, (down, across))
        middle = filled[len(filled) // 2]
        plane, inside = (np.moveaxis(array, axis, 0)[middle] for array in (overview.data, tissue))
        shades, _ = greys(plane, float(np.percentile(plane, 99)))
        extent_um = grid.extent_um[down], grid.extent_um[across]
        rgb = tinted(shades[..., None], inside)
        picture = Picture.of(rgb, extent_um, _sides(overview, down, across), _PLANE_PIXELS)
        at_um = grid.origin_um[axis] + middle * grid.voxel_um[axis]
        panels.append(Panel(picture, f"{name} = {at_um:,.0f} µm"))
    return panels


def _extent(tissue: np.ndarray) -> list[slice]:
    """The planes that hold tissue, and its rows and columns with a margin."""
    extent = []
    for axis, others in enumerate([(1, 2), (0, 2), (0, 1)]):
        filled = _filled(tissue, others)
        first, last = filled[[0, -1]]
        margin = 1 + (last - first) // 20 if axis else 0
        extent.append(slice(max(0, first - margin), last + 1 + margin))
    return extent


def _filled(tissue: np.ndarray, within: tuple[int, int]) -> np.ndarray:
    """The numbers of the planes that hold tissue, or of all if none does."""
    filled = tissue.any(axis=within)
    return np.flatnonzero(filled | ~filled.any())


def _painted(
    image: Image.Image, centres: np.ndarray, radii: np.ndarray, colours: np.ndarray
) -> np.ndarray:
    """With discs of at least a pixel, the small over the large."""
    order, draw = np.argsort(-radii, kind="stable"), ImageDraw.Draw(image)
    discs, specks = np.split(order, [np.count_nonzero(radii > 1)])
    # Pillow includes the pixels at both corners.
    middles, reach = centres[discs, ::-1], radii[discs, None] - 0.5
    boxes = np.c_[middles - reach, middles + reach].astype(int)
    for box, colour in zip(boxes.tolist(), colours[discs].tolist(), strict=True):
        draw.ellipse(box, tuple(colour))
    rgb = np.array(image)
    pixels = centres[specks].astype(int).clip(0, np.subtract(rgb.shape[:2], 1))
    rgb[tuple(pixels.T)] = colours[specks]
    return rgb


def _sides(volume: Volume, down: int, across: int) -> tuple[str, ...]:
    code = volume.orientation
    return (*side_labels(code, down), *side_labels(code, across)) if code else ()
