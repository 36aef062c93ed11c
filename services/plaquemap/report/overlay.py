"""The picture by which a registration is judged: the target's borders drawn over the sample."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from plaquemap.core.atlas import ATLAS_ORIENTATION
from plaquemap.core.geometry import Volume
from plaquemap.core.orientation import reorient, reorient_volume, side_labels

_PANEL, _MARGIN, _HEADING = 400, 26, 34
_CUTS = (0.25, 0.55, 0.8)
_VIEWS = ((0, 1, 2), (1, 0, 2), (2, 1, 0))  # The axis that is cut, then those down and across.
_BORDER, _OUTLINE = (255, 170, 40), (60, 220, 255)


def draw_overlay(image: Volume, tissue: np.ndarray, labels: np.ndarray, heading: str) -> bytes:
    """A PNG of coronal, horizontal and sagittal sections, a row of each, with their sides named.

    `labels` is on the image's grid. An image without an orientation is shown as it is stored.
    """
    if code := image.orientation:
        tissue, labels = (reorient(array, code, ATLAS_ORIENTATION) for array in (tissue, labels))
        image, _ = reorient_volume(image, ATLAS_ORIENTATION)
    box = _box_around(tissue, labels)
    grey, tissue, labels = image.data[box], tissue[box], labels[box]
    extent = np.multiply(grey.shape, image.grid.voxel_um)
    pixels = np.maximum(2, (_PANEL * extent / extent.max()).astype(int)).tolist()
    window = _window(grey, tissue)
    rows = [pixels[down] + 2 * _MARGIN for _, down, _ in _VIEWS]
    cell = max(pixels[0], pixels[2], _PANEL * 3 // 4) + 2 * _MARGIN
    picture = Image.new("RGB", (len(_CUTS) * cell, _HEADING + sum(rows)), "#23262b")
    draw = ImageDraw.Draw(picture)
    draw.text((_MARGIN, _HEADING // 2), heading, "#dddddd", ImageFont.load_default(16), "lm")
    for row, view in enumerate(_VIEWS):
        size = pixels[view[2]], pixels[view[1]]
        for column, index in enumerate(_cuts(tissue, view[0])):
            left, top = column * cell + (cell - size[0]) // 2, _HEADING + sum(rows[:row]) + _MARGIN
            planes = (array.transpose(view)[index] for array in (grey, labels))
            picture.paste(_panel(*planes, window=window, size=size), (left, top))
            if code:
                _name_sides(draw, view, (left, top, left + size[0], top + size[1]))
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=3)
    return png.getvalue()


def _profile(array: np.ndarray, axis: int) -> np.ndarray:
    """How much each plane across an axis holds, from a few of its voxels."""
    planes = np.moveaxis(array, axis, 0)
    step = 1 + max(planes.shape[1:]) // 64
    return np.count_nonzero(planes[:, ::step, ::step], axis=(1, 2))


def _box_around(tissue: np.ndarray, labels: np.ndarray) -> tuple[slice, ...]:
    box = []
    for axis in range(3):
        filled = np.flatnonzero(_profile(tissue, axis) + _profile(labels, axis))
        first, last = filled[[0, -1]] if filled.size else (0, tissue.shape[axis])
        margin = 2 + (last - first) // 25
        box.append(slice(max(0, first - margin), last + margin))
    return tuple(box)


def _cuts(tissue: np.ndarray, axis: int) -> np.ndarray:
    volume = np.cumsum(_profile(tissue, axis))
    return np.searchsorted(volume, np.multiply(_CUTS, volume[-1]))


def _window(grey: np.ndarray, tissue: np.ndarray) -> tuple[float, float]:
    """White follows the bulk of the tissue, or plaques would leave the anatomy black."""
    few = (slice(None, None, 1 + max(grey.shape) // 64),) * 3
    inside = grey[few][tissue[few]]
    black = float(np.percentile(grey[few], 1))
    bright = float(np.percentile(inside if inside.size else grey[few], 75))
    return black, 1.6 * (bright - black) or 1.0


def _panel(
    grey: np.ndarray, labels: np.ndarray, *, window: tuple[float, float], size: tuple[int, int]
) -> Image.Image:
    shades = (255 * ((grey.astype(np.float32) - window[0]) / window[1]).clip(0, 1)).astype(np.uint8)
    rgb = np.array(Image.fromarray(shades).resize(size, Image.Resampling.BILINEAR).convert("RGB"))
    axes = zip(size[::-1], labels.shape, strict=True)
    labels = labels[np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for new, old in axes))]
    borders = _edges(labels)
    rgb[borders] = 0.55 * rgb[borders] + 0.45 * np.array(_BORDER)
    rgb[_edges(labels > 0)] = _OUTLINE
    return Image.fromarray(rgb)


def _edges(labels: np.ndarray) -> np.ndarray:
    padded = np.pad(labels, ((0, 1), (0, 1)), mode="edge")
    return (padded[1:, :-1] != labels) | (padded[:-1, 1:] != labels)


def _name_sides(draw: ImageDraw.ImageDraw, view: tuple[int, ...], box: tuple[int, ...]) -> None:
    left, top, right, bottom = box
    x, y, gap = (left + right) / 2, (top + bottom) / 2, _MARGIN / 2
    places = (x, top - gap), (x, bottom + gap), (left - gap, y), (right + gap, y)
    letters = (letter for axis in view[1:] for letter in side_labels(ATLAS_ORIENTATION, axis))
    for place, letter in zip(places, letters, strict=True):
        draw.text(place, letter, "#ffd23f", ImageFont.load_default(18), "mm")
