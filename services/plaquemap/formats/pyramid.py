"""The OME-Zarr 0.5 pyramids that a run writes."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorstore

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Grid, Shape, triple
from plaquemap.core.resampling import coarsen
from plaquemap.core.sharding import to_dtype
from plaquemap.formats.layout import BOX_LEVELS, SHARD, level_count
from plaquemap.store.base import Store
from plaquemap.store.endpoint import raise_if_outage

_CHUNK, _FLAT_CHUNK = (32, 64, 64), (1, 256, 256)
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
FOR_NOISE = {
    "name": "blosc",
    "configuration": {"cname": "lz4", "clevel": 1, "shuffle": "bitshuffle"},
}
FOR_RUNS = {"name": "zstd", "configuration": {"level": 1}}
# Parallel work is the runner's business.
_CONTEXT = {"data_copy_concurrency": {"limit": 1}, "file_io_concurrency": {"limit": 2}}


class Pyramid:
    """One channel. Level n has voxels 2**n times those of level 0."""

    def __init__(self, store: Store, prefix: str, channel: int | None = None) -> None:
        self._store, self._prefix, self._channel = store, prefix, channel
        self._levels: dict[int, Any] = {}

    def read(self, box: Box, level: int = 0) -> np.ndarray:
        with plain_errors(self._prefix):
            return self._level(level)[box.slices].read().result()

    def write(self, box: Box, levels: Sequence[np.ndarray]) -> None:
        """Write one shard of each of the first `BOX_LEVELS` levels. `box` is on level 0."""
        with plain_errors(self._prefix):
            writes = [
                self._level(level)[box.coarsened(2**level).slices].write(
                    data, can_reference_source_data_indefinitely=True
                )
                for level, data in enumerate(levels)
            ]
            for write in writes:
                write.result()

    def write_averaged(self, box: Box, voxels: np.ndarray) -> list[np.ndarray]:
        """Write an image's shard and its halvings. Returns the levels before rounding."""
        levels = [voxels]
        for _ in range(1, BOX_LEVELS):
            levels.append(coarsen(levels[-1], 2))
        self.write(box, [to_dtype(level, voxels.dtype) for level in levels])
        return levels

    def finish_averaged(self, grid: Grid) -> None:
        self.finish(grid, lambda voxels: to_dtype(coarsen(voxels, 2), voxels.dtype))

    def finish(self, grid: Grid, halve: Callable[[np.ndarray], np.ndarray]) -> None:
        """Derive the coarse levels, which span many boxes, once every box is written."""
        for level in range(BOX_LEVELS, level_count(grid)):
            finer = Box.of(grid.coarsened(2 ** (level - 1)).shape)
            for box in finer.split(triple(2 * n for n in _shard(SHARD, level))):
                halved = halve(self.read(box, level - 1))
                with plain_errors(self._prefix):
                    self._level(level)[box.coarsened(2).slices].write(halved).result()

    def _level(self, level: int) -> Any:
        if level not in self._levels:
            array = open_array(self._store, f"{self._prefix}/{level}")
            self._levels[level] = array if self._channel is None else array[self._channel]
        return self._levels[level]


def create_image(
    store: Store, prefix: str, grid: Grid, dtype: str, markers: Sequence[str], shard: Shape = SHARD
) -> None:
    """An empty image, with a channel axis if there are several markers."""
    channels = [len(markers)] if len(markers) > 1 else []
    chunks = [(16, 64, 128), (16, 128, 128), (8, 128, 128)]
    if shard[0] == 1:
        chunks = [(1, 512, 512)] * BOX_LEVELS
    _create_levels(store, prefix, grid, dtype, channels, shard, chunks, FOR_NOISE)
    write_group(store, prefix, multiscales=[_multiscale(grid, channels, ", ".join(markers))])


def create_volume(store: Store, prefix: str, shape: Shape, dtype: str) -> None:
    """Level 0 alone and no group, for what only later steps read."""
    grid = Grid(shape, (1.0, 1.0, 1.0))
    _create_levels(store, prefix, grid, dtype, [], SHARD, [(16, 64, 64)], FOR_NOISE, count=1)


def create_labels(
    store: Store, prefix: str, grid: Grid, block_shape: Shape, tile_shape: Shape
) -> None:
    """Empty labels whose shards are the blocks, so that each has one writer."""
    chunks = [triple(n // part for n in tile_shape) for part in (2, 2, 4)]
    _create_levels(store, prefix, grid, "uint32", [], block_shape, chunks, FOR_RUNS)
    described = {"image-label": {"source": {"image": "../../"}}}
    name = prefix.rpartition("/")[2]
    write_group(store, prefix, multiscales=[_multiscale(grid, [], name)], **described)


def list_labels(store: Store, prefix: str, names: Sequence[str]) -> None:
    write_group(store, prefix, labels=list(names))


def _shard(first: Shape, level: int) -> Shape:
    if level < BOX_LEVELS:
        return triple(max(1, n >> level) for n in first)
    return 1 if first[0] == 1 else 32, 256, 256


def _create_levels(
    store: Store,
    prefix: str,
    grid: Grid,
    dtype: str,
    channels: list[int],
    shard: Shape,
    chunks: list[Shape],
    compressor: dict[str, Any],
    count: int | None = None,
) -> None:
    one = [1] * len(channels)
    for level in range(count or level_count(grid)):
        chunk = chunks[level] if level < BOX_LEVELS else _CHUNK if shard[0] > 1 else _FLAT_CHUNK
        shape, shards = [*channels, *grid.coarsened(2**level).shape], [*one, *_shard(shard, level)]
        metadata = sharded(shape, dtype, shards, [*one, *chunk], compressor)
        metadata["dimension_names"] = ["c"] * len(channels) + ["z", "y", "x"]
        open_array(store, f"{prefix}/{level}", metadata=metadata, create=True, open=True)


def sharded(
    shape: list[int], dtype: str, shard: list[int], chunk: list[int], compressor: dict[str, Any]
) -> dict[str, Any]:
    """The metadata of a Zarr array."""
    sharding = {"chunk_shape": chunk, "codecs": [_BYTES, compressor]}
    return {
        "shape": shape,
        "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    }


def _multiscale(grid: Grid, channels: list[int], name: str) -> dict[str, Any]:
    levels = [grid.coarsened(2**level) for level in range(level_count(grid))]
    return {
        "name": name,
        "axes": [{"name": "c", "type": "channel"}] * len(channels)
        + [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "zyx"],
        "datasets": [
            {
                "path": str(number),
                "coordinateTransformations": [
                    {"type": "scale", "scale": [1.0] * len(channels) + [*level.voxel_um]},
                    {
                        "type": "translation",
                        "translation": [0.0] * len(channels) + [*level.origin_um],
                    },
                ],
            }
            for number, level in enumerate(levels)
        ],
    }


def write_group(store: Store, prefix: str, **ome: Any) -> None:
    attributes = {"ome": {"version": "0.5", **ome}}
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    store.write(f"{prefix}/zarr.json", json.dumps(group, indent=1).encode())


def open_array(store: Store, prefix: str, **options: Any) -> Any:
    spec = {"driver": "zarr3", "kvstore": store.kvstore(prefix), "context": _CONTEXT, **options}
    with plain_errors(prefix):
        return tensorstore.open(spec).result()


@contextmanager
def plain_errors(prefix: str) -> Iterator[None]:
    """TensorStore reports a full disk and a damaged file alike as ValueError."""
    try:
        yield
    except ValueError as error:
        raise_if_outage(error)
        if found := re.search(r"os_error_code='(\d+)'", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        if str(error).startswith(("DATA_LOSS", "NOT_FOUND", "FAILED_PRECONDITION")):
            image = prefix.partition("/")[0]
            raise InputError(
                f"{image} in the output folder is damaged. Delete it and give the same command "
                f"again. ({str(error).partition('[')[0].strip()})"
            ) from error
        raise
