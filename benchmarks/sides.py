"""A simulated lesion on the left, through `run` in all 48 orientations: python -m benchmarks.sides

The tests prove the same for registration alone, and take four orientations through `run`.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

import plaquemap
from benchmarks.accuracy import DATA
from plaquemap.core.atlas import LEFT
from plaquemap.core.orientation import ALL_ORIENTATIONS
from plaquemap.formats.atlases import load_atlas
from tests.registration.phantoms import make_phantom

ATLASES = {
    "atlas_allen_mouse": ("template_200.nii.gz", "annotation_200.nii.gz", "structure_tree.csv"),
    "atlas_waxholm_rat": (
        "old_template_qa_200um.nii.gz",
        "old_labels_200um.nii.gz",
        "old_labels.txt",
    ),
}


def with_lesion(atlas):
    """Bright spots deep in the left hemisphere."""
    phantom = make_phantom(atlas)
    deep = ndimage.binary_erosion(
        phantom.tissue & (phantom.sees(atlas.hemispheres) == LEFT), iterations=5
    )
    lattice = np.zeros(deep.shape, bool)
    lattice[::9, ::9, ::9] = True
    spots = ndimage.binary_dilation(deep & lattice, np.ones((3, 3, 3)))
    image = phantom.image + 8000 * ndimage.gaussian_filter(1.0 * spots, 0.5)
    return replace(phantom, image=image)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    data = parser.parse_args().data
    for name, files in ATLASES.items():
        with tempfile.TemporaryDirectory() as folder:
            atlas, image, out = (Path(folder) / part for part in ("atlas", "image.tif", "out"))
            plaquemap.import_atlas(*(data / name / file for file in files), atlas)
            phantom, shares = with_lesion(load_atlas(str(atlas))), []
            for code in ALL_ORIENTATIONS:
                stored = phantom.stored_as(code)[0]
                tifffile.imwrite(image, stored.data.astype(np.float32))
                geometry = {"voxel_size": stored.grid.voxel_um, "orientation": code}
                objects = plaquemap.run(image, out, atlas=atlas, workers=1, **geometry).objects()
                # At this voxel size the detector also marks bright anatomy, on either side.
                lesion = objects[objects["mean_intensity"] > 4000]
                shares.append((lesion["hemisphere"] == "left").mean())
        right = sum(share == 1 for share in shares)
        print(
            f"{name}: every spot is on its own side in {right} of {len(shares)} orientations",
            flush=True,
        )


if __name__ == "__main__":
    main()
