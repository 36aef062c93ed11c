"""Reading a job's slide so that no result mixes two versions of its file."""

import functools

from plaquemap.core.errors import InputChangedError
from plaquemap.core.series import Slide
from plaquemap.formats.slides import open_slide
from plaquemap.formats.slides.reader import SlideReader
from plaquemap.formats.slides.series import fingerprint
from plaquemap.store.base import Store


def open_source(slide: Slide, store: Store, folder: str) -> SlideReader:
    """`folder` is that of the slide's image step. Call `confirm_unchanged` after reading."""
    return _open(slide, store, folder)


def confirm_unchanged(slide: Slide) -> None:
    if fingerprint(slide.path) != slide.fingerprint:
        raise InputChangedError(slide.path)


@functools.lru_cache(maxsize=1)  # A JPEG or PNG stays decoded.
def _open(slide: Slide, store: Store, folder: str) -> SlideReader:
    confirm_unchanged(slide)
    return open_slide(slide.path)
