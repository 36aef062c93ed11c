"""Lazy readers of 3D images. Each format's library is imported when a file needs it."""

from importlib import import_module

from plaquemap.core.errors import InputError
from plaquemap.core.places import Place
from plaquemap.formats.images.plane_names import TIFF_SUFFIXES
from plaquemap.formats.images.reader import Reader, naming_damage
from plaquemap.store.inputs import InputPath, reach

NIFTI_SUFFIXES = (".nii", ".nii.gz")
# Suffix: the module, the class, and the extra that installs its library.
_OPTIONAL = {
    ".ims": ("imaris", "Imaris", "imaris"),
    ".xml": ("bigdataviewer", "BigDataViewer", "bigdataviewer"),
    ".czi": ("czi", "Czi", "czi"),
    ".nd2": ("nikon", "Nd2", "nd2"),
}
FILE_SUFFIXES = (*TIFF_SUFFIXES, *NIFTI_SUFFIXES, *_OPTIONAL)
MOSAIC_SUFFIXES = (".xml", ".czi", ".nd2")


def open_image(place: Place, channel: int | None = None, part: int | None = None) -> Reader:
    """Open one channel, reading no pixels. Only an image with one channel needs none chosen.

    `part` chooses among the tiles of a file that holds several: see `Mosaic.starts_px`.
    """
    path = reach(place)
    with naming_damage(path):
        tile = {"part": part} if path.suffix.lower() in MOSAIC_SUFFIXES and path.is_file() else {}
        return _reader_for(path)(path, channel, **tile)


def companions(place: Place) -> list[str]:
    """The names of the files beside an image file that hold more of it. They need not be there."""
    path = reach(place)
    if path.suffix.lower() in TIFF_SUFFIXES:
        from plaquemap.formats.images import tiff_layout

        return sorted(tiff_layout.companions(path))
    if path.suffix.lower() == ".xml":
        from plaquemap.formats.images.bigdataviewer_xml import read_data_set

        with naming_damage(path):
            return read_data_set(path).files
    return []


def is_zarr(folder: InputPath) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zattrs", ".zarray"))


def _reader_for(path: InputPath) -> type[Reader]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if is_zarr(path):
        from plaquemap.formats.images.ome_zarr import OmeZarr

        return OmeZarr
    if path.is_dir():
        from plaquemap.formats.images.tiff_folder import TiffFolder

        return TiffFolder
    if path.is_file() and path.suffix.lower() in TIFF_SUFFIXES:
        from plaquemap.formats.images.tiff_stack import TiffStack

        return TiffStack
    if path.is_file() and path.name.lower().endswith(NIFTI_SUFFIXES):
        from plaquemap.formats.images.nifti import Nifti

        return Nifti
    if path.is_file() and path.suffix.lower() in _OPTIONAL:
        return _optional_reader(path, *_OPTIONAL[path.suffix.lower()])
    raise InputError(
        f"{path} is not in a format that plaquemap reads. Convert it to a TIFF stack, a folder of "
        "TIFF planes, OME-Zarr or NIfTI."
    )


def _optional_reader(path: InputPath, module: str, name: str, extra: str) -> type[Reader]:
    try:
        return getattr(import_module(f"{__name__}.{module}"), name)
    except ModuleNotFoundError:
        raise InputError(
            f"{path} needs the {extra} extra. Install it: pip install 'plaquemap[{extra}]'"
        ) from None
