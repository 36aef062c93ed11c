"""Writing the heatmaps of a series, and the list of its images."""

import numpy as np
import tifffile

from plaquemap.core.geometry import Grid
from plaquemap.formats import layout
from plaquemap.formats.pyramid import write_group
from plaquemap.store.base import Store


def write_heatmap(store: Store, key: str, fraction: np.ndarray, grid: Grid) -> None:
    """As ImageJ's own TIFF, so that it opens with its scale."""
    with store.writing(key) as path:
        tifffile.imwrite(
            path,
            fraction,
            imagej=True,
            resolution=(1 / grid.voxel_um[2], 1 / grid.voxel_um[1]),
            metadata={"unit": "um"},
            compression="zlib",
            compressionargs={"level": 1},
        )


def list_images(store: Store, names: list[str]) -> None:
    """OME-Zarr's layout for several images in one folder."""
    write_group(store, layout.IMAGE, **{"bioformats2raw.layout": 3})
    write_group(store, f"{layout.IMAGE}/OME", series=names)
