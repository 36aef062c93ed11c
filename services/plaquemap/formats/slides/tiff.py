"""SVS, NDPI, OME-TIFF and any other colour TIFF, with or without a pyramid."""

import copy
import math
import re
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from defusedxml import ElementTree
from tifffile import PHOTOMETRIC, RESUNIT, TiffFile, TiffPage

from plaquemap.core.errors import InputError
from plaquemap.formats.images.reader import damaged, naming_damage
from plaquemap.formats.images.tiff_pages import decode_piece, lists_all, read_unit_of
from plaquemap.formats.images.units import stated_voxel_um
from plaquemap.formats.slides.reader import (
    GLASS,
    SlideReader,
    not_colour,
    over_glass,
    refuse_huge_piece,
)
from plaquemap.store.inputs import InputPath, open_binary

_COARSEST_BY_UNIT: dict[int, tuple[float, float]] = {
    RESUNIT.CENTIMETER: (1e4, 20.0),
    RESUNIT.INCH: (25400.0, 5.0),
}
"""µm in a unit, and the pixel size beyond which the tag is a printing resolution."""
_BAND_ROWS = 64


class TiffSlide(SlideReader):
    def __init__(self, path: InputPath) -> None:
        self.path = path
        with naming_damage(path):
            stored = open_binary(path)
            self._file = TiffFile(stored, name=path.name)
            weakref.finalize(self._file, stored.close)
            self._levels = _levels(path, self._file)
            self._use(self._levels[0])
            self.pixel_um = _pixel_um(self._file, self._page)
        kinds = (("SVS", "is_svs"), ("NDPI", "is_ndpi"), ("OME-TIFF", "is_ome"))
        self.format = next((name for name, flag in kinds if getattr(self._file, flag)), "TIFF")

    def shrunk(self, at_most: float) -> tuple[SlideReader, float]:
        factors = [_factor(self._levels[0], level) for level in self._levels]
        factor = max(f for f in factors if f <= max(1, at_most * 1.001))
        level = copy.copy(self)
        level._use(self._levels[factors.index(factor)])
        return (self if factor == 1 else level), factor

    def verify(self) -> None:
        for page in self._levels:
            if np.add(page.dataoffsets, page.databytecounts).max() > self._file.filehandle.size:
                raise damaged(self.path, "some of its pixels are missing")

    def _use(self, page: TiffPage) -> None:
        if not lists_all(page):
            raise damaged(self.path, "some of its pixels are missing")
        self._page, self.shape = page, (page.imagelength, page.imagewidth)
        self._unit = (_BAND_ROWS, page.imagewidth) if page.is_final else read_unit_of(page)
        self.read_width = self._unit[1]
        self._latest: dict[int, np.ndarray] = {}
        refuse_huge_piece(self.path, *self._unit)

    def _read(self, rows: slice, columns: slice) -> np.ndarray:
        (height, width), (planes, *_, colours) = self._unit, self._page.shaped
        down, across = -(-self.shape[0] // height), -(-self.shape[1] // width)
        shape = (rows.stop - rows.start, columns.stop - columns.start, planes * colours)
        out = np.full(shape, GLASS, np.uint8)
        for plane in range(planes):
            for y in range(rows.start - rows.start % height, rows.stop, height):
                first = (plane * down + y // height) * across
                numbers = range(first + columns.start // width, first - (-columns.stop // width))
                for number, piece in self._pieces(numbers, plane, y):
                    x = (number - first) * width
                    part = piece[max(0, rows.start - y) : rows.stop - y]
                    part = part[:, max(0, columns.start - x) : columns.stop - x]
                    part = part >> 8 if part.itemsize == 2 else part
                    corner = out[max(0, y - rows.start) :, max(0, x - columns.start) :]
                    corner[: len(part), : part.shape[1], plane : plane + colours] = part
        return over_glass(out)

    def _pieces(self, numbers: range, plane: int, y: int) -> Iterator[tuple[int, np.ndarray]]:
        """Those of one row. A scanner leaves out the tiles that it did not scan."""
        page = self._page
        if page.is_final:
            yield numbers[0], self._plain_rows(plane, y)
            return
        if len(numbers) == 1 and numbers[0] in self._latest:  # A strip can be the whole image.
            yield numbers[0], self._latest[numbers[0]]
            return
        chosen = slice(numbers.start, numbers.stop)
        segments: Iterator[Any] = self._file.filehandle.read_segments(
            page.dataoffsets[chosen], page.databytecounts[chosen], indices=numbers
        )
        for encoded, number in segments:
            if encoded is not None:
                self._latest = {number: decode_piece(page, encoded, number)}
                yield number, self._latest[number]

    def _plain_rows(self, plane: int, y: int) -> np.ndarray:
        page, handle = self._page, self._file.filehandle
        _, _, height, width, colours = page.shaped
        dtype = np.dtype(page.dtype).newbyteorder(self._file.byteorder)
        row_bytes, count = width * colours * dtype.itemsize, min(_BAND_ROWS, height - y)
        handle.seek(page.dataoffsets[0] + (plane * height + y) * row_bytes)
        return np.frombuffer(handle.read(count * row_bytes), dtype).reshape(count, width, colours)


def is_colour_plane(path: InputPath) -> bool:
    """Whether a TIFF is a slide rather than a stack, a plane of one, or a fluorescent image."""
    with naming_damage(path), open_binary(path) as stored:
        file = TiffFile(stored, name=path.name)
        return _is_colour(file.pages.first) and _is_flat(file.series[0])


def _is_colour(page: TiffPage) -> bool:
    is_rgb = page.photometric == PHOTOMETRIC.RGB
    return page.samplesperpixel in (3, 4) and (is_rgb or page.photometric == PHOTOMETRIC.YCBCR)


def _is_flat(series: Any) -> bool:
    return all(
        n == 1 for axis, n in zip(series.axes, series.shape, strict=True) if axis not in "YXS"
    )


def _levels(path: InputPath, file: TiffFile) -> list[TiffPage]:
    """Of the largest image: the others are the label, the overview and the thumbnail."""
    largest, *others = sorted(file.series, key=lambda series: -series.size)
    page = largest.keyframe
    if not _is_colour(page) or page.dtype not in (np.uint8, np.uint16):
        raise not_colour(path, f"{page.samplesperpixel} × {page.dtype} a pixel")
    scenes = file.is_ome and any(2 * other.size > largest.size for other in others)
    if scenes or not _is_flat(largest):
        raise InputError(
            f"{path} holds several scenes or focal planes. Export each section as one image."
        )
    return [level.keyframe for level in largest.levels]


def _factor(finest: TiffPage, level: TiffPage) -> float:
    """A level's size is rounded, so the ratio is seldom quite the whole number that was meant."""
    ratio = finest.imagewidth / level.imagewidth
    return round(ratio) if abs(finest.imagewidth / round(ratio) - level.imagewidth) < 2 else ratio


def _pixel_um(file: TiffFile, page: TiffPage) -> tuple[float, float] | None:
    if file.is_svs and (found := re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description)):
        return _stated([found[1].replace(",", ".")] * 2, ["µm"] * 2)
    if file.is_ome:
        root = ElementTree.fromstring(file.ome_metadata)
        for pixels in root.iterfind("{*}Image/{*}Pixels"):
            sizes = [pixels.get(f"PhysicalSize{axis}") for axis in "YX"]
            if pixels.get("SizeX") == str(page.imagewidth) and all(sizes):
                # The schema's default is µm, but a bare 1.0 is what writers put for no size.
                unit = None if all(float(size) == 1 for size in sizes) else "µm"
                return _stated(sizes, [pixels.get(f"PhysicalSize{a}Unit", unit) for a in "YX"])
    if not all(0 < per_unit < math.inf for per_unit in page.resolution):
        return None
    in_units = [1 / per_unit for per_unit in page.resolution[::-1]]
    if file.is_imagej:
        stated = file.imagej_metadata or {}
        return _stated(in_units, [stated.get(key, stated.get("unit")) for key in ("yunit", "unit")])
    unit_um, coarsest_um = _COARSEST_BY_UNIT.get(page.resolutionunit, (0, 0))
    sizes = [size * unit_um for size in in_units]
    return _stated(sizes, ["µm"] * 2) if max(sizes) <= coarsest_um else None


def _stated(sizes: list[Any], units: list[Any]) -> tuple[float, float] | None:
    voxel_um = stated_voxel_um([1, *sizes], ["µm", *units])
    return voxel_um[1:] if voxel_um else None
