"""A picture of a stained section in which deposit has been told from background."""

from dataclasses import dataclass, replace

import numpy as np

from plaquemap.core.geometry import Grid, triple
from plaquemap.core.resampling import resample


@dataclass(frozen=True)
class LabelledSection:
    name: str
    group: str
    """Images of one group come from one slide or case, so they are held out together."""
    image: np.ndarray
    """(y, x, 3) bytes of RGB."""
    pixel_um: float
    share: np.ndarray
    """How much of each pixel is deposit, from 0 to 1."""
    known: np.ndarray
    """Where the labels say anything."""

    def part(self, rows: slice, columns: slice) -> LabelledSection:
        image, share, known = (a[rows, columns] for a in (self.image, self.share, self.known))
        return replace(self, image=image, share=share, known=known)

    def at(self, pixel_um: float) -> LabelledSection:
        """At another pixel size. A pixel is known if a fifth of it was, as strokes are thin."""
        if pixel_um == self.pixel_um:
            return self
        sizes = (self.pixel_um, self.pixel_um), pixel_um
        known = rescale(self.known, *sizes)
        share = rescale(self.share * self.known, *sizes) / np.maximum(known, 1e-6)
        image = rescale_colours(self.image, *sizes)
        return replace(
            self, image=image, pixel_um=pixel_um, share=share.clip(0, 1), known=known >= 0.2
        )


def inside_boxes(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For (n, 4) boxes of y0, x0, y1, x1."""
    inside = np.zeros(shape, bool)
    for y0, x0, y1, x1 in boxes:
        inside[y0:y1, x0:x1] = True
    return inside


def rescale(plane: np.ndarray, own_um: tuple[float, float], pixel_um: float) -> np.ndarray:
    """The float32 mean over each square pixel of another size, for (y, x) or (y, x, colour)."""
    planes = np.moveaxis(np.atleast_3d(plane), 2, 0).astype(np.float32)
    grid = Grid(triple(planes.shape), (1.0, *own_um))
    result = np.moveaxis(resample(planes, grid, grid.resampled((1.0, pixel_um, pixel_um))), 0, 2)
    return result if plane.ndim == 3 else result[..., 0]


def rescale_colours(image: np.ndarray, own_um: tuple[float, float], pixel_um: float) -> np.ndarray:
    if own_um == (pixel_um, pixel_um):
        return image
    return np.rint(rescale(image, own_um, pixel_um)).astype(np.uint8, order="C")
