"""Small simulated inputs under the names that the manual uses, written to the current folder."""

import functools
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from plaquemap.core.atlas import LEFT, RIGHT, Structure
from plaquemap.core.orientation import reorient
from plaquemap.core.resampling import resample
from plaquemap.formats.atlases import write_atlas
from plaquemap.simulate.acquisition import write_slice
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.simulate.brain import simulate_brain
from plaquemap.simulate.thick_sections import cut_sections
from plaquemap.simulate.tiles import cut_tiles, write_tiles
from tests.formats.vendor_files import CZI_FILES
from tests.raw.acquired import MICROSCOPE
from tests.stains import stained
from tests.study import cohorts
from tests.training import planted

_PLANE_UM = (5.0, 1.8, 1.8)


@functools.cache
def _atlas():
    atlas = simulate_atlas((900.0, 560.0, 720.0), 16.0, 0)
    named = Structure(98, "fiber tracts", "Tracts", 1), Structure(99, "VS", "Ventricles", 1)
    return replace(atlas, structures=(*atlas.structures, *named))


@functools.cache
def _brain():
    return simulate_brain(_atlas(), {(r, s): 3000 for r in (4, 5) for s in (LEFT, RIGHT)}, 0)


def _seen_at(voxel_um):
    brain = _brain()
    return resample(brain.image, brain.grid, brain.grid.resampled(voxel_um)).astype(np.uint16)


def install_atlases(folder):
    """As BrainGlobe leaves them. Returns its configuration file."""
    for name in "allen_mouse_25um", "allen_mouse_50um", "whs_sd_rat_39um":
        write_atlas(_atlas(), folder / f"{name}_v1.0")
    (config := folder / "bg_config.conf").write_text(f"[default_dirs]\nbrainglobe_dir = {folder}")
    return config


def _planes(name, image):
    Path(name).mkdir()
    for z, plane in enumerate(image):
        tifffile.imwrite(f"{name}/z{z}.tif", plane)


def _study():
    rows = cohorts.planted_rows(Path(), groups=("control", "drug"))
    for n, row in enumerate(rows):
        row |= {"group": row["group"].replace("control", "vehicle"), "sex": "fm"[n % 2]}
        row["age"] = 9 + n % 3
    cohorts.write_study(Path(), rows)


def _sample():
    tifffile.imwrite("brain.tif", _brain().image[80:130])
    Path("sample.yaml").write_text("image: brain.tif\nvoxel_size: [4, 4, 4]\n")


def _smartspim(name):
    image = _seen_at((2.0, 1.8, 1.8))[200:260]
    for channel in "Ex_488_Em_525", "Ex_561_Em_600":
        write_tiles(cut_tiles(image, (2, 2)), Path(name, channel), "tree", (2.0, 1.8, 1.8))


def _thick_sections():
    image = _seen_at((3.0, 1.0, 1.0))[50:250, 100:400, 200:560] - 100.0
    for section in cut_sections([np.pad(image, [(0, 0), (40, 40), (40, 40)])], (3, 1, 1), 300, 0):
        tiles = cut_tiles(section.images[0].astype(np.uint16) + 100, (1, 2), 0.1, (0, 2, 2))
        write_tiles(tiles, Path(f"sections/section_{section.number}"), "numbered")


def _svs():
    pixels, description = stained.scene(0, 512)[0], "Aperio Image Library\n|MPP = 1.22"
    tifffile.imwrite("slide.svs", pixels, tile=(256, 256), description=description, metadata=None)


def readme():
    _planes("planes", _seen_at(_PLANE_UM))
    _study()


def inputs():
    _planes("planes", _seen_at(_PLANE_UM)[60:80])
    _sample()


def outputs():
    _planes("brain", _brain().image)


def labels():
    _planes("brain", _seen_at((6.0, 1.62, 1.62))[30:110])
    block, ids = planted.planted_block(0)
    tifffile.imwrite("block.tif", block.image)
    tifffile.imwrite("mask.tif", ids)


def training():
    planted.write_data(Path("DATA"), range(2))
    _planes("brain", planted.planted_block(5)[0].image)


def chen2023():
    training()
    Path("brain").rename("INPUT")


def registration():
    _planes("autofluorescence", reorient(_seen_at((4.0, 5.0, 4.0)), "asr", "sal"))
    tifffile.imwrite("brain.tif", reorient(_atlas().template, "asr", "psl"))
    for name, image in ("mri", _atlas().template), ("rois", _atlas().annotation):
        cohorts.save(Path(f"{name}.nii.gz"), image, (25.0, 25.0, 25.0))
    pd.DataFrame({"z_um": [700], "y_um": [400], "x_um": [500]}).to_csv("cells.csv", index=False)


def stitching():
    shutil.copy(CZI_FILES / "3-tiles.czi", "mosaic.czi")
    _smartspim("smartspim")
    picture = stained.scene(0, 600)[0][None]
    write_tiles(cut_tiles(picture, (2, 2), 0.1, (0, 3, 3)), Path("camera"), "numbered")


def raw_stacks():
    light = _brain().image - 100.0
    for section in cut_sections([light.clip(0), light.clip(0, 450)], (4, 4, 4), 300, 0):
        write_slice(Path("rat3.vsr"), section.number, section.images, (4, 4, 4), MICROSCOPE, 0)
    _smartspim("mouse7")
    _thick_sections()


def sections():
    _svs()
    stained.save(Path("photo.jpg"), stained.scene(1)[0])
    for number in 1, 2, 3:
        stained.save(Path(f"scans/s{number}.png"), stained.scene(number)[0])


def stain_models():
    _svs()
    stained.write_folder(Path("DATA"), range(4))
    stained.write_folder(Path("TEST"), [9])


BY_PAGE = {
    "README": readme,
    "chen2023": chen2023,
    "inputs": inputs,
    "labels": labels,
    "outputs": outputs,
    "raw-stacks": raw_stacks,
    "registration": registration,
    "sections": sections,
    "stain-models": stain_models,
    "statistics": lambda: None,
    "stitching": stitching,
    "studies": _study,
    "thick-sections": _thick_sections,
    "training": training,
}
