"""Opening tiles when they are read, and holding only a few."""

import functools
from collections.abc import Callable

import numpy as np

from plaquemap.core.acquisition import Acquisition, Section, TileFile
from plaquemap.core.errors import InputChangedError
from plaquemap.core.geometry import Box, Shape, Vector
from plaquemap.core.source import ArraySource, ImageSource
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import Reader
from plaquemap.formats.tiles.pictures import PICTURE_SUFFIXES, Picture
from plaquemap.store.inputs import reach

_HELD_BYTES, _MOST_OPEN = 2**28, 32


def open_tile(file: TileFile) -> Reader:
    path = reach(file.path)
    if file.slant:
        from plaquemap.formats.visor.stack import UprightStack  # Imports TensorStore and SciPy.

        reader: Reader = UprightStack(path, file.channel, file.part or 0, file.slant)
    elif path.name.lower().endswith(PICTURE_SUFFIXES):
        reader = Picture(path, file.channel)
    else:
        reader = open_image(path, file.channel, part=file.part)
    if file.fingerprint and reader.fingerprint() != file.fingerprint:
        raise InputChangedError(file.path)
    return reader


def confirm_unchanged(section: Section) -> None:
    """For when all has been read, since a tile that is open already is not checked again."""
    files = (file for tile in section.tiles for file in tile.files)
    for file in {(file.path, file.fingerprint): file for file in files}.values():
        open_tile(file)


def open_tiles(acquisition: Acquisition, section: Section, channel: int) -> list[ImageSource]:
    """Compressed pictures are held once decoded, since each seam and box would decode them anew."""
    first = open_tile(section.tiles[0].files[channel])
    hold = first.shape[0] == 1 and first.read_unit[1] > 1
    each = first.shape[1] * first.shape[2] * first.dtype.itemsize * len(acquisition.channels)

    @functools.lru_cache(maxsize=max(4, _HELD_BYTES // each) if hold else _MOST_OPEN)
    def fetch(index: int) -> ImageSource:
        reader = open_tile(section.tiles[index].files[channel])
        return ArraySource(reader.read(Box.of(reader.shape))) if hold else reader

    return [
        _LazyTile(functools.partial(fetch, index), tile.shape, first)
        for index, tile in enumerate(section.tiles)
    ]


class _LazyTile:
    voxel_um: Vector | None = None
    orientation: str | None = None

    def __init__(self, fetch: Callable[[], ImageSource], shape: Shape, like: ImageSource) -> None:
        self._fetch, self.shape = fetch, shape
        self.dtype, self.read_unit, self.slow_axis = like.dtype, like.read_unit, like.slow_axis

    def read(self, box: Box) -> np.ndarray:
        return self._fetch().read(box)
