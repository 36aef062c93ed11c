"""Pictures that know their size, packed for a page."""

import base64
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image

_MOST_PIXELS = 1280
_UNMEASURED = np.array([86, 180, 233])


@dataclass(frozen=True)
class Picture:
    uri: str
    height_um: float
    width_um: float
    sides: tuple[str, ...]
    """Letters for the top, bottom, left and right edge, if the orientation is known."""

    @classmethod
    def of(
        cls,
        pixels: np.ndarray,
        extent_um: Iterable[float],
        sides: tuple[str, ...] = (),
        most: int = _MOST_PIXELS,
    ) -> Picture:
        """From uint8 grey or RGB, which is averaged down to `most` pixels a side."""
        height_um, width_um = map(float, extent_um)
        return cls(image_uri(Image.fromarray(pixels), most), height_um, width_um, sides)

    @property
    def scale_bar_um(self) -> float:
        """A round length of at most a third of the width."""
        decade = 10 ** np.floor(np.log10(self.width_um / 3))
        return float(
            max(n * decade for n in (1, 2, 5) if n == 1 or n * decade <= self.width_um / 3)
        )


def image_uri(image: Image.Image, most: int = _MOST_PIXELS) -> str:
    """Grey is kept exactly. Colour becomes JPEG, at a fraction of the size."""
    width, height = (min(side, math.ceil(side * most / max(image.size))) for side in image.size)
    image, packed = image.resize((width, height), Image.Resampling.BOX), io.BytesIO()
    kind = "png" if image.mode == "L" else "jpeg"
    image.convert("L" if kind == "png" else "RGB").save(packed, kind, quality=88, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(packed.getvalue()).decode()}"


def png_uri(png: bytes) -> str:
    return image_uri(Image.open(io.BytesIO(png)))


def greys(plane: np.ndarray, white: float) -> tuple[np.ndarray, float]:
    """The plane as uint8, and the intensity that became black."""
    black = min(float(np.percentile(plane, 0.5)), white)
    shares = ((plane.astype(np.float32) - black) / ((white - black) or 1)).clip(0, 1)
    return np.rint(255 * shares).astype(np.uint8), black


def tinted(pixels: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """RGB in which what was not measured is blue. `pixels` have one channel or three."""
    return np.where(measured[..., None], pixels, 0.65 * pixels + 0.35 * _UNMEASURED).astype(
        np.uint8
    )
