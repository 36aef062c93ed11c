"""The masks that a user draws on a slide: grey matter, damage, a region to normalise by."""

import cv2
import numpy as np
from tifffile import TiffFile

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid
from plaquemap.core.places import Place
from plaquemap.formats.images.plane_names import is_tiff
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.images.tiff_pages import TiffPages
from plaquemap.formats.slides.pictures import open_picture
from plaquemap.formats.slides.reader import refuse_huge_piece
from plaquemap.store.inputs import InputPath, open_binary, reach


def check_mask(place: Place, slide: Grid) -> None:
    """A mask covers the whole slide, at any resolution. No pixel is read."""
    path = reach(place)
    if is_tiff(path.name):
        with naming_damage(path), open_binary(path) as stored:
            page = TiffFile(stored, name=path.name).pages.first
        height, width = page.imagelength, page.imagewidth
        refuse_huge_piece(path, height, width)
    else:
        with open_picture(path) as picture:
            width, height = picture.size
    _, rows, columns = slide.shape
    if abs(height - width * rows / columns) > 1 + rows / columns + 0.01 * height:
        raise InputError(
            f"The mask {path} has {height:,} × {width:,} pixels, but its slide has {rows:,} × "
            f"{columns:,}. Draw it on the whole slide, or on a smaller copy of the same shape."
        )


def read_mask(place: Place, slide: Grid, grid: Grid) -> np.ndarray:
    """The pixels of `grid` that are mostly not black in the mask."""
    inside = read_marked(reach(place)).view(np.uint8) * np.uint8(255)
    # The last pixels of a coarse grid reach beyond the slide.
    _, rows, columns = slide.resampled(grid.voxel_um).shape
    rows, columns = min(rows, grid.shape[1]), min(columns, grid.shape[2])
    fitted = cv2.resize(inside, (columns, rows), interpolation=cv2.INTER_AREA) > 127
    return np.pad(fitted, ((0, grid.shape[1] - rows), (0, grid.shape[2] - columns)), "edge")


def read_marked(path: InputPath) -> np.ndarray:
    if is_tiff(path.name):
        with naming_damage(path):
            return np.asarray(TiffPages(path, in_order=True).read_first()[:3].any(axis=0))
    with open_picture(path) as picture:
        if picture.format == "JPEG":  # Its black is not exact.
            return np.asarray(picture.convert("L")) > 127
        if picture.mode in ("RGB", "RGBA", "LA"):
            colours = np.asarray(picture.convert("RGBA"))
            return colours[..., :3].any(axis=2) & (colours[..., 3] > 0)
        return np.asarray(picture) != 0
