"""Writes the CZI files beside it with Zeiss's own library, which has no build for Python 3.14.

uv run --no-project --python 3.13 --with pylibczirw==6.1.0 tests/formats/czi/write.py
"""

from pathlib import Path

import numpy as np
from pylibCZIrw import czi

FOLDER = Path(__file__).parent
ZSTD, RAW = "zstd1:ExplicitLevel=1", "uncompressed:"
# As in test_vendor_formats.py: tile, channel, z, y, x.
STACKS = np.random.default_rng(0).integers(0, 2**16, (3, 2, 6, 21, 30), np.uint16)
STARTS = [(0, 0, 0), (0, 1, 25), (0, 18, 2)]
PLANE = STACKS[0, 0, 0]


def write(name, pieces, compression=ZSTD):
    path = str(FOLDER / f"{name}.czi")
    with czi.create_czi(path, exist_ok=True, compression_options=compression) as file:
        for pixels, place in pieces:
            file.write(pixels, **place)
        file.write_metadata(scale_z=5e-6, scale_y=2e-6, scale_x=2e-6)


def tiles(count):
    for (_, y, x), stack in zip(STARTS[:count], STACKS[:count], strict=True):
        for channel, z in np.ndindex(stack.shape[:2]):
            yield stack[channel, z], {"location": (x, y), "plane": {"C": channel, "Z": z}}


write("1-tiles", tiles(1))
write("3-tiles", tiles(3))
blue_green_red = np.full((8, 9, 3), (30, 20, 10), np.uint8)
write("colour-raw", [(blue_green_red, {})], RAW)
write("colour-zstd", [(blue_green_red, {})])
write("two-depths", [(PLANE.astype(np.uint8), {}), (PLANE, {"plane": {"C": 1}})], RAW)
write("lost-plane", [(PLANE, {"plane": {"Z": z}}) for z in (0, 2)])
write("time-points", [(PLANE, {"plane": {"T": t}}) for t in range(2)])
write("scenes", [(PLANE, {"scene": s, "location": (40 * s, 0)}) for s in range(2)])
