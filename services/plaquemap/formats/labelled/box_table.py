"""boxes.csv: a row for each object, in any number of blocks."""

import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.formats.delimited import Table, read_delimited, spelt_alike
from plaquemap.formats.labelled.files import block_name
from plaquemap.formats.labelled.marks import MAX_LABEL_BYTES, MAX_LABEL_ROWS, Mark

BOXES, BLOCKS = "boxes.csv", "blocks.csv"
CORNERS = ("z0", "y0", "x0", "z1", "y1", "x1")
_ALIASES = dict.fromkeys(("block", "image", "file", "filename", "file_name"), "patch") | {
    f"{axis}{gap}{word}": f"{axis}{end}"
    for axis in "zyx"
    for gap in ("", "_")
    for end, words in enumerate(["0 start", "1 stop end"])
    for word in words.split()
}


def read_boxes(path: Path, names: Collection[str], flat: bool = False) -> dict[str, list[Mark]]:
    """Only for the blocks that have rows. `flat` boxes have no z, and lie on plane 0."""
    columns = [name for name in CORNERS if not (flat and name.startswith("z"))]
    table = read_delimited(path, ["patch", *columns], _ALIASES, MAX_LABEL_BYTES, MAX_LABEL_ROWS)
    corners = np.stack([table.integers(name) for name in columns], axis=1)
    corners = np.insert(corners, [0, 2], [0, 1], axis=1) if flat else corners
    marks: dict[str, list[Mark]] = {}
    for name, line, box in zip(_blocks(table, names), table.lines, corners, strict=True):
        marks.setdefault(name, []).append(Mark(f"{path}, line {line}", box))
    return marks


def read_groups(path: Path, names: Collection[str], column: str = "group") -> dict[str, str]:
    """From blocks.csv if there is one. Otherwise 753_0 and 753_3 make the group 753."""
    if not path.exists():
        groups = {name: name.rpartition("_")[0] or name for name in names}
        return groups if len(set(groups.values())) > 1 else {name: name for name in names}
    table = read_delimited(path, ["patch", column], _ALIASES)
    spelt = _spellings(names)
    stated: dict[str, str] = {}
    for row, group in enumerate(spelt_alike(table.columns[column])):
        name = _block(table.columns["patch"][row], spelt)
        if name and stated.setdefault(name, group) != group:
            raise table.mistake("patch", row, "is in two groups. Keep one row")
    if missing := [name for name in names if not stated.get(name)]:
        raise InputError(f"{path} gives no group for block {missing[0]}. Add a row for it.")
    return stated


def write_boxes(path: Path, boxes: Mapping[str, np.ndarray]) -> None:
    """For block names that need no quoting."""
    rows = [["patch", *CORNERS]]
    rows += [[name, *map(str, box)] for name in boxes for box in boxes[name].tolist()]
    path.write_text("".join(",".join(row) + "\n" for row in rows), encoding="utf-8")


def _blocks(table: Table, names: Collection[str]) -> list[str]:
    spelt = _spellings(names)
    blocks = [_block(cell, spelt) for cell in table.columns["patch"]]
    if "" in blocks:
        cure = f"Write the name of an image, such as {next(iter(names))}"
        raise table.mistake("patch", blocks.index(""), f"is not among the images. {cure}")
    return blocks


def _spellings(names: Collection[str]) -> dict[str, str]:
    return {_loosely(name): name for name in names} | {name: name for name in names}


def _block(cell: str, spelt: Mapping[str, str]) -> str:
    stem = block_name(cell.replace("\\", "/").rpartition("/")[2])
    return spelt.get(stem) or spelt.get(_loosely(stem), "")


def _loosely(name: str) -> str:
    """macOS writes the ü of a file's name as two characters, and a keyboard as one."""
    return unicodedata.normalize("NFC", name).lower()
