"""What a layout says about its tiles, before any of them is opened."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Literal

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector
from plaquemap.formats.images.plane_names import name_some
from plaquemap.store.inputs import InputPath

MAX_TILES = 20_000

Unit = Literal["voxels", "stage voxels", "stage µm", "cells", "turns"]


@dataclass(frozen=True)
class Entry:
    name: str
    paths: tuple[InputPath, ...]
    """One for each of the listing's `groups`. Each may hold several channels."""
    position: Vector
    part: int | None = None


@dataclass(frozen=True)
class Listing:
    path: InputPath
    layout: str
    entries: Sequence[Entry]
    unit: Unit
    """Of the positions. Only voxels are known to follow the camera's axes.

    Cells count rows and columns, and turns give the order of imaging as the last coordinate.
    """
    groups: tuple[str, ...] = ("",)
    """The names of channels that are kept in separate files."""
    voxel_um: Vector | None = None

    def __post_init__(self) -> None:
        check_count(self.path, len(self.entries))

    @property
    def positions(self) -> np.ndarray:
        return np.array([entry.position for entry in self.entries], float)


def check_count(path: InputPath, tiles: int) -> None:
    if not 0 < tiles <= MAX_TILES:
        raise InputError(
            f"{path} has {tiles:,} tiles, and plaquemap takes from 1 to {MAX_TILES:,}. "
            "Give the tiles of one section."
        )


def inside(folder: InputPath, listed: str, source: InputPath) -> InputPath:
    """The file that a list names. It may have been written on Windows."""
    relative = PureWindowsPath(listed)
    if "\0" in listed or relative.anchor or ".." in relative.parts:
        raise InputError(
            f"{source} names {listed!r:.100}, which is outside its folder. "
            "Keep the list beside the tiles, and give their names from there."
        )
    return folder / relative.as_posix()


def refuse_holes(folder: InputPath, cells: np.ndarray, names: Sequence[str]) -> None:
    """Tiles named by two numbers must fill an evenly spaced grid. `cells` is (n, 2)."""
    lines = [np.unique(numbers) for numbers in cells.T]
    for numbers, line in zip(cells.T, lines, strict=True):
        steps = np.diff(line)
        for gap in np.flatnonzero(steps > 1.5 * steps.min(initial=np.inf)):
            before, after = (names[numbers.tolist().index(line[k])] for k in (gap, gap + 1))
            raise InputError(
                f"{folder} lacks a whole row or column of tiles, between {before} and {after}. "
                "Restore the missing tiles."
            )
    present = set(map(tuple, cells.tolist()))
    absent = (cell for cell in itertools.product(*lines) if cell not in present)
    if holes := [_name_of(cell, cells, names) for cell in itertools.islice(absent, 8)]:
        raise InputError(
            f"{folder} lacks tiles of its grid: {name_some(holes)}. Restore them or, if they were "
            "never imaged, list the others in a TileConfiguration.txt."
        )


def _name_of(cell: tuple[float, ...], cells: np.ndarray, names: Sequence[str]) -> str:
    """A missing tile's name, put together from a tile in its row and one in its column."""
    in_row, in_column = (np.flatnonzero(cells[:, axis] == cell[axis]) for axis in (0, 1))
    row, column = (re.split(r"(\d+)", names[tiles[0]]) for tiles in (in_row, in_column))
    split = [re.split(r"(\d+)", name) for name in names]
    if any(len(parts) != len(row) for parts in split):
        return f"the one in line with {names[in_row[0]]} and {names[in_column[0]]}"
    of_rows = [
        len({(first, parts[k]) for first, parts in zip(cells[:, 0], split, strict=True)})
        == len(set(cells[:, 0]))
        for k in range(len(row))
    ]
    return "".join(a if by_row else b for a, b, by_row in zip(row, column, of_rows, strict=True))
