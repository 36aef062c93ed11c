"""Stitch a folder of tiles with a peer. Run by benchmarks.stitching, in the peers' Python.

python stitching_peers.py ashlar|multiview-stitcher FOLDER OUT

FOLDER holds tile_*.tif and stage.npy. The last line printed is JSON: the positions, and the
CPU-seconds of the work alone, without the imports.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import tifffile

MOST_SHIFT_PX = 30


def ashlar(files, stage, out):
    """As its command does, but with tifffile for Bio-Formats, which is slower."""
    from ashlar import reg

    started = time.process_time()
    first = tifffile.imread(files[0]).squeeze()

    class Metadata(reg.Metadata):
        _num_images, num_channels, pixel_size, pixel_dtype = len(files), 1, 1.0, first.dtype

        def tile_position(self, i):
            return stage[i, 1:]

        def tile_size(self, i):
            return np.array(first.shape)

    class Reader(reg.Reader):
        metadata = Metadata()

        def read(self, series, c):
            return tifffile.imread(files[series]).squeeze()

    aligner = reg.EdgeAligner(
        Reader(), max_shift=MOST_SHIFT_PX, filter_sigma=1.0, do_make_thumbnail=False
    )
    aligner.run()
    placed = time.process_time()
    reg.PyramidWriter([reg.Mosaic(aligner, aligner.mosaic_shape)], f"{out}.ome.tif").run()
    return np.column_stack([0 * stage[:, 0], aligner.positions]), started, placed


def multiview_stitcher(files, stage, out):
    """As in its own example, on one thread."""
    import dask
    from multiview_stitcher import fusion, msi_utils, param_utils, registration
    from multiview_stitcher import spatial_image_utils as images

    dask.config.set(scheduler="synchronous")
    started = time.process_time()
    views = [
        msi_utils.get_msim_from_sim(
            images.get_sim_from_array(
                tifffile.imread(file),
                dims=list("zyx"),
                scale=dict.fromkeys("zyx", 1.0),
                translation=dict(zip("zyx", position, strict=True)),
                transform_key="stage",
            ),
            scale_factors=[],
        )
        for file, position in zip(files, stage, strict=True)
    ]
    moves = registration.register(
        views,
        reg_channel_index=0,
        transform_key="stage",
        new_transform_key="found",
        pre_registration_pruning_method="keep_axis_aligned",
    )
    placed = time.process_time()
    fusion.fuse(
        [msi_utils.get_sim_from_msim(view) for view in views],
        transform_key="found",
        output_zarr_url=f"{out}.ome.zarr",
        zarr_options={"ome_zarr": True},
    )
    shifts = [param_utils.translation_from_affine(np.asarray(move).squeeze()) for move in moves]
    return stage + shifts, started, placed


if __name__ == "__main__":
    name, folder, out = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    peer = {"ashlar": ashlar, "multiview-stitcher": multiview_stitcher}[name]
    found, started, placed = peer(
        sorted(folder.glob("tile_*.tif")), np.load(folder / "stage.npy"), out
    )
    seconds = {"placing": placed - started, "work": time.process_time() - started}
    print(f"\n{json.dumps({'positions': found.tolist()} | seconds)}")
