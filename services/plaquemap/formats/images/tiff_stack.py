"""A stack of TIFF pages, in one file or in the several files of an OME-TIFF."""

from collections.abc import Iterable

import numpy as np
from tifffile import PHOTOMETRIC, TiffPage

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box
from plaquemap.formats.images.reader import Reader, naming_damage
from plaquemap.formats.images.tiff_layout import Address, read_layout, read_voxel_um
from plaquemap.formats.images.tiff_pages import TiffPages, read_unit_of
from plaquemap.store.inputs import InputPath

_COLOUR = PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR


class TiffStack(Reader):
    """Keeps one file open at a time. The colours of an RGB page count as channels."""

    _in_order = False

    def _open(self, channel: int | None) -> None:
        self._pages = TiffPages(self.path, in_order=self._in_order)
        layout = read_layout(self._pages)
        self.format, self.voxel_um = layout.format, read_voxel_um(self._pages)
        numbers = layout.page_numbers(self._choose_page(channel, layout.sizes["C"]))
        self._set_planes([layout.places.get(number, (self.path, number)) for number in numbers])

    def _choose_page(self, channel: int | None, channel_pages: int) -> int:
        """Choose the channel, and say which of a plane's pages it is on."""
        samples = self._pages.first.samplesperpixel
        self._choose(channel, channel_pages * samples)
        self.rgb = channel_pages == 1 and self._pages.first.photometric in _COLOUR
        page, self._sample = divmod(self.channel, samples)
        return page

    def _set_planes(self, planes: list[Address]) -> None:
        first = self._pages.first
        self._planes = planes
        self._first_name, self._first_kind = self._pages.path.name, _kind(first)
        self.shape = len(planes), first.imagelength, first.imagewidth
        self.dtype = np.dtype(first.dtype or "V").newbyteorder("=")
        self.read_unit = 1, *read_unit_of(first)

    def verify(self) -> None:
        for path, index in self._doubtful_planes():
            with naming_damage(path):
                self._page(path, index)

    def _doubtful_planes(self) -> list[Address]:
        return self._planes

    def _read(self, box: Box) -> np.ndarray:
        voxels = np.empty(box.shape, self.dtype)
        whole = box.shape[1:] == self.shape[1:] and len(self._pages) == 1
        for plane, (path, index) in zip(voxels, self._planes[box.slices[0]], strict=True):
            with naming_damage(path):
                page = self._page(path, index, whole)
                self._pages.read_into(plane, page, index, self._sample, box.start[1:])
        return voxels

    def _page(self, path: InputPath, index: int, whole: bool = False) -> TiffPage:
        if path != self._pages.path:
            self._pages = TiffPages(path, whole)
        page = self._pages.page(index)
        if _kind(page) != self._first_kind:
            raise InputError(
                f"Page {index + 1} of {path} is {_kind(page)}, but the first page of "
                f"{self._first_name} is {self._first_kind}. All planes must have one size and "
                "type: export them again, or remove what is not a plane."
            )
        return page

    def files(self) -> Iterable[InputPath]:
        return dict.fromkeys([self.path, *(path for path, _ in self._planes)])

    def _file_of(self, z: int) -> InputPath:
        return self._planes[z][0]


class _StackInOrder(TiffStack):
    _in_order = True


def read_stack(path: InputPath) -> np.ndarray:
    """All of a grey stack, which takes few requests if it is in a bucket."""
    source = _StackInOrder(path, None)
    return source.read(Box.of(source.shape))


def _kind(page: TiffPage) -> str:
    colours = f" in {page.samplesperpixel} colours" if page.samplesperpixel > 1 else ""
    return f"{page.imagelength} × {page.imagewidth} {page.dtype}{colours}"
