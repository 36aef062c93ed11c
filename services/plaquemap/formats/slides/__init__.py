"""Lazy readers of brightfield slides, and the files of a run on them."""

from plaquemap.core.errors import InputError
from plaquemap.core.places import Place
from plaquemap.formats.images.plane_names import TIFF_SUFFIXES
from plaquemap.formats.slides.reader import SlideReader
from plaquemap.store.inputs import reach

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")
SCANNER_SUFFIXES = (".svs", ".ndpi")


def is_slide_name(name: str) -> bool:
    suffixes = (*PICTURE_SUFFIXES, *SCANNER_SUFFIXES, *TIFF_SUFFIXES)
    return name.lower().endswith(suffixes) and name[0] != "."


def open_slide(place: Place) -> SlideReader:
    """Open one file, reading no pixels."""
    path = reach(place)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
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
