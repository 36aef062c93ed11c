"""Lazy readers of 3D images: TIFF files, folders of TIFF planes, OME-Zarr and NIfTI."""

from plaquemap.core.errors import InputError
from plaquemap.core.places import Place
from plaquemap.formats.images.plane_names import TIFF_SUFFIXES
from plaquemap.formats.images.reader import Reader, naming_damage
from plaquemap.store.inputs import InputPath, reach

NIFTI_SUFFIXES = (".nii", ".nii.gz")


def open_image(place: Place, channel: int | None = None) -> Reader:
    """Open one channel, reading no pixels. Only an image with one channel needs none chosen."""
    path = reach(place)
    with naming_damage(path):
        return _reader_for(path)(path, channel)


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
    raise InputError(
        f"{path} is not in a format that plaquemap reads. Convert it to a TIFF stack, a folder of "
        "TIFF planes, OME-Zarr or NIfTI."
    )
