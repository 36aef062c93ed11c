"""What all readers of slides offer."""

from abc import ABC, abstractmethod

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.places import Place
from plaquemap.formats.images.reader import naming_damage

GLASS = 255
"""What a place that was not scanned reads as."""
_MOST_PIXELS_AT_ONCE = 2**28


class SlideReader(ABC):
    """One colour image. Use one per thread."""

    path: Place
    format: str
    shape: tuple[int, int]
    read_width: int
    """How many columns must be decoded together."""
    pixel_um: tuple[float, float] | None = None
    """Only if the file really states it."""

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        """(y, x, 3) bytes of RGB."""
        with naming_damage(self.path):
            return self._read(rows, columns)

    def shrunk(self, at_most: float) -> tuple[SlideReader, float]:
        """The smallest stored copy with pixels `at_most` times as wide, and how wide they are."""
        return self, 1

    def verify(self) -> None:
        """Raise InputError for any damage that shows without reading pixels."""
        return

    @abstractmethod
    def _read(self, rows: slice, columns: slice) -> np.ndarray: ...


def refuse_huge_piece(path: Place, rows: int, columns: int) -> None:
    if rows * columns > _MOST_PIXELS_AT_ONCE:
        raise InputError(
            f"{path} can only be decoded {rows:,} × {columns:,} pixels at a time, over the limit "
            f"of {_MOST_PIXELS_AT_ONCE:,}. Save it as a tiled TIFF."
        )


def not_colour(path: Place, kind: str) -> InputError:
    return InputError(
        f"{path} is not a colour image ({kind}). Stains are told apart by colour, so export the "
        "slide as 8-bit RGB."
    )


def over_glass(pixels: np.ndarray) -> np.ndarray:
    """RGB from RGB or RGBA. What is more than half transparent was not scanned."""
    if pixels.shape[2] == 3:
        return pixels
    return np.where(pixels[..., 3:4] > 127, pixels[..., :3], np.uint8(GLASS))
