"""Folders of labelled pictures of sections, as docs/stain-models.md describes them."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError
from tifffile import TiffFile

from plaquemap.core.errors import InputError
from plaquemap.core.labelled_section import LabelledSection, inside_boxes
from plaquemap.core.setting_types import Length
from plaquemap.core.stain_model import SectionLabels
from plaquemap.formats.images.plane_names import is_tiff
from plaquemap.formats.images.reader import naming_damage, spell_shape
from plaquemap.formats.labelled import checks
from plaquemap.formats.labelled.box_table import BLOCKS, BOXES, read_groups
from plaquemap.formats.labelled.files import (
    IMAGES,
    LABELS,
    MASKS,
    SLIDE_SUFFIXES,
    by_name,
    child,
    read_values,
)
from plaquemap.formats.labelled.folder import read_marks
from plaquemap.formats.slides import open_slide
from plaquemap.formats.slides.masks import read_marked
from plaquemap.formats.slides.reader import SlideReader

SCRIBBLES, TILES = "scribbles", "tiles.csv"
DEPOSIT, BACKGROUND = 1, 2
"""The values of scribbles."""
_MOST_PIXELS, _MOST_PIXELS_IN_ALL = 2**26, 2**30

PixelSize = tuple[float, float]


def holds_sections(folder: Path) -> bool:
    """Whether its images are in colour, rather than 3D blocks."""
    with naming_damage(folder):
        images = [child(folder, IMAGES)] if folder.is_dir() else []
        if not (blocks := list(by_name(images).values())):
            return bool(by_name(images, SLIDE_SUFFIXES))
    if not is_tiff(blocks[0].name):
        return False
    with naming_damage(blocks[0]), TiffFile(blocks[0]) as tiff:
        return tiff.pages.first.samplesperpixel >= 3


def read_sections(
    folder: Path, given_um: PixelSize | None
) -> tuple[SectionLabels, list[LabelledSection]]:
    """With boxes, a section's `share` is still the whole of each box."""
    with naming_damage(folder):
        readers = {name: open_patch(path) for name, path in list_patches(folder).items()}
        kind = _kind_of(folder)
        marks = read_marks(folder, readers, flat=True) if kind == "boxes" else None
    if sum(math.prod(reader.shape) for reader in readers.values()) > _MOST_PIXELS_IN_ALL:
        raise InputError(f"{folder} holds over {_MOST_PIXELS_IN_ALL:,} pixels. Take images out.")
    groups = _groups(folder, readers)
    drawn = {} if marks else _drawn(child(folder, kind), readers)
    sections = []
    for name, reader in readers.items():
        pixel_um = square_pixel_um(reader, given_um)
        if marks:
            boxes = checks.fitted(marks[name], name, (1, *reader.shape))[:, [1, 2, 4, 5]]
            share, known = inside_boxes(boxes, reader.shape), np.broadcast_to(True, reader.shape)
        else:
            share, known = _read_labels(drawn[name], kind, reader)
        image = read_whole(reader)
        sections.append(LabelledSection(name, groups[name], image, pixel_um, share, known))
    _refuse_senseless(folder, kind, sections)
    return kind, sections


def _groups(folder: Path, names: Collection[str]) -> dict[str, str]:
    """As for blocks, or else from the `slide` column of tiles.csv."""
    blocks, tiles = child(folder, BLOCKS), child(folder, TILES)
    if tiles.exists() and not blocks.exists():
        return read_groups(tiles, names, "slide")
    return read_groups(blocks, names)


def list_patches(folder: Path) -> dict[str, Path]:
    return by_name([child(folder, IMAGES)], SLIDE_SUFFIXES)


def open_patch(path: Path) -> SlideReader:
    reader = open_slide(path)
    if math.prod(reader.shape) > _MOST_PIXELS:
        raise InputError(
            f"{path} has {spell_shape(reader.shape)} pixels, over the limit of {_MOST_PIXELS:,} "
            "for a patch. Cut smaller ones from it."
        )
    return reader


def read_whole(reader: SlideReader) -> np.ndarray:
    return reader.read(slice(0, reader.shape[0]), slice(0, reader.shape[1]))


def parse_pixel_size(sizes: Sequence[float] | None) -> PixelSize | None:
    """Of three sizes the first is a thickness, which plays no part."""
    try:
        return (
            None
            if sizes is None
            else TypeAdapter(tuple[Length, Length]).validate_python(sizes[-2:])
        )
    except ValidationError, TypeError:
        raise InputError(f"--voxel-size cannot be {sizes!r:.60}. Give Y and X in µm.") from None


def square_pixel_um(reader: SlideReader, given_um: PixelSize | None) -> float:
    if not (sizes := given_um or reader.pixel_um):
        raise InputError(
            f"{reader.path} does not state its pixel size. Give it in µm with --voxel-size Y X."
        )
    if not math.isclose(*sizes, rel_tol=0.03):
        raise InputError(
            f"{reader.path} has pixels of {sizes[0]:g} × {sizes[1]:g} µm. Resample it to squares."
        )
    return (sizes[0] + sizes[1]) / 2


def _kind_of(folder: Path) -> SectionLabels:
    """Masks say the most, and boxes the least."""
    if child(folder, MASKS).is_dir():
        return "masks"
    if child(folder, SCRIBBLES).is_dir():
        return "scribbles"
    if child(folder, BOXES).exists() or child(folder, LABELS).is_dir():
        return "boxes"
    raise InputError(f"{folder} has no labels. Add {MASKS}/, {SCRIBBLES}/, {BOXES} or {LABELS}/.")


def _drawn(folder: Path, readers: dict[str, SlideReader]) -> dict[str, Path]:
    files = by_name([folder], SLIDE_SUFFIXES)
    if missing := [name for name in readers if name not in files]:
        raise InputError(f"{folder} has no file for {missing[0]}. Add it, or take the image out.")
    if strays := [path for name, path in files.items() if name not in readers]:
        raise InputError(f"{strays[0]} belongs to no image. Name the two alike.")
    return files


def _read_labels(path: Path, kind: str, reader: SlideReader) -> tuple[np.ndarray, np.ndarray]:
    values = read_marked(path) if kind == "masks" else read_values(path)
    if values.shape != reader.shape:
        raise InputError(
            f"{reader.path} has {spell_shape(reader.shape)} pixels, but {path} has "
            f"{spell_shape(values.shape)}. Save the labels as one plane of the image's size."
        )
    if kind == "masks":
        return values, np.broadcast_to(True, values.shape)
    if (others := values[~np.isin(values, (0, DEPOSIT, BACKGROUND))]).size:
        raise InputError(
            f"{path} holds the value {others[0]}. Paint deposit as {DEPOSIT} and background as "
            f"{BACKGROUND}, leave the rest 0, and save it as PNG or TIFF."
        )
    return values == DEPOSIT, values > 0


def _refuse_senseless(folder: Path, kind: str, sections: list[LabelledSection]) -> None:
    """Chromogen absorbs light, so deposit that is paler than its background is a mix-up."""
    cure = {
        "masks": "In a mask, background is 0 and deposit is anything else.",
        "scribbles": f"Paint deposit as {DEPOSIT} and background as {BACKGROUND}.",
        "boxes": "Give a box for each deposit, with x as the column and y as the row.",
    }[kind]
    brightness = []
    for name, wanted in ("deposit", True), ("background", False):
        parts = [s.image[s.known & (s.share == wanted)][::7] for s in sections]
        if not sum(map(len, parts)):
            raise InputError(f"No {name} is marked in {folder}. {cure}")
        brightness.append(np.concatenate(parts).mean())
    if brightness[0] >= brightness[1]:
        raise InputError(f"What {folder} marks as deposit is no darker than the rest. {cure}")
