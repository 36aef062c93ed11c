"""CPU time to open, check and read a folder of 4,000 planes of 5,000 × 7,000 voxels.

The planes are links to one file of simulated camera noise, so the disk's own speed is left out.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.figures import record, state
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


def measure(name, folder):
    source = open_image(folder)
    planes = list(BAND.split((1, *BAND.shape[1:])))
    reading = cpu_seconds(lambda: [source.read(plane).shape for plane in planes])
    state(f"{name}, read", reading / np.prod(BAND.shape) * 1e9, "ns a voxel")
    for step, action in (
        ("open", lambda: open_image(folder)),
        ("check headers", lambda: (source.verify(), source.fingerprint())),
        ("preview", lambda: read_thumbnail(source)),
    ):
        state(f"{name}, {step}", cpu_seconds(action), "CPU-s")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    plane = np.random.default_rng(0).integers(500, 564, (5000, 7000), dtype=np.uint16)
    for name, options in STORAGE.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            tifffile.imwrite(folder / "0.tif", plane, maxworkers=1, **options)
            for z in range(1, PLANES):
                os.link(folder / "0.tif", folder / f"{z}.tif")
            measure(name, folder)


if __name__ == "__main__":
    record(main)
