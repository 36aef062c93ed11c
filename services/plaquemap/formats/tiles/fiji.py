"""The TileConfiguration.txt of Fiji's Grid/Collection stitching."""

import math
import re

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import triple
from plaquemap.formats.images.plane_names import name_some
from plaquemap.formats.text import read_text
from plaquemap.formats.tiles.listing import Entry, Listing, check_count, inside
from plaquemap.formats.tiles.names import split_numbers
from plaquemap.store.inputs import InputPath

_MAX_BYTES = 2**23
_SETTING = re.compile(r"(dim|multiseries)\s*=\s*\w+[\s;]*", re.IGNORECASE)
_TILE = re.compile(r"([^;]+);\s*(\d{0,9})\s*;\s*\(([^()]*)\)[\s;]*(?:#.*)?")


def find_configuration(folder: InputPath) -> InputPath | None:
    """The stage's positions, or else those that Fiji refined from them."""
    found = [
        path
        for path in folder.iterdir()
        if re.fullmatch(r"tileconfig.*\.txt", path.name, re.IGNORECASE)
    ]
    found = [path for path in found if ".registered." not in path.name.lower()] or found
    if len(found) > 1:
        names = name_some(sorted(path.name for path in found))
        raise InputError(f"{folder} has several lists of tiles: {names}. Give the one to use.")
    return found[0] if found else None


def read_configuration(path: InputPath) -> Listing:
    text = read_text(path, _MAX_BYTES)
    lines = [
        (number, line)
        for number, line in enumerate(map(str.strip, text.splitlines()), 1)
        if line and line[0] != "#" and not _SETTING.fullmatch(line.partition("#")[0])
    ]
    check_count(path, len(lines))
    entries = [_entry(path, number, line) for number, line in lines]
    if len({entry.paths for entry in entries}) == len(entries):  # The series is then a formality.
        entries = [Entry(e.name.rpartition("#")[0], e.paths, e.position) for e in entries]
    listing = Listing(path, "Fiji's TileConfiguration", entries, "voxels")
    _refuse_unlisted(path, text, [entry.paths[0].name for entry in entries])
    return listing


def _entry(path: InputPath, number: int, line: str) -> Entry:
    found = _TILE.fullmatch(line[:2000])
    try:
        xyz = [float(cell) for cell in found[3].replace("−", "-").split(",")] if found else []
    except ValueError:
        xyz = []
    if not found or len(xyz) not in (2, 3) or not all(math.fabs(value) < 1e9 for value in xyz):
        raise InputError(
            f"Line {number} of {path} is {line!r:.100}. Write a tile as `name.tif; ; (x, y)` or "
            "`name.tif; ; (x, y, z)`, in pixels and with decimal points."
        )
    name, part = found[1].strip(), int(found[2]) if found[2] else None
    position = triple([0.0, *xyz[::-1]][-3:])
    return Entry(f"{name}#{found[2]}", (inside(path.parent, name, path),), position, part)


def _refuse_unlisted(path: InputPath, text: str, listed: list[str]) -> None:
    """A list that was cut short would lose tiles without a word."""
    words, _ = split_numbers(listed[0])
    numbers = [found for pattern, found in map(split_numbers, listed) if pattern == words]
    fixed = {k: n for k, n in enumerate(numbers[0]) if all(other[k] == n for other in numbers)}
    unlisted = []
    for name in sorted({file.name for file in path.parent.iterdir()} - set(listed)):
        pattern, own = split_numbers(name)
        if pattern == words and all(own[k] == n for k, n in fixed.items()) and name not in text:
            unlisted.append(name)
    if unlisted:
        raise InputError(
            f"{path} does not list {name_some(unlisted)}. Add a line for each or, to leave a tile "
            "out, a line with # and its name."
        )
