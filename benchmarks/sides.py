"""A simulated lesion on the left, through `run` in all 48 orientations: python -m benchmarks.sides

The phantoms are miniatures of the Allen mouse and the Waxholm rat: a full-size brain at the
detector's voxel size would take minutes for each orientation. Shrunken nuclei are the size of
plaques, so only the reference channel shows the anatomy.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import brainglobe_space
import nibabel as nib
import numpy as np
import tifffile

import plaquemap
from benchmarks.accuracy import DATA, MODEL_UM
from benchmarks.figures import at_least, record, state
from plaquemap.core.atlas import LEFT
from plaquemap.core.geometry import Grid
from plaquemap.core.orientation import ALL_ORIENTATIONS
from plaquemap.formats.atlases import load_atlas, write_atlas
from plaquemap.simulate.brain import simulate_brain

ATLASES = {
    "atlas_allen_mouse": ("template_200.nii.gz", "annotation_200.nii.gz", "structure_tree.csv"),
    "atlas_waxholm_rat": (
        "old_template_qa_200um.nii.gz",
        "old_labels_200um.nii.gz",
        "old_labels.txt",
    ),
}
BRAIN_MM3 = 0.7


def miniature(data, name, folder):
    plaquemap.import_atlas(*(data / name / file for file in ATLASES[name]), folder / "whole")
    atlas = load_atlas(str(folder / "whole"))
    voxel_um = round(1000 * np.cbrt(BRAIN_MM3 / np.count_nonzero(atlas.annotation)), 1).item()
    small = replace(atlas, grid=Grid(atlas.grid.shape, (voxel_um,) * 3))
    write_atlas(small, folder / "atlas")
    return small


def sides_found(channels, code, folder):
    """The counts in the left and right rows of the table, and the load map's share on the left."""
    image, reference = paths = folder / "image.tif", folder / "reference.tif"
    for path, channel in zip(paths, channels, strict=True):
        tifffile.imwrite(path, brainglobe_space.map_stack_to("asr", code, channel.image))
    settings = {"voxel_size": MODEL_UM, "orientation": code, "atlas": folder / "atlas"}
    result = plaquemap.run(image, folder / "out", reference=reference, workers=1, **settings)
    regions = result.regions()
    counts = regions[regions["parent_id"].isna()].groupby("hemisphere")["count"].sum()
    load = nib.as_closest_canonical(nib.load(result.out / "load.nii.gz")).get_fdata()
    return counts["left"], counts["right"], np.array_split(load, 2)[0].sum() / load.sum()


def left_lesion(atlas):
    """The marker and the reference, bent alike."""
    lesion = {(region, LEFT): 600.0 for region in np.unique(atlas.annotation)[1:].tolist()}
    plain = replace(atlas, template=np.ones_like(atlas.template))
    return [simulate_brain(shown, lesion, seed=0) for shown in (plain, atlas)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    data = parser.parse_args().data
    for name in ATLASES:
        with tempfile.TemporaryDirectory() as path:
            folder = Path(path)
            channels = left_lesion(miniature(data, name, folder))
            left, right, share = np.transpose(
                [sides_found(channels, code, folder) for code in ALL_ORIENTATIONS]
            )
        own_side = (left > 10 * right) & (share > 0.9)
        count = len(own_side)
        state(f"{name}, on its own side", own_side.sum(), "orientations", at_least(count))
        print(
            f"  {len(channels[0].regions)} planted; {left.min():.0f} to {left.max():.0f} found "
            f"on the left, at most {right.max():.0f} on the right",
            flush=True,
        )


if __name__ == "__main__":
    record(main)
