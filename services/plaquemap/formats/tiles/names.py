"""Tiles that are told apart by the numbers in their names."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from natsort import natsorted

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import triple
from plaquemap.formats.images import FILE_SUFFIXES, is_zarr
from plaquemap.formats.images.plane_names import name_some
from plaquemap.formats.tiles.listing import Entry, Listing, Unit, refuse_holes
from plaquemap.formats.tiles.pictures import PICTURE_SUFFIXES
from plaquemap.store.inputs import InputPath, is_litter

_SUFFIXES = tuple({*FILE_SUFFIXES, *PICTURE_SUFFIXES} - {".xml"})
# A hyphen is a minus only after the name of an axis: tile-3 is tile 3.
_NUMBER = re.compile(r"((?:(?<=[^a-z][xy])-|(?<=^[xy])-|(?<=_)-)?[0-9]{1,15}(?:\.[0-9]+)?)")
_CHANNEL_WORDS = {"c", "ch", "chan", "channel", "w", "ex", "em"}
_PLANE_WORDS = {"z", "plane"}

Named = tuple[tuple[str, ...], tuple[float, ...]]


def split_numbers(name: str) -> Named:
    """The words of a name, in lower case, and the numbers between them."""
    name = name.lower()
    parts = _NUMBER.split(name.rpartition(".")[0] if name.endswith(_SUFFIXES) else name)
    return tuple(parts[::2]), tuple(map(float, parts[1::2]))


def images_in(folder: InputPath) -> list[InputPath]:
    found = (p for p in folder.iterdir() if p.name.lower().endswith(_SUFFIXES))
    return natsorted((path for path in found if not is_litter(path.name)), key=str)


def subfolders(folder: InputPath) -> list[InputPath]:
    found = (path for path in folder.iterdir() if not path.name.lower().endswith(_SUFFIXES))
    return natsorted((p for p in found if not is_litter(p.name) and p.is_dir()), key=str)


def numbered_images(folder: InputPath) -> list[InputPath]:
    """A folder's image files, or else its folders of planes. A name with no number is no tile."""
    files = [path for path in images_in(folder) if split_numbers(path.name)[1]]
    folders = (path for path in subfolders(folder) if split_numbers(path.name)[1])
    return files or [path for path in folders if is_zarr(path) or images_in(path)]


def read_names(folder: InputPath) -> Listing:
    paths = numbered_images(folder)
    if not paths:
        raise InputError(
            f"{folder} holds no tiles that plaquemap knows. Give a folder of numbered images, a "
            "TeraStitcher or SmartSPIM tree or project, a TileConfiguration.txt, or a CZI mosaic."
        )
    series = _series(folder, paths)
    groups: dict[str, dict[tuple[float, ...], InputPath]] = defaultdict(dict)
    for words, members in series.items():
        stain = "".join(w for k, w in enumerate(words) if any(o[k] != w for o in series))
        for label, tile, path in _channels_and_tiles(folder, words, members):
            name = re.sub(r"[^a-z0-9]", "", stain) + label
            if (twin := groups[name].setdefault(tile, path)) != path:
                raise InputError(
                    f"{folder} has duplicate tiles: {twin.name} and {path.name}. Keep one."
                )
    _refuse_uneven_channels(folder, groups)
    return _listing(folder, groups)


def _series(folder: InputPath, paths: list[InputPath]) -> dict[tuple[str, ...], list[InputPath]]:
    """Names that differ in a word, such as the stain, are channels if each has most tiles."""
    series: dict[tuple[str, ...], list[InputPath]] = defaultdict(list)
    for path in paths:
        series[split_numbers(path.name)[0]].append(path)
    words, usual = max(series.items(), key=lambda item: len(item[1]))
    strays = [
        path.name
        for other, members in series.items()
        if len(other) != len(words) or (2 * len(members) <= len(usual)) or len(members) == 1
        for path in members
        if other != words
    ]
    if strays:
        raise InputError(
            f"{folder} holds images that are not named like {usual[0].name}: {name_some(strays)}. "
            "Move duplicates and overviews out of the folder."
        )
    return series


def _channels_and_tiles(
    folder: InputPath, words: tuple[str, ...], paths: list[InputPath]
) -> list[tuple[str, tuple[float, ...], InputPath]]:
    numbers = np.array([split_numbers(path.name)[1] for path in paths])
    labels = [re.findall("[a-z]*$", word.rstrip("_- ="))[0] for word in words[:-1]]
    varying = np.flatnonzero(np.ptp(numbers, axis=0)).tolist()
    if any(labels[k] in _PLANE_WORDS for k in varying):
        raise InputError(
            f"The files of {folder} are single planes, from {paths[0].name} to {paths[-1].name}. "
            "Put the planes of each tile in a numbered folder of its own."
        )
    channel = [k for k in varying if labels[k] in _CHANNEL_WORDS]
    if {"r", "row"} & set(labels) and not {"col", "column"} & set(labels) and "c" in labels:
        channel = [k for k in channel if k != labels.index("c")]
    tile = [k for k in varying if k not in channel]
    return [
        ("".join(f"{labels[k]}{row[k]:g}" for k in channel), tuple(row[tile]), path)
        for row, path in zip(numbers, paths, strict=True)
    ]


def _refuse_uneven_channels(
    folder: InputPath, groups: dict[str, dict[tuple[float, ...], InputPath]]
) -> None:
    everywhere = {tile: path for tiles in groups.values() for tile, path in tiles.items()}
    for channel, tiles in groups.items():
        if absent := [path.name for tile, path in everywhere.items() if tile not in tiles]:
            raise InputError(
                f"{folder} lacks channel {channel} of {name_some(absent)}. Restore the files."
            )


def _listing(folder: InputPath, groups: dict[str, dict[tuple[float, ...], InputPath]]) -> Listing:
    first = next(iter(groups.values()))
    tiles = sorted(first)
    numbers = _telling_numbers(np.array(tiles).reshape(len(tiles), -1))
    entries = [
        Entry(
            first[tile].name,
            tuple(group[tile] for group in groups.values()),
            triple([0.0, 0.0, 0.0, *row][-3:]),
        )
        for tile, row in zip(tiles, numbers.tolist(), strict=True)
    ]
    unit: Unit = "cells" if numbers.shape[1] > 1 else "turns"
    return Listing(folder, "file names", entries, unit, tuple(groups))


def _telling_numbers(numbers: np.ndarray) -> np.ndarray:
    """A row and a column if there are such. A running number or a time may stand beside them."""
    repeating = [k for k, column in enumerate(numbers.T) if len(set(column)) < len(column)]
    for two in itertools.combinations(repeating, 2):
        if len(np.unique(numbers[:, two], axis=0)) == len(numbers):
            return numbers[:, two]
    running = [k for k in range(numbers.shape[1]) if k not in repeating]
    return numbers[:, running[:1] or repeating]


def cells_of(listing: Listing) -> np.ndarray:
    """Rows and columns from 0, or turns from 0, once no tile is missing between the others."""
    numbers, names = listing.positions, [entry.name for entry in listing.entries]
    if np.ptp(numbers[:, 0]):
        raise InputError(
            f"Three numbers vary in the names of {listing.path}, from {names[0]} to {names[-1]}. "
            "Mark a channel's number with ch, and give each section a folder of its own."
        )
    if listing.unit == "cells":
        refuse_holes(listing.path, numbers[:, 1:], names)
    else:
        _refuse_gaps(listing.path, numbers[:, 2], names)
    return np.column_stack([np.unique(column, return_inverse=True)[1] for column in numbers.T])


def _refuse_gaps(folder: InputPath, numbers: np.ndarray, names: Sequence[str]) -> None:
    steps = np.diff(numbers)
    usual = Counter(np.sort(steps).round(3)).most_common(1)[0][0] if len(steps) else 1
    gaps = [
        f"{renumbered(names[k], numbers[k], numbers[k] + usual)} (before {names[k + 1]})"
        for k in np.flatnonzero(steps > 1.5 * usual).tolist()
    ]
    if gaps:
        raise InputError(f"{folder} lacks tiles: {name_some(gaps)}. Restore the missing files.")


def renumbered(name: str, old: float, new: float) -> str:
    """What the tile of another number would be called."""
    for found in reversed(list(_NUMBER.finditer(name))):
        if float(found[0]) == old:
            return f"{name[: found.start()]}{new:0{len(found[0])}.15g}{name[found.end() :]}"
    return f"number {new:g}"
