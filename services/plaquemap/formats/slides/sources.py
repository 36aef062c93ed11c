"""Reading a job's slide so that no result mixes two versions of its files."""

import functools

import numpy as np

from plaquemap.core.errors import InputChangedError
from plaquemap.core.geometry import Grid
from plaquemap.core.series import Slide
from plaquemap.formats.slides import fingerprint, open_slide
from plaquemap.formats.slides.reader import SlideReader
from plaquemap.store.base import Store

STITCHED = "stitched.npz"


@functools.lru_cache(maxsize=1)  # A JPEG or PNG stays decoded.
def open_source(slide: Slide, store: Store, folder: str) -> SlideReader:
    """`folder` is that of the slide's image step. Call `confirm_unchanged` once all is read."""
    if slide.tiles:
        from plaquemap.formats.slides.mosaics import open_mosaic  # Slow to import.

        return open_mosaic(slide.tiles, store.read_arrays(f"{folder}/{STITCHED}"))
    confirm_unchanged(slide)
    return open_slide(slide.path)


def confirm_unchanged(slide: Slide) -> None:
    """Camera tiles are each checked when they are opened."""
    if not slide.tiles and fingerprint(slide.path) != slide.fingerprint:
        raise InputChangedError(slide.path)


def scanned_part(slide: Slide, store: Store, folder: str, grid: Grid) -> np.ndarray:
    """The pixels of `grid` that were imaged. A mosaic does not fill its frame."""
    scanned = np.full(grid.shape[1:], not slide.tiles)
    if slide.tiles:
        starts = store.read_arrays(f"{folder}/{STITCHED}")["starts"]
        stops = starts + slide.tiles.sections[0].shapes[:, 1:]
        scale = np.divide(slide.grid.voxel_um, grid.voxel_um)[1:]
        for (top, left), (bottom, right) in (
            np.rint(np.stack([starts, stops], 1) * scale).astype(int).clip(0)
        ):
            scanned[top:bottom, left:right] = True
    return scanned
