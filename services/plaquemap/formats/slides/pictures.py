"""JPEG and PNG, which can only be decoded whole."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin

from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.slides.reader import SlideReader, not_colour, over_glass, refuse_huge_piece
from plaquemap.formats.tiles.pictures import refuse_cut_off
from plaquemap.store.inputs import InputPath, open_whole

_COLOUR_MODES = ("RGB", "RGBA", "P", "CMYK")
_TURNED_ON_ITS_SIDE = (5, 6, 7, 8)


class PictureSlide(SlideReader):
    """It lies as viewers show it. Its dpi are a printing resolution, never a pixel size."""

    def __init__(self, path: InputPath) -> None:
        self.path = self._file = path
        with open_picture(path) as picture:
            if picture.mode not in _COLOUR_MODES:
                raise not_colour(path, "it is grey")
            width, height = picture.size
            self.format = str(picture.format)
            turned = _orientation(picture) in _TURNED_ON_ITS_SIDE
        self.shape = (width, height) if turned else (height, width)
        self.read_width = self.shape[1]

    def verify(self) -> None:
        refuse_cut_off(self._file, self.format)

    def _read(self, rows: slice, columns: slice) -> np.ndarray:
        part = self._decoded.crop((columns.start, rows.start, columns.stop, rows.stop))
        return over_glass(np.asarray(part.convert("RGBA" if part.has_transparency_data else "RGB")))

    @functools.cached_property
    def _decoded(self) -> Image.Image:
        with open_picture(self._file) as picture:
            turned = _orientation(picture) is not None
            picture.load()
            if turned:
                ImageOps.exif_transpose(picture, in_place=True)
            return picture


@contextmanager
def open_picture(path: InputPath) -> Iterator[Image.Image]:
    """`Image.open` has a lower limit on pixels, which can only be raised for the whole process."""
    with naming_damage(path), open_whole(path) as file:
        is_png = file.read(4) == b"\x89PNG"
        file.seek(0)
        picture = (PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile)(file)
        refuse_huge_piece(path, picture.height, picture.width)
        yield picture


def _orientation(picture: Image.Image) -> int | None:
    """Asking a PNG that has none in its header would decode it."""
    return picture.getexif().get(ExifTags.Base.Orientation) if "exif" in picture.info else None
