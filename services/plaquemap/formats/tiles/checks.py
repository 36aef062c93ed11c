"""Opening every tile's header, to name what is wrong before the long work starts."""

import hashlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from plaquemap.core.acquisition import Tile, TileFile
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Vector
from plaquemap.formats.images.plane_names import name_some
from plaquemap.formats.images.reader import Reader, spell_shape
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.tiles.listing import Entry, Listing
from plaquemap.formats.tiles.sources import open_tile
from plaquemap.store.inputs import InputPath, size_of

_COMPARED_ROWS = 8


@dataclass(frozen=True)
class Inspected:
    tiles: list[Tile]
    """With the listing's positions, in its unit."""
    dtype: np.dtype
    voxel_um: Vector | None
    rgb: bool


def inspect_tiles(listing: Listing) -> Inspected:
    paths = [path for entry in listing.entries for path in entry.paths]
    if absent := [str(path) for path in dict.fromkeys(paths) if not path.exists()]:
        raise InputError(f"{listing.path} lists missing tiles: {name_some(absent)}. Restore them.")
    kinds: dict[str, str] = {}
    contents: dict[tuple[int, int, bytes], tuple[str, TileFile]] = {}
    tiles = []
    for entry in listing.entries:
        files = []
        for group, path in enumerate(entry.paths):
            reader = open_tile(TileFile(path=path, part=entry.part))
            reader.verify()
            kinds[_label(entry, path)] = _kind(reader)
            version = reader.fingerprint()
            own = [
                TileFile(path=path, channel=channel, part=entry.part, fingerprint=version)
                for channel in range(3 if reader.rgb else reader.channels)
            ]
            _refuse_copy(contents, group, _label(entry, path), own[0], reader)
            files += own
        tiles.append(
            Tile(name=entry.name, shape=reader.shape, stage_px=entry.position, files=files)
        )
    _refuse_odd_ones(kinds)
    return Inspected(tiles, reader.dtype, reader.voxel_um, reader.rgb)


def _label(entry: Entry, path: InputPath) -> str:
    return str(path) if entry.part is None else f"tile {entry.part} of {path}"


def _kind(reader: Reader) -> str:
    channels = f" in {reader.channels} channels" if reader.channels > 1 else ""
    voxels = f" at {spell_um(reader.voxel_um)}" if reader.voxel_um else ""
    return f"{spell_shape(reader.shape)} {reader.dtype}{channels}{voxels}"


def _refuse_odd_ones(kinds: dict[str, str]) -> None:
    usual = Counter(kinds.values()).most_common(1)[0][0]
    if odd := [f"{label} is {kind}" for label, kind in kinds.items() if kind != usual]:
        raise InputError(
            f"The tiles differ in size or type: {name_some(odd)}, but the others are {usual}. "
            "Copy or export the odd ones again, whole."
        )


def _refuse_copy(
    seen: dict[tuple[int, int, bytes], tuple[str, TileFile]],
    group: int,
    label: str,
    file: TileFile,
    reader: Reader,
) -> None:
    """Noise makes real tiles differ in a few rows. Compressed ones differ in length already."""
    size = size_of(next(iter(reader.files())))
    compressed = reader.read_unit[1] > _COMPARED_ROWS and reader.shape[0] == 1 and file.part is None
    rows = b"" if compressed else _middle(reader, _COMPARED_ROWS).tobytes()
    key = group, size, hashlib.sha256(rows).digest()
    if key not in seen:
        seen[key] = label, file
        return
    twin, its_file = seen[key]
    plane = _middle(reader, reader.shape[1])
    same = np.array_equal(plane, _middle(open_tile(its_file), reader.shape[1]))
    if twin == label or (same and np.ptp(plane) > 0):
        raise InputError(
            f"{label} is a duplicate of {twin}. Restore the tile that it replaced, or remove it."
        )


def _middle(reader: Reader, rows: int) -> np.ndarray:
    depth, height, width = reader.shape
    top = max(0, (height - rows) // 2)
    return reader.read(Box((depth // 2, top, 0), (depth // 2 + 1, min(height, top + rows), width)))
