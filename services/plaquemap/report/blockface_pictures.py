"""Pictures by which to judge the photographs' outlines, and the sections' fits."""

import io
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from plaquemap.registration.slices import Picture, Warp, pull
from plaquemap.registration.slices.picture import Plane

_TILE, _CAPTION, _COLUMNS = 200, 14, 6
_BLUE, _ORANGE = (0, 140, 255), (255, 150, 0)

Tile = tuple[str, np.ndarray]


def outlined(name: str, picture: Picture) -> Tile:
    """The whole frame, with the outline of its mask."""
    plane = _tile_around(picture.plane.points_um[:, [0, -1], [0, -1]], 0)
    return name, _with_line(_seen(picture, plane), _mask_on(picture, plane), _BLUE)


def fitted(name: str, section: Picture, photograph: Picture, warp: Warp) -> list[Tile]:
    """The photograph, and beside it the section as fitted, each with the other's outline."""
    plane, back = _tile_around(photograph.tissue_um, 0.08), warp.inverse()
    theirs = _with_line(_seen(photograph, plane), _mask_on(section, plane, back), _ORANGE)
    ours = _with_line(_seen(section, plane, back), _mask_on(photograph, plane), _BLUE)
    return [(name, theirs), ("", ours)]


def sheet(tiles: Iterable[Tile]) -> bytes:
    listed = list(tiles)
    rows = max(1, -(-len(listed) // _COLUMNS))
    page = Image.new("RGB", (_COLUMNS * _TILE, rows * (_TILE + _CAPTION)), "white")
    for index, (caption, rgb) in enumerate(listed):
        left, top = index % _COLUMNS * _TILE, index // _COLUMNS * (_TILE + _CAPTION)
        page.paste(Image.fromarray(rgb), (left, top + _CAPTION))
        ImageDraw.Draw(page).text((left + 2, top + 1), caption[-32:], "black")
    page.save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def _tile_around(points_um: np.ndarray, margin: float) -> Plane:
    pixel = float(np.ptp(points_um, axis=1).max()) * (1 + 2 * margin) / _TILE + 1e-6
    centre = (points_um.min(axis=1) + points_um.max(axis=1)) / 2
    return Plane((_TILE, _TILE), (pixel, pixel), tuple(centre - pixel * _TILE / 2))


def _seen(picture: Picture, plane: Plane, back: Warp | None = None) -> np.ndarray:
    rgb = np.broadcast_to(np.atleast_3d(picture.image), (*picture.mask.shape, 3))
    return pull(rgb, picture, plane, back or Warp(np.eye(3)), 255).astype(np.uint8)


def _mask_on(picture: Picture, plane: Plane, back: Warp | None = None) -> np.ndarray:
    return pull(picture.mask, picture, plane, back or Warp(np.eye(3))) > 0.5


def _with_line(rgb: np.ndarray, mask: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    rgb[mask & ~ndimage.binary_erosion(mask)] = colour
    return np.ascontiguousarray(rgb)
