"""Two real mouse series placed in the Allen atlas, through `run`, and every second section.

python -m benchmarks.series --data ../shared/data
"""

import argparse
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

import plaquemap
from benchmarks.figures import at_least, at_most, record, state, under

MAJOR = ["Isocortex", "OLF", "HPF", "STR", "TH", "HY", "MB", "HB", "CB"]
LEAST_DICE, ROUGHEST_UM, GREATEST_CHANGE = 0.9, 200.0, 0.1
# The stained series states neither figure. Its anchoring implies about these.
IHC_PIXEL_UM, IHC_UM_PER_NUMBER = 13.0, 50.0
ATLAS_COLUMNS = ["atlas_z_um", "atlas_y_um", "atlas_x_um"]


def shape_of(out, brain, brain_um, spacing_um):
    """Dice with the atlas in the planes that sections cover, and the upper surface's roughness."""
    stack = nibabel.load(out / "registration" / "sections.nii.gz")
    tissue, voxel_um = stack.get_fdata() > 0, 1000 * stack.header.get_zooms()[0]
    at = (((np.arange(n) + 0.5) * voxel_um / brain_um).astype(int) for n in tissue.shape)
    brain = brain[np.ix_(*(i.clip(0, n - 1) for i, n in zip(at, brain.shape, strict=True)))]
    covered = np.flatnonzero(tissue.any(axis=(1, 2)))
    tissue, brain = (mask[covered[0] : covered[-1] + 1] for mask in (tissue, brain))
    dice = 2 * (tissue & brain).sum() / (tissue.sum() + brain.sum())
    top = np.where(tissue.any(axis=1), tissue.argmax(axis=1), np.nan) * voxel_um
    step = max(1, round(spacing_um / voxel_um))
    departure = top[step:-step] - (top[: -2 * step] + top[2 * step :]) / 2
    return dice, np.nanmean(np.abs(departure))


def loads(out):
    table = pd.read_csv(out / "regions.csv").query("hemisphere == 'both'")
    return table.set_index("acronym")["load_percent"][MAJOR]


class Bench:
    def __init__(self, data, folder):
        files = data / "atlas_allen_mouse"
        labels = files / "annotation_200.nii.gz"
        self.data, self.folder, self.atlas = data, folder, folder / "allen"
        plaquemap.import_atlas(
            files / "template_200.nii.gz", labels, files / "structure_tree.csv", self.atlas
        )
        self.brain = np.asarray(nibabel.load(labels).dataobj) > 0

    def run(self, name, slides, out, spacing_um, **settings):
        out = self.folder / out
        plaquemap.run(slides, out, atlas=str(self.atlas), workers=1, **settings)
        if spacing_um:
            dice, roughness_um = shape_of(out, self.brain, 200.0, spacing_um)
            sections = pd.read_csv(out / "sections.csv")
            unplaced = sum(
                "lands outside" in str(c) or "No tissue" in str(c) for c in sections["concern"]
            )
            state(f"{name}, Dice with the atlas", dice, "", at_least(LEAST_DICE))
            state(f"{name}, roughness", roughness_um, "µm", at_most(ROUGHEST_UM))
            state(f"{name}, sections left out", unplaced, f"of {len(sections)}")
        return out

    def nissl(self):
        table = self.data / "sections_nissl_mouse" / "sections.csv"
        self.run("Nissl", table, "nissl", 60.0, orientation="air")

    def ihc(self):
        folder = (self.data / "sections_ihc_mouse").resolve()
        slides = pd.DataFrame({"image": list((folder / "images").iterdir())})
        slides["position_um"] = [IHC_UM_PER_NUMBER * int(p.stem[-3:]) for p in slides["image"]]
        slides = slides.sort_values("position_um").assign(pixel_um=IHC_PIXEL_UM)
        ways = {
            "anchored": {"anchoring": folder / "deepslice_anchoring.json"},
            "fitted": {"orientation": "asr"},
        }
        places = [self._ihc_halves(way, slides, settings) for way, settings in ways.items()]
        apart = np.linalg.norm((places[0] - places[1]).dropna(), axis=1)
        state("IHC, median distance of the fit's profiles from DeepSlice's", np.median(apart), "µm")

    def _ihc_halves(self, way, slides, settings):
        table, name = self.folder / "slides.csv", f"IHC, {way}"
        slides.to_csv(table, index=False)
        out = self.run(name, table, "ihc", 250.0, **settings)
        whole, objects = loads(out), pd.read_csv(out / "objects.csv")
        for half, rows in (("odd", slides[::2]), ("even", slides[1::2])):
            rows.to_csv(table, index=False)
            change = loads(self.run(name, table, half, None, **settings)) / whole - 1
            print(f"  {half}:", ", ".join(f"{r} {c:+.1%}" for r, c in change.items()), flush=True)
            figure = f"{name}, {half} sections alone, greatest change in a region's load"
            state(figure, change.abs().max(skipna=False), "%", under(GREATEST_CHANGE))
        return objects[ATLAS_COLUMNS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=["nissl", "ihc"], default=["nissl", "ihc"])
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(options.data, options.keep or Path(temporary))
        for part in options.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    record(main)
