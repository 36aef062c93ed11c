"""Lazy readers of brightfield slides, and the files of a run on them."""

from plaquemap.core.errors import InputError
from plaquemap.core.places import Place
from plaquemap.formats.images import is_zarr
from plaquemap.formats.images.plane_names import TIFF_SUFFIXES
from plaquemap.formats.images.reader import fingerprint_of, naming_damage
from plaquemap.formats.slides.reader import SlideReader
from plaquemap.store.inputs import InputPath, files_under, is_litter, reach

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")
SCANNER_SUFFIXES = (".svs", ".ndpi")


def is_slide_name(name: str) -> bool:
    suffixes = (*PICTURE_SUFFIXES, *SCANNER_SUFFIXES, *TIFF_SUFFIXES)
    return name.lower().endswith(suffixes) and name[0] != "."


def open_slide(place: Place) -> SlideReader:
    """Open one image, reading no pixels."""
    path = reach(place)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        if not is_zarr(path):
            raise InputError(f"{path} is a folder. If it holds camera tiles, give their --overlap.")
        from plaquemap.formats.slides.mosaics import open_stitched

        return open_stitched(path)
    if path.suffix.lower() in PICTURE_SUFFIXES:
        from plaquemap.formats.slides.pictures import PictureSlide

        return PictureSlide(path)
    if is_slide_name(path.name):
        from plaquemap.formats.slides.tiff import TiffSlide

        return TiffSlide(path)
    raise InputError(
        f"{path} is not a slide that plaquemap reads. Convert it to SVS, NDPI, tiled TIFF, "
        "OME-TIFF, JPEG or PNG."
    )


def files_of(place: Place) -> list[InputPath]:
    """A file, or all that a folder holds."""
    path = reach(place)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file():
        return [path]
    return [file for file in files_under(path) if not is_litter(str(file)[len(str(path)) :])]


def fingerprint(place: Place) -> str:
    with naming_damage(place):
        return fingerprint_of(files_of(place))
