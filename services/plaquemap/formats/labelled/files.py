"""Finding a folder's blocks and masks by name, and reading one whole."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from natsort import natsorted

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box
from plaquemap.core.labelled import as_objects
from plaquemap.formats.images import NIFTI_SUFFIXES, open_image
from plaquemap.formats.images.plane_names import TIFF_SUFFIXES, is_tiff
from plaquemap.formats.images.reader import Reader, naming_damage, spell_shape
from plaquemap.formats.images.tiff_pages import TiffPages
from plaquemap.formats.label_values import as_ids
from plaquemap.formats.slides import PICTURE_SUFFIXES, SCANNER_SUFFIXES
from plaquemap.formats.slides.pictures import open_picture
from plaquemap.store.inputs import is_litter

IMAGES, LABELS, MASKS = "images", "labels", "masks"
IMAGE_SUFFIXES = (*TIFF_SUFFIXES, *NIFTI_SUFFIXES, ".zarr")
SLIDE_SUFFIXES = (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, *SCANNER_SUFFIXES)
MAX_BLOCK_VOXELS = 2**28


def block_name(file_name: str, suffixes: Iterable[str] = ()) -> str:
    """Without its endings: QuPath saves the labels of a.ome.tif as a.ome.tif.geojson."""
    for endings in suffixes, (*IMAGE_SUFFIXES, *SLIDE_SUFFIXES), [".ome"]:
        ending = next((e for e in endings if file_name.lower().endswith(e)), "")
        file_name = file_name[: len(file_name) - len(ending)]
    return file_name


def child(folder: Path, name: str) -> Path:
    """In whichever letter case it has."""
    return next((path for path in folder.iterdir() if path.name.lower() == name), folder / name)


def by_name(folders: Iterable[Path], suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """The files with those endings, in natural order."""
    found: dict[str, Path] = {}
    for path in natsorted(p for folder in folders if folder.is_dir() for p in folder.iterdir()):
        if path.name.lower().endswith(suffixes) and not is_litter(path.name):
            name = block_name(path.name, suffixes)
            if found.setdefault(name, path) != path:
                raise InputError(f"{found[name]} and {path} are both for block {name}. Keep one.")
    return found


def open_block(path: Path) -> Reader:
    source = open_image(path, 0)
    if source.channels > 1:
        raise InputError(f"{path} has {source.channels} channels. Save the one that counts alone.")
    refuse_large(path, source.shape)
    return source


def refuse_large(path: Path, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_BLOCK_VOXELS:
        raise InputError(
            f"{path} has {spell_shape(shape)} voxels, over the limit of {MAX_BLOCK_VOXELS:,} "
            "for a block. Cut blocks from it with `plaquemap pick`."
        )


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def read_values(path: Path) -> np.ndarray:
    """A PNG's or TIFF's numbers as they are stored. Of a palette image, those are its indices."""
    if not is_tiff(path.name):
        with open_picture(path) as picture:
            return np.asarray(picture)
    with naming_damage(path):
        pages = TiffPages(path, in_order=True)
        if pages.file.series[0].size > pages.first.size:
            raise InputError(f"{path} holds several planes. Save the labels as one plane.")
        refuse_large(path, pages.first.shape)
        return np.moveaxis(pages.read_first(), 0, -1).squeeze()


def read_objects(source: Reader) -> np.ndarray:
    """The ids of a mask or a label image."""
    return as_objects(as_ids(source.read(Box.of(source.shape)), source.path))
