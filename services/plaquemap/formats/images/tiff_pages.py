"""The pages of one TIFF file, and reading part of a page."""

import math
import struct
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
from tifffile import TiffFile, TiffPage

from plaquemap.core.errors import InputError
from plaquemap.formats.images.reader import damaged
from plaquemap.store.inputs import InputPath, open_binary, open_whole

_DESCRIPTION = 270
_PADDING_BYTES, _RUN_BYTES = 64, 2**23


class TiffPages:
    """Parses one page at a time.

    tifffile's own series keep the offset of every strip of every page, which is gigabytes for a
    large stack, and they pass over missing pages with a log line.
    """

    def __init__(self, path: InputPath, whole: bool = False, in_order: bool = False) -> None:
        """`whole` says that all of the file will be read, and `in_order` that it will be now."""
        self.path = path
        stored = open_whole(path) if whole else open_binary(path, in_order)
        weakref.finalize(self, stored.close)
        self.file = TiffFile(stored, name=path.name)
        self.first = self.file.pages.first
        self._offsets = self._follow_chain()
        self._refuse_lost_description()
        self._latest: dict[int, TiffPage] = {}

    def __len__(self) -> int:
        return len(self._offsets)

    def page(self, index: int) -> TiffPage:
        """A page all of whose pixels lie within the file."""
        if index not in self._latest:
            self._latest = {index: self._parse(index)}
        return self._latest[index]

    def _parse(self, index: int) -> TiffPage:
        if index == 0 or self._only_first_is_described():
            page = self.first
        elif index < len(self):
            self.file.filehandle.seek(self._offsets[index])
            page = TiffPage(self.file, index)
        else:
            raise damaged(self.path, f"it ends before page {index + 1}")
        if page.is_final:
            end = self._start(page, index) + page.nbytes
        else:
            end = np.add(page.dataoffsets, page.databytecounts).max()
        if end > self.file.filehandle.size or 0 in page.databytecounts or not lists_all(page):
            raise damaged(self.path, f"pixels of page {index + 1} are missing")
        if page.imagedepth > 1:
            raise InputError(f"{self.path} has 3D pages. Save it with one plane to a page.")
        return page

    def read_first(self) -> np.ndarray:
        """The first page, as colours, y, x."""
        page = self.page(0)
        shape = page.samplesperpixel, page.imagelength, page.imagewidth
        values = np.empty(shape, page.dtype)
        for sample, plane in enumerate(values):
            self.read_into(plane, page, 0, sample, (0, 0))
        return values

    def read_into(
        self, out: np.ndarray, page: TiffPage, index: int, sample: int, corner: tuple[int, int]
    ) -> None:
        """Fill `out` from one sample (colour) of a page, starting at `corner` (y, x)."""
        layer, colour = divmod(sample, page.shaped[4])
        if not page.is_final:
            self._decode_into(out, page, layer, colour, corner)
            return
        _, _, height, width, colours = page.shaped
        stored = out.dtype.newbyteorder(self.file.byteorder)
        as_stored = (width, colours, stored) == (out.shape[1], 1, out.dtype)
        rows = out[..., None] if as_stored else np.empty((len(out), width, colours), stored)
        first_row = layer * height + corner[0]
        self.file.filehandle.seek(self._start(page, index) + first_row * rows[0].nbytes)
        if self.file.filehandle.readinto(rows) != rows.nbytes:  # type: ignore[arg-type]
            raise damaged(self.path, f"pixels of page {index + 1} are missing")
        if not as_stored:
            out[:] = rows[:, corner[1] : corner[1] + out.shape[1], colour]

    def _decode_into(
        self, out: np.ndarray, page: TiffPage, layer: int, colour: int, corner: tuple[int, int]
    ) -> None:
        (top, left), (height, width) = corner, read_unit_of(page)
        bottom, right = top + out.shape[0], left + out.shape[1]
        down, across = -(-page.imagelength // height), -(-page.imagewidth // width)
        corners = {
            (layer * down + y // height) * across + x // width: (y, x)
            for y in range(top - top % height, bottom, height)
            for x in range(left - left % width, right, width)
        }
        for encoded, number in self._segments(page, corners):
            y, x = corners[number]
            piece = decode_piece(page, encoded, number)
            y0, x0 = max(y, top), max(x, left)
            y1, x1 = min(y + height, bottom), min(x + width, right)
            wanted = piece[y0 - y : y1 - y, x0 - x : x1 - x, colour]
            out[y0 - top : y1 - top, x0 - left : x1 - left] = wanted

    def _segments(self, page: TiffPage, numbers: Iterable[int]) -> Iterator[tuple[bytes, int]]:
        """Those that follow one another in the file take one read, which is one request."""
        offsets, lengths, handle = page.dataoffsets, page.databytecounts, self.file.filehandle
        runs: list[list[int]] = []
        start = end = 0
        for number in sorted(numbers, key=offsets.__getitem__):
            if not (
                runs and 0 <= offsets[number] - end <= _PADDING_BYTES and end - start < _RUN_BYTES
            ):
                start = offsets[number]
                runs.append([])
            runs[-1].append(number)
            end = offsets[number] + lengths[number]
        for run in runs:
            start = handle.seek(offsets[run[0]])
            content = handle.read(offsets[run[-1]] + lengths[run[-1]] - start)
            for number in run:
                first = offsets[number] - start
                yield content[first : first + lengths[number]], number

    def _only_first_is_described(self) -> bool:
        """Past 4 GB, ImageJ describes only the first page; the others' pixels follow its own."""
        declares_planes = self.first.is_imagej or self.first.is_shaped
        return len(self) == 1 and declares_planes and self.first.is_final

    def _start(self, page: TiffPage, index: int) -> int:
        return page.dataoffsets[0] + (index - page.index) * page.nbytes

    def _refuse_lost_description(self) -> None:
        """tifffile drops OME metadata that is cut off, and channels would pass for planes."""
        entries = self._tag_entries(self.first.offset)
        codes = np.frombuffer(entries, f"{self.file.byteorder}u2")[:: self.file.tiff.tagsize // 2]
        if _DESCRIPTION in codes and _DESCRIPTION not in self.first.tags:
            raise damaged(self.path, "its metadata is cut off")

    def _tag_entries(self, offset: int) -> bytes:
        form, handle = self.file.tiff, self.file.filehandle
        handle.seek(offset)
        (tags,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
        return handle.read(min(tags * form.tagsize, handle.size))

    def _follow_chain(self) -> list[int]:
        form, handle = self.file.tiff, self.file.filehandle
        offsets: dict[int, None] = {}
        offset = self.first.offset
        while offset:
            if offset in offsets or offset >= handle.size:
                raise damaged(self.path, f"it breaks off after page {len(offsets)}")
            offsets[offset] = None
            self._tag_entries(offset)  # The link to the next page follows them.
            (offset,) = struct.unpack(form.offsetformat, handle.read(form.offsetsize))
        return list(offsets)


class _NoPadding:
    """Stands in for the value that tifffile pads a short strip or tile with, and raises if used.

    The padding cannot be turned off, and its only sign is a log line, which may be silenced.
    """

    def __bool__(self) -> bool:
        raise ValueError("a strip or tile holds too few pixels")


def decode_piece(page: TiffPage, encoded: bytes, number: int) -> np.ndarray:
    """A whole strip or tile, as y, x, colours. Use it within `naming_damage`."""
    if len(encoded) < page.databytecounts[number]:  # A JPEG decoder would go on in grey.
        raise ValueError("a strip or tile is cut off")
    tables = {"jpegtables": page.jpegtables, "jpegheader": page.jpegheader}
    piece = page.decode(encoded, number, **tables, _fillvalue=_NoPadding())[0]
    assert piece is not None
    return piece[0]


def lists_all(page: TiffPage) -> bool:
    """Whether the header gives a place in the file for all of the page."""
    if page.is_final:
        return sum(page.databytecounts) >= page.nbytes
    return min(len(page.dataoffsets), len(page.databytecounts)) >= math.prod(page.chunked)


def read_unit_of(page: TiffPage) -> tuple[int, int]:
    """The rows and columns that must be read together."""
    if page.is_final:
        return 1, page.imagewidth
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip, page.imagelength), page.imagewidth
