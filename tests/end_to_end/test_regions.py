"""From an image to the region table: sides, totals, missing parts and failed registrations."""

import shutil
import subprocess
import sys

import brainglobe_space
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

import plaquemap
from benchmarks.registration import STP_ORIENTATION, STP_VOXEL_UM, brainreg_volumes
from plaquemap import RegistrationError
from plaquemap.core.atlas import LEFT, RIGHT
from plaquemap.formats.atlases import load_atlas, write_atlas
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.simulate.brain import simulate_brain
from tests.end_to_end.outputs import rewritten, written_at

ATLAS = simulate_atlas((1300, 800, 1050), 20, seed=1)
IDS = {structure.acronym: structure.id for structure in ATLAS.structures}


@pytest.fixture(scope="module")
def brain():
    """A lesion in the left cortex, and plaques in the thalamus on both sides."""
    places = [(IDS["CTXa"], LEFT), (IDS["TH"], LEFT), (IDS["TH"], RIGHT)]
    return simulate_brain(ATLAS, dict.fromkeys(places, 1500.0), seed=1)


@pytest.fixture(scope="module")
def folder(brain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("brain")
    write_atlas(ATLAS, folder / "atlas")
    tifffile.imwrite(folder / "asr.tif", brain.image)
    return folder


def run(folder, image, out, orientation="asr", **settings):
    common = {"voxel_size": (4, 4, 4), "atlas": folder / "atlas", "workers": 1}
    return plaquemap.run(image, out, orientation=orientation, **common, **settings)


def table(result):
    return result.regions().set_index(["acronym", "hemisphere"])


@pytest.fixture(scope="module")
def whole(folder):
    return run(folder, folder / "asr.tif", folder / "out")


def test_the_demo_scores_well_against_its_planted_truth(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, "-m", "plaquemap", "demo", tmp_path], text=True
    )
    assert float(printed.partition("F1 ")[2].split()[0]) >= 0.92
    assert abs(float(printed.partition("Total volume ")[2].partition("%")[0])) < 10
    brain, _, cohort = printed.partition("A simulated cohort")
    assert float(cohort.partition("F1 ")[2].split()[0]) >= 0.7
    rows = [
        line.split()[-2:] for line in brain.splitlines() if " left " in line or " right " in line
    ]
    planted, found = np.array(rows, int).T
    assert len(planted) == 8
    assert found == pytest.approx(planted, rel=0.12, abs=3)


@pytest.mark.parametrize("code", ["asl", "sal", "rpi", "ipl"])
def test_a_lesion_stays_on_its_side_in_tables_and_maps(brain, folder, tmp_path, code):
    tifffile.imwrite(
        tmp_path / "image.tif", brainglobe_space.map_stack_to("asr", code, brain.image)
    )
    result = run(folder, tmp_path / "image.tif", tmp_path / "out", code)
    counts = table(result)["count"]
    assert counts["CTX", "left"] == pytest.approx((brain.regions == IDS["CTXa"]).sum(), rel=0.15)
    assert counts["CTX", "right"] <= 2
    load = nib.as_closest_canonical(nib.load(result.out / "load.nii.gz")).get_fdata()
    left, right = np.array_split(load, 2)
    assert left.sum() > 2 * right.sum()


def test_region_totals_add_up_to_the_object_table(whole):
    objects, regions = whole.objects(), whole.regions()
    roots = regions[regions["parent_id"].isna() & (regions["hemisphere"] == "both")]
    assert roots["count"].sum() == len(objects)
    assert roots["object_volume_mm3"].sum() == pytest.approx(objects["volume_um3"].sum() / 1e9)


def test_the_registration_folder_carries_objects_as_the_table_does(whole, tmp_path):
    plaquemap.transform(whole.out / "registration", whole.out / "objects.csv", tmp_path / "to.csv")
    moved = pd.read_csv(tmp_path / "to.csv")[["z_um", "y_um", "x_um"]].to_numpy()
    assert moved == pytest.approx(whole.objects().filter(like="atlas_").to_numpy(), abs=0.1)


def test_a_hemisphere_that_was_not_imaged_is_empty_and_not_zero(brain, folder, whole, tmp_path):
    half = brain.image.copy()
    half[..., : half.shape[2] // 2] = np.random.default_rng(0).normal(100, 5, half.shape[:2])[
        ..., None
    ]
    tifffile.imwrite(tmp_path / "half.tif", half)
    found = table(run(folder, tmp_path / "half.tif", tmp_path / "out", hemisphere="left"))
    assert found["coverage"]["CTX", "right"] == 0
    assert np.isnan(found["load_percent"]["CTX", "right"])
    expected = table(whole)["load_percent"]["CTX", "left"]
    assert found["load_percent"]["CTX", "both"] == pytest.approx(expected, rel=0.1)


def test_a_coarser_reference_channel_gives_the_same_regions(brain, folder, whole, tmp_path):
    plain = ndimage.median_filter(brain.image[1::3, 1::3, 1::3], 3)
    tifffile.imwrite(tmp_path / "reference.tif", plain)
    settings = {"reference": tmp_path / "reference.tif", "reference_voxel_size": (12, 12, 12)}
    found = table(run(folder, folder / "asr.tif", tmp_path / "out", **settings))
    for region in ("CTX", "TH", "CB"):
        expected = table(whole)["region_volume_mm3"][region, "both"]
        assert found["region_volume_mm3"][region, "both"] == pytest.approx(expected, rel=0.1)


def test_a_wrong_orientation_gives_a_picture_and_no_table(folder, whole, tmp_path):
    out = shutil.copytree(whole.out, tmp_path / "out")
    before = written_at(out)
    with pytest.raises(RegistrationError, match="orientation"):
        run(folder, folder / "asr.tif", out, "psl")
    assert (out / "registration/overlay.png").exists()
    assert not [*out.glob("*.csv"), *out.glob("*.json"), *out.glob("*.nii.gz")]
    run(folder, folder / "asr.tif", out)
    assert (out / "regions.csv").read_bytes() == (whole.out / "regions.csv").read_bytes()
    assert not {"labels", "image.ome.zarr"} & rewritten(out, before)


def test_other_regions_or_no_atlas_redo_only_the_tables(folder, whole, tmp_path):
    out = shutil.copytree(whole.out, tmp_path / "out")
    before = written_at(out)
    assert "TH" not in set(
        run(folder, folder / "asr.tif", out, exclude_regions=["TH"]).regions()["acronym"]
    )
    assert not {"labels", "image.ome.zarr", "registration"} & rewritten(out, before)
    plaquemap.run(folder / "asr.tif", out, voxel_size=(4, 4, 4))
    assert not [*out.glob("regions.csv"), *out.glob("*.nii.gz"), *out.glob("registration/*")]


def test_a_real_brain_runs_against_the_allen_atlas_and_agrees_with_brainreg(data, tmp_path):
    files = ("template_200.nii.gz", "annotation_100.nii.gz", "structure_tree.csv")
    plaquemap.import_atlas(
        *(data / "atlas_allen_mouse" / name for name in files), tmp_path / "allen"
    )
    result = plaquemap.run(
        data / "mouse_brain_stp/brain.tif",
        tmp_path / "out",
        voxel_size=STP_VOXEL_UM,
        orientation=STP_ORIENTATION,
        atlas=tmp_path / "allen",
    )
    expected = brainreg_volumes(data, load_atlas(str(tmp_path / "allen")))
    found = table(result).xs("both", level="hemisphere")["region_volume_mm3"][expected.index]
    assert list(found) == pytest.approx(list(expected), rel=0.1)
    assert "too coarse" in result.summary()
