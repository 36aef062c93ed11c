"""Bringing a folder's images together with their labels, whichever program made those."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box
from plaquemap.core.labelled import LabelledBlock, boxes_of
from plaquemap.core.settings import parse_settings
from plaquemap.formats.images.reader import naming_damage, spell_shape
from plaquemap.formats.labelled import checks, fiji, napari, qupath
from plaquemap.formats.labelled.box_table import BLOCKS, BOXES, read_boxes, read_groups
from plaquemap.formats.labelled.files import (
    IMAGES,
    LABELS,
    MASKS,
    by_name,
    child,
    open_block,
    read_objects,
)
from plaquemap.formats.labelled.marks import Mark, join_planes
from plaquemap.formats.sample import describe_channel

_READERS = {".csv": napari, ".zip": fiji, ".roi": fiji, ".geojson": qupath, ".json": qupath}


def read_labelled(
    data: str | os.PathLike[str], voxel_size: Sequence[float] | None = None
) -> list[LabelledBlock]:
    """Every block with its boxes. masks/ is opened only if the folder has no boxes at all."""
    folder = Path(data).expanduser()
    with naming_damage(folder):
        images = _images(folder)
        marks = read_marks(folder, images)
    voxel_um = parse_settings({"image": folder, "voxel_size": voxel_size}).voxel_size
    groups = read_groups(child(folder, BLOCKS), images)
    blocks = []
    for name, path in images.items():
        source = open_block(path)
        grid = describe_channel(path, 0, voxel_um).grid
        if marks is None:
            mask = _fitting_mask(folder, name, grid.shape)
            boxes = boxes_of(mask)
        else:
            mask, boxes = None, checks.fitted(marks[name], name, grid.shape)
        image = source.read(Box.of(grid.shape))
        blocks.append(LabelledBlock(name, groups[name], image, grid.voxel_um, boxes, mask))
    if not any(len(block.boxes) for block in blocks):
        raise InputError(f"No object is marked in {folder}. Draw boxes as docs/labels.md says.")
    if marks is not None:
        checks.refuse_flat(blocks, list(marks.values()))
        checks.refuse_swapped(blocks, list(marks.values()))
    return blocks


def read_mask(data: str | os.PathLike[str], name: str) -> np.ndarray:
    """The ids in one block's mask."""
    masks = child(Path(data).expanduser(), MASKS)
    if not (path := by_name([masks]).get(name)):
        raise InputError(f"{masks} has no mask for block {name}. Add it, or take the image out.")
    return read_objects(open_block(path))


def _images(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds {IMAGES}/.")
    if not (images := by_name([child(folder, IMAGES)])):
        raise InputError(f"{folder / IMAGES} holds no blocks. Put a 3D TIFF there for each.")
    return images


def read_marks(
    folder: Path, names: Collection[str], flat: bool = False
) -> dict[str, list[Mark]] | None:
    """For every block in order, or None if masks are the labels. `flat` ones are in 2D."""
    table, files = child(folder, BOXES), _shape_files(folder, names)
    if not (table.exists() or files):
        if child(folder, MASKS).is_dir():
            return None
        raise InputError(f"{folder} has no labels. Add {BOXES}, {LABELS}/ or {MASKS}/.")
    marks = read_boxes(table, names, flat) if table.exists() else {}
    for name, path in files.items():
        if name in marks:
            raise InputError(f"Block {name} has boxes in both {table} and {path}. Keep one.")
        shapes = (
            _READERS[path.suffix.lower()].read_shapes(path, flat) if path.stat().st_size else []
        )
        marks[name] = join_planes(shapes)
    if not table.exists() and (missing := [name for name in names if name not in marks]):
        raise InputError(
            f"Block {missing[0]} has no file in {folder / LABELS}. Label it or take its image "
            f"out. If it holds no objects, add an empty file {missing[0]}.csv."
        )
    return {name: marks.get(name, []) for name in names}


def _shape_files(folder: Path, names: Collection[str]) -> dict[str, Path]:
    """Programs save beside the image unless told otherwise."""
    labels = child(folder, LABELS)
    files = by_name([labels, child(folder, IMAGES)], tuple(_READERS))
    for name, path in files.items():
        if name not in names and (path.parent == labels or path.suffix.lower() != ".json"):
            raise InputError(
                f"{path} belongs to no image. Name it after its block, such as "
                f"{next(iter(names))}{path.suffix}."
            )
    return {name: path for name, path in files.items() if name in names}


def _fitting_mask(folder: Path, name: str, shape: tuple[int, ...]) -> np.ndarray:
    mask = read_mask(folder, name)
    if mask.shape != shape:
        raise InputError(
            f"Block {name} has {spell_shape(shape)} voxels, but its mask has "
            f"{spell_shape(mask.shape)}. Save the mask on the image's grid, as z, y, x."
        )
    return mask
