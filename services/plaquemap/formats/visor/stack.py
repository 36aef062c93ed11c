"""Reading one channel of one oblique stack."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
import tensorstore as ts

from plaquemap.core.acquisition import Slant
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, ceil_div, triple
from plaquemap.formats.images.ome_zarr import MAX_METADATA_BYTES, ONE_THREAD
from plaquemap.formats.images.reader import Reader, damaged, naming_damage
from plaquemap.formats.nested import parse_json
from plaquemap.formats.text import read_text
from plaquemap.stitching.deskew import Deskewed
from plaquemap.store.inputs import InputPath, kvstore_of, open_binary, size_of

_ABSENT = 2**64 - 1
_MOST_FILES = 10**6


class Frames(Reader):
    """As stored: frames, rows and columns. The path is that of the take's finest array."""

    format = "VISoR"

    def __init__(self, path: InputPath, channel: int, stack: int) -> None:
        self._stack = stack
        super().__init__(path, channel)

    @property
    def pinned(self) -> bool:
        """TensorStore reads whichever version of a shard is there."""
        return False

    def _open(self, channel: int | None) -> None:
        self._metadata = parse_json(read_text(self.path / "zarr.json", MAX_METADATA_BYTES))
        spec = {"driver": "zarr3", "kvstore": kvstore_of(self.path)}
        array = ts.open(spec, read=True, context=ts.Context(ONE_THREAD)).result()
        if array.rank != 5:
            raise damaged(self.path, f"it has {array.rank} axes, and VISoR's arrays have 5")
        self.stacks = array.shape[0]
        self._choose(channel, array.shape[1])
        self._array = array[self._stack, self.channel]
        self.shape, self.dtype = triple(self._array.shape), array.dtype.numpy_dtype
        chunk = self._array.chunk_layout.read_chunk.shape
        assert chunk is not None
        self.read_unit = triple(min(c or n, n) for c, n in zip(chunk, self.shape, strict=True))

    def _read(self, box: Box) -> np.ndarray:
        return self._array[box.slices].read().result()

    def files(self) -> Iterable[InputPath]:
        """All that there should be. A camera's noise leaves no piece blank, and so unwritten."""
        stacks, channels, *piece = self._metadata["chunk_grid"]["configuration"]["chunk_shape"]
        encoding = self._metadata["chunk_key_encoding"]
        prefix, usual = (["c"], "/") if encoding["name"] == "default" else ([], ".")
        separator = encoding.get("configuration", {}).get("separator", usual)
        counts = ceil_div(self.shape, piece)
        if math.prod(counts) > _MOST_FILES:
            raise InputError(
                f"{self.path} keeps a stack in over {_MOST_FILES:,} files. Save it with shards."
            )
        for place in itertools.product(*map(range, counts)):
            numbers = self._stack // stacks, self.channel // channels, *place
            yield self.path / separator.join([*prefix, *map(str, numbers)])

    def verify(self) -> None:
        for file in self.files():
            if not file.is_file():
                raise InputError(f"{file} is missing. Copy it again.")
            with naming_damage(file):
                if not self._is_whole(file):
                    raise damaged(file, "its index does not fit its length")

    def _is_whole(self, file: InputPath) -> bool:
        size, codec = size_of(file), self._metadata["codecs"][0]
        if codec["name"] != "sharding_indexed":
            return size > 0
        sharding = codec["configuration"]
        shard = self._metadata["chunk_grid"]["configuration"]["chunk_shape"]
        table = 16 * math.prod(shard) // math.prod(sharding["chunk_shape"])
        index = table + 4 * any(step["name"] == "crc32c" for step in sharding["index_codecs"])
        if size < index:
            return False
        with open_binary(file) as opened:
            opened.seek(0 if sharding.get("index_location") == "start" else size - index)
            pieces = np.frombuffer(opened.read(table), "<u8").reshape(-1, 2)
        pieces = pieces[(pieces != _ABSENT).any(axis=1)].astype(float)
        return bool((pieces[:, 1] > 0).all() and (pieces.sum(axis=1) <= size).all())


class UprightStack(Reader):
    """The same stack deskewed, with a voxel for every row, column and frame."""

    format = "VISoR"
    slow_axis = Deskewed.slow_axis

    def __init__(self, path: InputPath, channel: int, stack: int, slant: Slant) -> None:
        self.frames = Frames(path, channel, stack)
        self._upright = Deskewed(self.frames, slant, abs(slant.x_per_frame))
        super().__init__(path, channel)

    @property
    def pinned(self) -> bool:
        return self.frames.pinned

    def _open(self, channel: int | None) -> None:
        self._choose(channel, self.frames.channels)
        self.shape, self.dtype = self._upright.shape, self._upright.dtype
        self.read_unit, self.voxel_um = self._upright.read_unit, self._upright.voxel_um

    def _read(self, box: Box) -> np.ndarray:
        return self._upright.read(box)

    def files(self) -> Iterable[InputPath]:
        return self.frames.files()
