"""Zeiss CZI files. Measurements use the finest level."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from czifile import (
    CziDirectoryEntryDV,
    CziFile,
    CziSegment,
    CziSubBlockDirectorySegmentData,
    CziSubBlockSegmentData,
)
from defusedxml import ElementTree

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Vector
from plaquemap.formats.images.mosaics import Mosaic
from plaquemap.formats.images.reader import damaged, refuse_time_series
from plaquemap.formats.images.units import stated_voxel_um
from plaquemap.store.inputs import InputPath, open_binary, size_of

_OTHER_AXES = {"S": "scenes", "V": "views", "I": "illuminations", "R": "rotations", "H": "phases"}


@dataclass(frozen=True)
class _Directory:
    channels: range
    planes: range
    colours: int
    tiles: list[dict[tuple[int, int], CziDirectoryEntryDV]]
    """The subblocks of each, by channel and plane."""
    starts_px: list[Vector]
    voxel_um: Vector | None


class Czi(Mosaic):
    """Has the file open only while it reads, since a mosaic takes a reader for each tile."""

    format = "CZI"

    def _open(self, channel: int | None) -> None:
        directory = _directory(self.path, self.fingerprint())
        self._colours = directory.colours
        self._choose(channel, len(directory.channels) * self._colours)
        self.rgb = self.channels == self._colours == 3
        self._tile = self._choose_part(directory.starts_px)
        stored_channel = directory.channels[self.channel // self._colours]
        tile = directory.tiles[self._tile]
        self._planes = [tile.get((stored_channel, z)) for z in directory.planes]
        first = self._planes[0] or next(iter(tile.values()))
        sizes = dict(zip(first.dims, first.shape, strict=True))
        self.shape = len(self._planes), sizes["Y"], sizes["X"]
        self.read_unit = 1, *self.shape[1:]
        self.dtype, self.voxel_um = first.dtype, directory.voxel_um

    def verify(self) -> None:
        for z in range(self.shape[0]):
            self._plane(z)

    def _plane(self, z: int) -> CziDirectoryEntryDV:
        entry, shape = self._planes[z], (*self.shape[1:], self._colours)
        whole = shape, math.prod(shape), self.dtype
        if not entry or (entry.shape[-3:], entry.size, entry.dtype) != whole:
            raise damaged(self.path, f"tile {self._tile} has no whole plane {z}")
        return entry

    def _read(self, box: Box) -> np.ndarray:
        voxels = np.empty(box.shape, self.dtype)
        wanted = *box.slices[1:], self.channel % self._colours
        with open_binary(self.path) as stored, CziFile(stored) as file:
            for z, plane in enumerate(voxels, box.start[0]):
                pixels = np.asarray(_subblock(self.path, file, self._plane(z)).data())
                # czifile gives a smaller plane if the pixels run out, which this refuses.
                plane[:] = pixels.reshape(*self.shape[1:], self._colours)[wanted]
        return voxels


# Each tile of a mosaic is opened on its own, and the directory lists them all.
@functools.lru_cache(maxsize=2)
def _directory(path: InputPath, _stamp: str) -> _Directory:
    with open_binary(path) as stored, CziFile(stored) as file:
        entries = _finest_entries(path, file)
        scaling = ElementTree.fromstring(file.metadata())
    places = [_place(entry) for entry in entries]
    spans = {
        axis: _span([place.get(axis, 0) for place in places]) for axis in [*"CZT", *_OTHER_AXES]
    }
    refuse_time_series(path, len(spans["T"]))
    for axis, name in _OTHER_AXES.items():
        if len(spans[axis]) > 1:
            raise InputError(
                f"{path} holds several {name}. Save one of them, or fuse them, in ZEN."
            )
    colours = {entry.pixel_type.samples for entry in entries}
    if colours not in ({1}, {3}):
        raise InputError(f"{path} is neither all grey nor all RGB. Export it as OME-TIFF.")
    tiles: dict[int, dict[tuple[int, int], CziDirectoryEntryDV]] = {}
    starts: dict[int, Vector] = {}
    for entry, place in zip(entries, places, strict=True):
        starts.setdefault(entry.mosaic_index, (0.0, float(place["Y"]), float(place["X"])))
        tile = tiles.setdefault(entry.mosaic_index, {})
        if tile.setdefault((place.get("C", 0), place.get("Z", 0)), entry) is not entry:
            raise InputError(f"{path} holds a plane in several pieces. Export it as OME-TIFF.")
    z, y, x = (scaling.findtext(f"Metadata/Scaling/Items/*[@Id='{axis}']/Value") for axis in "ZYX")
    # A single plane has no spacing to state.
    voxel_um = stated_voxel_um([z if len(spans["Z"]) > 1 else y, y, x], ["m"] * 3)
    order = sorted(tiles)
    return _Directory(
        spans["C"],
        spans["Z"],
        colours.pop(),
        [tiles[index] for index in order],
        [starts[index] for index in order],
        voxel_um,
    )


def _finest_entries(path: InputPath, file: CziFile) -> list[CziDirectoryEntryDV]:
    """czifile's own list is whatever it can salvage, which would pass for a smaller image."""
    directory = CziSegment(file, file.header.directory_position).data()
    if not isinstance(directory, CziSubBlockDirectorySegmentData):
        raise damaged(path, "it has no directory of its pixels")
    if any(entry.file_part not in (0, file.header.file_part) for entry in directory.entries):
        raise InputError(f"{path} is one of several files. Save the image as one file in ZEN.")
    entries = [entry for entry in directory.entries if not entry.is_pyramid]
    if not entries:
        raise InputError(f"{path} holds no pixels at full resolution. Export it as OME-TIFF.")
    last = _subblock(path, file, max(entries, key=lambda entry: entry.file_position))
    if last.data_offset + last.data_size > size_of(path):
        raise damaged(path, "some of its pixels are missing")
    return entries


def _subblock(path: InputPath, file: CziFile, entry: CziDirectoryEntryDV) -> CziSubBlockSegmentData:
    subblock = entry.read_segment_data(file)
    if not isinstance(subblock, CziSubBlockSegmentData):
        raise damaged(path, "its directory lists pixels that were deleted")
    return subblock


def _place(entry: CziDirectoryEntryDV) -> dict[str, int]:
    """S is the scene, as in the file. Among czifile's axes it is the colour."""
    return dict(zip(entry.dims, entry.start, strict=True)) | {"S": entry.scene_index}


def _span(indices: list[int]) -> range:
    return range(min(indices), max(indices) + 1)
