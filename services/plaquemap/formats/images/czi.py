"""Zeiss CZI files. Measurements use the finest level."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from aicspylibczi import CziFile
from defusedxml import ElementTree

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Vector
from plaquemap.formats.images.mosaics import Mosaic
from plaquemap.formats.images.reader import damaged, refuse_time_series
from plaquemap.formats.images.units import stated_voxel_um
from plaquemap.store.endpoint import connect
from plaquemap.store.inputs import InputPath

_OTHER_AXES = {"S": "scenes", "V": "views", "I": "illuminations", "R": "rotations", "H": "phases"}


@dataclass(frozen=True)
class _Directory:
    file: CziFile
    ranges: dict[str, range]
    rectangles: dict[int, dict[tuple[int, int], tuple[int, int, int, int]]]
    """By tile, then by channel and plane: y, x, height and width."""
    voxel_um: Vector | None


class Czi(Mosaic):
    format = "CZI"

    @property
    def pinned(self) -> bool:
        """libCZI reads whichever version of an object is there."""
        return False

    def _open(self, channel: int | None) -> None:
        with _hiding_link(self.path):
            self._directory = directory = _directory(self.path, self.fingerprint())
        ranges, tiles = directory.ranges, sorted(directory.rectangles)
        self._colours = 3 if "A" in ranges else 1
        self._choose(channel, len(ranges["C"]) * self._colours)
        self.rgb = self.channels == self._colours == 3
        firsts = [next(iter(directory.rectangles[tile].values())) for tile in tiles]
        part = self._choose_part([(0.0, float(y), float(x)) for y, x, _, _ in firsts])
        self._tile = tiles[part]
        self.shape = len(ranges["Z"]), *firsts[part][2:]
        self.read_unit = 1, *self.shape[1:]
        self.dtype = _dtype(directory.file.pixel_type)
        self.voxel_um = directory.voxel_um

    def verify(self) -> None:
        rectangles = self._directory.rectangles[self._tile]
        for z, plane in enumerate(self._directory.ranges["Z"]):
            if rectangles.get((self._stored_channel, plane), ())[2:] != self.shape[1:]:
                raise damaged(self.path, f"tile {self._tile} has no whole plane {z}")

    @property
    def _stored_channel(self) -> int:
        return self._directory.ranges["C"][self.channel // self._colours]

    def _read(self, box: Box) -> np.ndarray:
        file, voxels = self._directory.file, np.empty(box.shape, self.dtype)
        colour = self._colours - 1 - self.channel % self._colours  # Stored as blue, green, red.
        for plane, z in zip(voxels, self._directory.ranges["Z"][box.slices[0]], strict=True):
            place = {"C": self._stored_channel, "Z": z, "M": self._tile}
            with _hiding_link(self.path):
                stored, _ = file.read_image(
                    cores=1, **{k: place[k] for k in place if k in file.dims}
                )
            plane[:] = stored.reshape(*self.shape[1:], self._colours)[(*box.slices[1:], colour)]
        return voxels


# Each tile of a mosaic is opened on its own, and the directory lists them all.
@functools.lru_cache(maxsize=2)
def _directory(path: InputPath, _stamp: str) -> _Directory:
    file = CziFile(path if isinstance(path, Path) else connect().link(path))
    shapes = file.get_dims_shape()
    ranges = {axis: range(*ends) for axis, ends in ({"C": (1,), "Z": (1,)} | shapes[0]).items()}
    refuse_time_series(path, len(ranges.get("T", [])))
    for axis, name in _OTHER_AXES.items():
        if len(ranges.get(axis, [])) > 1 or len(shapes) > 1:
            raise InputError(
                f"{path} holds several {name}. Save one of them, or fuse them, in ZEN."
            )
    mosaic = file.is_mosaic()
    found = (
        file.get_all_mosaic_tile_bounding_boxes() if mosaic else file.get_all_tile_bounding_boxes()
    )
    rectangles: dict[int, dict] = {}
    for where, box in found.items():
        plane = tuple(where.dimension_coordinates.get(axis, 0) for axis in "CZ")
        rectangles.setdefault(where.m_index if mosaic else 0, {})[plane] = (
            box.y,
            box.x,
            box.h,
            box.w,
        )
    scaling = ElementTree.fromstring(file.reader.read_meta())
    z, y, x = (scaling.findtext(f"Metadata/Scaling/Items/*[@Id='{axis}']/Value") for axis in "ZYX")
    # A single plane has no spacing to state.
    voxel_um = stated_voxel_um([z if len(ranges["Z"]) > 1 else y, y, x], ["m"] * 3)
    return _Directory(file, ranges, rectangles, voxel_um)


def _dtype(pixel_type: str) -> np.dtype:
    return np.dtype(
        {"gray8": "u1", "gray16": "u2", "gray32float": "f4", "bgr24": "u1", "bgr48": "u2"}.get(
            pixel_type.lower(), "V1"
        )
    )


@contextmanager
def _hiding_link(path: InputPath) -> Iterator[None]:
    """libCZI's messages may quote the signed link, which would let anybody read the object."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception:
        if isinstance(path, Path):
            raise
        connect().get_range(path, path.version(), 0, 1)  # Says so if the bucket is the cause.
        raise damaged(path, "libCZI cannot decode it") from None
