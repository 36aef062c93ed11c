"""TeraStitcher's project files, and the folder tree that it shares with SmartSPIM."""

import re
from xml.etree.ElementTree import Element

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector, triple
from plaquemap.formats.images.plane_names import name_some
from plaquemap.formats.images.units import stated_voxel_um
from plaquemap.formats.nested import parse_xml
from plaquemap.formats.text import read_text
from plaquemap.formats.tiles.listing import Entry, Listing, check_count, inside, refuse_holes
from plaquemap.formats.tiles.names import images_in, subfolders
from plaquemap.store.inputs import InputPath, open_binary

_MAX_BYTES = 2**26
_FIRST, _BOTH = re.compile(r"-?\d{1,12}"), re.compile(r"(-?\d{1,12})_(-?\d{1,12})")
_STEP_UM = 0.1


def find_project(folder: InputPath) -> InputPath | None:
    """The projects of TeraStitcher's steps describe the same tiles, and the last knows most."""
    names = sorted(path.name for path in folder.iterdir() if is_project(path))
    by_step = [name for step in ("merging", "import") for name in names if step in name.lower()]
    return folder / (by_step or names)[0] if names else None


def is_project(path: InputPath) -> bool:
    if path.suffix.lower() != ".xml" or path.name[0] == "." or not path.is_file():
        return False
    with open_binary(path) as file:
        return b"TeraStitcher" in file.read(2048).replace(b"\0", b"")


def read_project(path: InputPath) -> Listing:
    """Tiles are looked for beside the project: its `stacks_dir` is on the microscope's computer."""
    try:
        root = parse_xml(read_text(path, _MAX_BYTES))
        stacks = root.findall("{*}STACKS/{*}Stack")
        imaged = [stack for stack in stacks if stack.get("Z_RANGES") != ""]
        check_count(path, len(imaged))
        entries = [_entry(path, stack) for stack in imaged]
        parts = {part.tag.rpartition("}")[2]: part.attrib for part in root}
        sizes, grid = parts["voxel_dims"], parts["dimensions"]
        voxel_um = stated_voxel_um([abs(float(sizes[axis])) for axis in "DVH"], ["µm"] * 3)
        rows, columns = int(grid["stack_rows"]), int(grid["stack_columns"])
    except (KeyError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is not a whole TeraStitcher project ({type(error).__name__}: {error!s:.100})."
            " Import the tiles again, or remove it to use the folders' names."
        ) from error
    if len(stacks) != rows * columns:
        raise InputError(
            f"{path} lists {len(stacks)} tiles for {rows} rows and {columns} columns. "
            "Import the tiles again."
        )
    return Listing(path, "a TeraStitcher project", entries, "stage voxels", voxel_um=voxel_um)


def _entry(path: InputPath, stack: Element) -> Entry:
    name = stack.attrib["DIR_NAME"].strip().replace("\\", "/")
    if not re.fullmatch(r"\s*\[\s*0\s*,\s*\d+\s*\)\s*", stack.get("Z_RANGES", "[0,1)")):
        raise InputError(
            f"{path} says that {name} lacks some planes, and plaquemap reads only whole stacks. "
            "Fill the gaps with planes of zeros, and import the tiles again."
        )
    position = triple(float(int(stack.attrib[f"ABS_{axis}"])) for axis in "DVH")
    return Entry(name, (_stack_in(inside(path.parent, name, path)),), position)


def _stack_in(folder: InputPath) -> InputPath:
    """A tile's folder holds its planes, or one file."""
    images = images_in(folder) if folder.is_dir() else []
    return images[0] if len(images) == 1 else folder


def find_trees(folder: InputPath) -> dict[str, InputPath]:
    """By channel name. SmartSPIM keeps projections in trees of their own."""
    if _is_tree(folder):
        return {"": folder}
    trees = (path for path in subfolders(folder) if not path.name.upper().endswith("MIP"))
    return {path.name: path for path in trees if path.name.startswith("Ex_") and _is_tree(path)}


def _is_tree(folder: InputPath) -> bool:
    firsts = (path for path in subfolders(folder) if _FIRST.fullmatch(path.name))
    return any(_BOTH.fullmatch(path.name) for first in firsts for path in subfolders(first))


def read_trees(folder: InputPath, trees: dict[str, InputPath]) -> Listing:
    """The first number is taken for x, as SmartSPIM has it, until the overlaps say otherwise."""
    held = {channel: _tiles_of(tree) for channel, tree in trees.items()}
    everywhere = {name: um for tiles in held.values() for name, um in tiles.items()}
    for channel, tiles in held.items():
        if absent := sorted(everywhere.keys() - tiles.keys()):
            raise InputError(
                f"{trees[channel]} lacks the tiles {name_some(absent)}, which other channels have. "
                "Restore them."
            )
    entries = [
        Entry(name, tuple(_stack_in(tree / name) for tree in trees.values()), position)
        for name, position in everywhere.items()
    ]
    listing = Listing(folder, "a TeraStitcher or SmartSPIM tree", entries, "stage µm", tuple(trees))
    refuse_holes(folder, np.rint(listing.positions[:, :0:-1] / _STEP_UM), list(everywhere))
    return listing


def _tiles_of(tree: InputPath) -> dict[str, Vector]:
    tiles = {}
    for first in subfolders(tree):
        for second in subfolders(first) if _FIRST.fullmatch(first.name) else ():
            if not (found := _BOTH.fullmatch(second.name)):
                raise InputError(f"{second} is not named like a tile. Move it out of the tree.")
            x, y = (int(number) * _STEP_UM for number in found.groups())
            tiles[f"{first.name}/{second.name}"] = 0.0, y, x
    return tiles
