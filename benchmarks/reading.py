"""CPU time to open, check and read a folder of 4,000 planes of 5,000 × 7,000 voxels.

The planes are links to one file of simulated camera noise, so the disk's own speed is left out.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

from plaquemap.core.geometry import Box
from plaquemap.formats.images import open_image
from plaquemap.formats.images.thumbnail import read_thumbnail

PLANES = 4000
BAND = Box((0, 1024, 0), (20, 2048, 7000))
STORAGE = {
    "Uncompressed": {},
    "Uncompressed, big-endian, strips of 1 row": {"byteorder": ">", "rowsperstrip": 1},
    "Zstandard, tiles of 256": {"compression": "zstd", "tile": (256, 256)},
    "Deflate, strips of 16 rows": {"compression": "zlib", "rowsperstrip": 16},
    "LZW, strips of 1 row": {"compression": "lzw", "rowsperstrip": 1},
}


def cpu_seconds(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def measure(folder):
    source = open_image(folder)
    planes = list(BAND.split((1, *BAND.shape[1:])))
    reading = cpu_seconds(lambda: [source.read(plane).shape for plane in planes])
    return (
        reading / np.prod(BAND.shape) * 1e9,
        cpu_seconds(lambda: open_image(folder)),
        cpu_seconds(lambda: (source.verify(), source.fingerprint())),
        cpu_seconds(lambda: read_thumbnail(source)),
    )


def main():
    plane = np.random.default_rng(0).integers(500, 564, (5000, 7000), dtype=np.uint16)
    print("| Planes | Read (ns/voxel) | Open (s) | Check headers (s) | Preview (s) |")
    print("|---|---|---|---|---|")
    for name, options in STORAGE.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            tifffile.imwrite(folder / "0.tif", plane, maxworkers=1, **options)
            for z in range(1, PLANES):
                os.link(folder / "0.tif", folder / f"{z}.tif")
            print(f"| {name} |", *(f"{figure:.2f} |" for figure in measure(folder)))


if __name__ == "__main__":
    main()
