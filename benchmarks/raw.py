"""From simulated oblique stacks of thick sections to the region table: accuracy, speed and memory.

python -m benchmarks.raw    (writes over 10 GB of raw stacks, which take 6 GB of disk)
"""

import argparse
import json
import math
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from benchmarks.figures import at_least, record, state, under, within
from benchmarks.speed import apart, time_command
from plaquemap.core.atlas import LEFT, RIGHT
from plaquemap.formats.atlases import write_atlas
from plaquemap.simulate.acquisition import Microscope, before_interpolation, write_slice
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.simulate.brain import stain_brain
from plaquemap.simulate.thick_sections import cut_sections

EXTENT_UM, THICKNESS_UM, FLIPPED = (1500.0, 1100.0, 1400.0), 300.0, [2]
PLAQUES_PER_MM3 = {"CTXa": 2500, "CTXp": 2500, "HIP": 3500, "STR": 1200, "TH": 1200, "CB": 600}
MOST_ERROR, LEAST_MB_PER_CPU_S, LEAST_GB, MOST_MEMORY_GB = 0.05, 140, 10, 2


def simulate(work, seed, pixel_um):
    """The raw stacks, the uncut brain with the same noise, and what was planted."""
    atlas, rng = simulate_atlas(EXTENT_UM, 20.0, seed), np.random.default_rng(seed)
    ids = {structure.acronym: structure.id for structure in atlas.structures}
    densities = {(ids[a], side): n for a, n in PLAQUES_PER_MM3.items() for side in (LEFT, RIGHT)}
    brain = stain_brain(atlas, densities, rng)
    write_atlas(atlas, work / "atlas")
    light, voxel_um = brain.image, brain.grid.voxel_um
    channels = [light, np.minimum(light, 450)]  # Autofluorescence barely shows plaques.
    microscope = Microscope(pixel_um=pixel_um, columns=round(768 / pixel_um))
    to_cut = list(map(before_interpolation, channels))
    for section in cut_sections(to_cut, voxel_um, THICKNESS_UM, seed, flipped=FLIPPED):
        write_slice(work / "raw.vsr", section.number, section.images, voxel_um, microscope, seed)
    uncut = [100 + rng.normal(image, np.sqrt(image + 25)) for image in channels]
    stack = np.stack([image.astype(np.uint16) for image in uncut], axis=1)
    tifffile.imwrite(work / "uncut.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    deposit_mm3 = np.count_nonzero(brain.labels) * brain.grid.voxel_um3 / 1e9
    planted = {"count": len(brain.regions), "object_volume_mm3": deposit_mm3}
    planted["load_percent"] = 100 * deposit_mm3 / brain.tissue_mm3
    (work / "planted.json").write_text(json.dumps(planted))


def run(work, name, *flags):
    out = work / f"{name}-out"
    shutil.rmtree(out, ignore_errors=True)
    settings = ["--channel", "0", "--reference-channel", "1", "--orientation", "asr"]
    settings += ["--atlas", work / "atlas", "--workers", "1"]
    cost = time_command("run", work / name, "--out", out, *settings, *flags)
    regions = pd.read_csv(out / "regions.csv").query("hemisphere == 'both'")
    whole = pd.read_csv(out / "summary.csv").assign(acronym="whole")
    return cost, pd.concat([whole, regions]).set_index("acronym")


def drop_from_cache(folder):
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def state_cost(work, cost, judged):
    arrays = (json.loads(path.read_text()) for path in work.glob("raw.vsr/*/*/0/zarr.json"))
    raw_gb = sum(2 * math.prod(array["shape"]) for array in arrays) / 1e9
    stored_gb = sum(path.stat().st_size for path in (work / "raw.vsr").rglob("*")) / 1e9
    rate = 1000 * raw_gb / cost.cpu_seconds
    for figure, value, unit, target in (
        ("Raw stacks", raw_gb, "GB", at_least(LEAST_GB)),
        ("Speed", rate, "MB per CPU-s", at_least(LEAST_MB_PER_CPU_S)),
        ("Memory", cost.peak_gb, "GB", under(MOST_MEMORY_GB)),
    ):
        state(figure, value, unit, target if judged else None)
    state("Elapsed from a cold cache", cost.seconds, "s")
    stages = json.loads((work / "raw.vsr-out/run.json").read_text())["stage_seconds"]
    print(f"{stored_gb:.1f} GB on disk, {cost.cpu_seconds:.1f} CPU-s; by stage: {stages}")


def state_errors(work, raw, uncut):
    planted = pd.Series(json.loads((work / "planted.json").read_text()))
    whole = pd.DataFrame({"planted": planted, "uncut": uncut.loc["whole"], "raw": raw.loc["whole"]})
    whole = whole.loc[planted.index].astype(float)
    errors = whole[["planted", "uncut"]].rdiv(whole["raw"], axis=0) - 1
    print(whole.round(4).to_string())
    columns = ["count", "load_percent"]
    both = pd.concat({"uncut": uncut[columns], "raw": raw[columns]}, axis=1)
    print(both.loc[["root", *PLAQUES_PER_MM3]].round(2))
    for truth, column in errors.items():
        for quantity, error in column.items():
            state(f"Difference in {quantity} from the {truth}", error, "%", within(MOST_ERROR))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--pixel", type=float, default=1.0, help="in µm; above 1, only accuracy")
    parser.add_argument("--keep", type=Path, help="a folder for the stacks, to use them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = options.keep or Path(name)
        if not (work / "planted.json").exists():
            apart(simulate, work, options.seed, options.pixel)
        uncut = run(work, "uncut.tif", "--voxel-size", "4", "4", "4")[1]
        drop_from_cache(work / "raw.vsr")
        cost, raw = run(work, "raw.vsr", "--thickness", str(THICKNESS_UM))
        state_errors(work, raw, uncut)
        state_cost(work, cost, judged=options.pixel <= 1)


if __name__ == "__main__":
    record(main)
