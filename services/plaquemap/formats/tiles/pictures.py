"""A camera's JPEG or PNG as a tile of one plane."""

import functools

import imagecodecs
import numpy as np
from PIL import Image

from plaquemap.core.geometry import Box
from plaquemap.formats.images.reader import Reader, damaged, naming_damage
from plaquemap.store.inputs import InputPath, open_binary, size_of

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")
_ENDINGS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND"}
_TAIL_BYTES = 4096


class Picture(Reader):
    """Its colours are its channels. Transparency and EXIF rotation are ignored."""

    def _open(self, channel: int | None) -> None:
        with open_binary(self.path) as file, Image.open(file, formats=["JPEG", "PNG"]) as header:
            self.format, mode = str(header.format), header.mode
            self.shape = self.read_unit = 1, header.height, header.width
        self.dtype = np.dtype(np.uint16 if mode.startswith("I") else np.uint8)
        self.rgb = mode.startswith(("RGB", "P"))
        self._choose(channel, 3 if self.rgb else 1)

    def verify(self) -> None:
        refuse_cut_off(self.path, self.format)

    def _read(self, box: Box) -> np.ndarray:
        pixels = _decode(self.path, self.fingerprint())
        if pixels.dtype != self.dtype:  # Pillow takes 16-bit colour for 8-bit.
            pixels = (pixels >> 8).astype(self.dtype)
        return pixels[None, ..., self.channel][box.slices]


def refuse_cut_off(path: InputPath, format: str) -> None:
    with naming_damage(path), open_binary(path) as file:
        file.seek(max(0, size_of(path) - _TAIL_BYTES))
        if _ENDINGS[format] not in file.read():
            raise damaged(path, "its end is missing")


@functools.lru_cache(maxsize=4)
def _decode(path: InputPath, version: str) -> np.ndarray:
    """The three colours are read one after another."""
    content = path.read_bytes()
    decode = imagecodecs.png_decode if content.startswith(b"\x89PNG") else imagecodecs.jpeg8_decode
    return np.atleast_3d(decode(content))
