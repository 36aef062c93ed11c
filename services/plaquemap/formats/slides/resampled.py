"""Reading part of a slide at another pixel size. A pixel is the same whichever box holds it."""

import math

import cv2
import numpy as np

from plaquemap.core.geometry import Box, Grid, triple
from plaquemap.core.resampling import axis_weights
from plaquemap.formats.slides.reader import SlideReader

_PIXELS_PER_READ = 2**23

cv2.setNumThreads(1)  # Parallel work is the runner's business.


def read_pixels(slide: SlideReader, raw: Grid, grid: Grid, box: Box | None = None) -> np.ndarray:
    """(y, x, 3) bytes, averaged by area. `raw` is the slide's own grid, from the same corner."""
    box = box or Box.of(grid.shape)
    ratios = np.divide(grid.voxel_um, raw.voxel_um)[1:]
    if np.allclose(ratios, 1, rtol=1e-7) and box.clipped(Box.of(raw.shape)) == box:
        return slide.read(*box.slices[1:])
    factor = round(ratios[0])
    pixels = np.empty((*box.shape[1:], 3), np.uint8)
    rows = max(1, int(_PIXELS_PER_READ / box.shape[2] / ratios.prod()))
    for band in box.split((1, rows, box.shape[2])):
        if np.allclose(ratios, factor, rtol=1e-7):
            part = _binned(slide, factor, band)
        else:
            part = _weighted(slide, raw, grid, band)
        pixels[band.relative_to(box).slices[1]] = part
    return pixels


def read_from_pyramid(
    slide: SlideReader, raw: Grid, grid: Grid, box: Box | None = None
) -> np.ndarray:
    """The same from the file's nearest level: faster, but as its maker chose to shrink it."""
    level, factor = slide.shrunk(min(np.divide(grid.voxel_um, raw.voxel_um)[1:]))
    coarse = raw.resampled(triple(np.multiply(raw.voxel_um, (1, factor, factor)).tolist()))
    return read_pixels(level, Grid((1, *level.shape), coarse.voxel_um, coarse.origin_um), grid, box)


def shrink(pixels: np.ndarray, factor: int) -> np.ndarray:
    """The mean of each square. The edge is repeated to fill those that it cuts."""
    missing = [-side % factor for side in pixels.shape[:2]]
    if any(missing):
        pixels = cv2.copyMakeBorder(pixels, 0, missing[0], 0, missing[1], cv2.BORDER_REPLICATE)
    size = pixels.shape[1] // factor, pixels.shape[0] // factor
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _binned(slide: SlideReader, factor: int, box: Box) -> np.ndarray:
    spans = [
        slice(min(part.start * factor, side - 1), min(part.stop * factor, side))
        for part, side in zip(box.slices[1:], slide.shape, strict=True)
    ]
    small = shrink(slide.read(*spans), factor)
    # A level of a pyramid may be a pixel short.
    short = np.subtract(box.shape[1:], small.shape[:2])
    return np.pad(small, ((0, short[0]), (0, short[1]), (0, 0)), "edge") if short.any() else small


def _weighted(slide: SlideReader, raw: Grid, grid: Grid, box: Box) -> np.ndarray:
    weights = [axis_weights(raw, grid, axis)[box.slices[axis]] for axis in (1, 2)]
    spans = [slice(int(w.indices.min()), int(w.indices.max()) + 1) for w in weights]
    pixels = slide.read(*spans)
    for axis, span in zip(weights, spans, strict=True):
        flat = pixels.reshape(len(pixels), math.prod(pixels.shape[1:]))
        pixels = cv2.transpose(
            (axis[:, span] @ flat.astype(np.float32)).reshape(axis.shape[0], -1, 3)
        )
    return np.rint(pixels).astype(np.uint8)
