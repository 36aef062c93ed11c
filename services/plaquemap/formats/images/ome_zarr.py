"""OME-Zarr 0.4 and 0.5. Measurements use the finest level."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorstore as ts

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, triple
from plaquemap.core.places import lies_in
from plaquemap.formats.images.reader import Reader, refuse_time_series, spell_shape
from plaquemap.formats.images.units import stated_voxel_um
from plaquemap.formats.nested import parse_json
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import (
    InputPath,
    ObjectPath,
    files_under,
    is_litter,
    kvstore_of,
    reach,
)

MAX_METADATA_BYTES = 16 * 2**20
_TINY_CHUNK, _MOST_TINY_CHUNKS = 512, 10**6
ONE_THREAD = {"data_copy_concurrency": {"limit": 1}, "file_io_concurrency": {"limit": 1}}


class OmeZarr(Reader):
    format = "OME-Zarr"

    def __init__(self, path: InputPath, channel: int | None, level: int = 0) -> None:
        self._level = level
        super().__init__(path, channel)

    @property
    def pinned(self) -> bool:
        """TensorStore reads whichever version of a chunk is there."""
        return False

    def coarsest_with(self, side: int) -> Reader:
        if self._level + 1 == self._levels or max(self.shape) < 2 * side:
            return self
        return OmeZarr(self.path, self.channel, self._level + 1).coarsest_with(side)

    def _open(self, channel: int | None) -> None:
        self._metadata, multiscale = find_image(self.path)
        self._levels = len(multiscale["datasets"])
        level = multiscale["datasets"][self._level]
        self._folder = _level_folder(self._metadata.parent, level["path"])
        spec = {
            "driver": "zarr3" if self._metadata.name == "zarr.json" else "zarr",
            "kvstore": kvstore_of(self._folder),
        }
        array = ts.open(spec, read=True, context=ts.Context(ONE_THREAD)).result()
        names = _axis_names(self.path, multiscale["axes"])
        lengths = dict(zip(names, array.shape, strict=True))
        refuse_time_series(self.path, lengths.get("t", 1))
        self._choose(channel, lengths.get("c", 1))
        fixed = {"t": 0, "c": self.channel}
        array = array.label[names][tuple(fixed.get(name, slice(None)) for name in names)]
        self._array = array[ts.d["z", "y", "x"].transpose[:]]
        self.shape = triple(self._array.shape)
        self.dtype = self._array.dtype.numpy_dtype
        chunk = self._array.chunk_layout.read_chunk.shape
        assert chunk is not None
        self.read_unit = triple(min(c or n, n) for c, n in zip(chunk, self.shape, strict=True))
        piece = math.prod(self.read_unit)
        if piece < _TINY_CHUNK and math.prod(self.shape) > piece * _MOST_TINY_CHUNKS:
            raise InputError(
                f"{self.path} has chunks of only {spell_shape(self.read_unit)} voxels, and more "
                f"than the limit of {_MOST_TINY_CHUNKS:,} such. Save it with larger chunks."
            )
        space = [names.index(name) for name in "zyx"]
        units = [multiscale["axes"][axis].get("unit") for axis in space]
        self.voxel_um = stated_voxel_um(_scale(len(names), level, multiscale)[space], units)

    def _read(self, box: Box) -> np.ndarray:
        return self._array[box.slices].read().result()

    def files(self) -> Iterable[InputPath]:
        metadata, folder = self._metadata, self._folder
        if isinstance(folder, ObjectPath):  # As they are now, not as they were first listed.
            metadata, folder = reach(str(metadata)), folder.listed_whole()
        yield metadata
        yield from (file for file in files_under(folder) if not is_litter(file.name))


def find_image(path: InputPath) -> tuple[InputPath, dict[str, Any]]:
    file, stated = _attributes(path)
    if "bioformats2raw.layout" in stated and not (path / "1").exists():
        file, stated = _attributes(path / "0")
    if not stated.get("multiscales"):
        raise InputError(
            f"{path} is Zarr, but not one OME-Zarr image. Give the folder whose metadata has "
            "`multiscales`: the one that holds the resolution levels."
        )
    return file, stated["multiscales"][0]


def _attributes(group: InputPath) -> tuple[InputPath, dict[str, Any]]:
    for file in group / "zarr.json", group / ".zattrs":
        if file.exists():
            stated = parse_json(read_text(file, MAX_METADATA_BYTES))
            return file, stated.get("attributes", {}).get("ome", stated)
    return group, {}


def _level_folder(group: InputPath, name: str) -> InputPath:
    folder = (group / name).resolve()
    if not lies_in(folder, group):
        raise InputError(
            f"{group} keeps its pixels outside itself, in {name!r:.100}. Export it again, whole."
        )
    return folder


def _axis_names(path: InputPath, axes: list[Any]) -> list[str]:
    by_type = {"time": "t", "channel": "c"}
    names = [
        by_type.get(axis.get("type", ""), str(axis["name"]).lower())
        for axis in axes
        if isinstance(axis, dict)
    ]
    if sorted(name for name in names if name not in ("t", "c")) != ["x", "y", "z"]:
        raise InputError(
            f"{path} has the axes {names!r:.100}. Save it as OME-Zarr 0.4 or 0.5 with the axes "
            "z, y and x, and at most time and channel besides."
        )
    return names


def _scale(rank: int, *owners: dict[str, Any]) -> np.ndarray:
    steps = [step for owner in owners for step in owner.get("coordinateTransformations") or []]
    scales = [step["scale"] for step in steps if step["type"] == "scale"]
    return np.prod(scales, axis=0) if scales else np.full(rank, np.nan)
