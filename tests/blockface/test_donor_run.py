from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage

import plaquemap
from benchmarks.blockface import burden_r, dice_by_stage
from plaquemap.core.geometry import Grid
from plaquemap.core.scan import Scan
from plaquemap.measurement.pet import compare_with_pet, weighted_r
from plaquemap.registration.blockface.outlines import clicked_palette, find_brain, guess_palette
from plaquemap.registration.blockface.sections import fit_section
from plaquemap.registration.blockface.volume import register_block
from plaquemap.registration.slices import Picture
from plaquemap.segmentation.section_tissue import find_section


@pytest.fixture(scope="module")
def out(donor_sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("placed") / "out"
    plaquemap.run(donor_sample[0] / "sample.yaml", folder, workers=1)
    return folder


def test_the_planted_truth_comes_back_in_the_mri(out, donor_sample):
    """One test, since each worker of a parallel run would make `out` anew."""
    truth = donor_sample[1]
    assert nib.load(out / "load.nii.gz").affine == pytest.approx(truth.donor.affine_mm)
    assert burden_r(out, truth.donor, cube_mm=18) > 0.95  # The sections are 16 mm apart.
    dice = dice_by_stage(out)
    assert min(dice["slide to blockface"][0], dice["blockface to MRI"][0]) > 0.8
    sections = pd.read_csv(out / "sections.csv").dropna(subset="strain")
    assert len(sections) >= 8
    assert list(sections.mirrored) == [truth.mirrored[number] for number in sections.number]
    moves = pd.read_csv(out / "registration" / "photographs.csv")
    assert list(np.flatnonzero(moves.camera_moved)) == truth.moved_before

    pet = pd.read_csv(out / "pet_correlation.csv").set_index("by").r
    assert 0.6 < pet["voxel"] < truth.pet_r
    moved = nib.load(out / "pet.nii.gz").get_fdata()
    inside = (truth.donor.tissue > 0.5) & np.isfinite(moved)
    planted = ndimage.gaussian_filter(truth.donor.burden, 6 / 2.355 / 3)[inside]
    assert np.corrcoef(moved[inside], planted)[0, 1] == pytest.approx(truth.pet_r, abs=0.02)
    means = pd.read_csv(out / "pet_regions.csv").dropna()
    assert pet["region"] == pytest.approx(means.pet.corr(means.blurred_load_percent), abs=0.15)
    regions = pd.read_csv(out / "regions.csv").query("region_volume_mm3 > 0")
    for side, prefix in ("left", "ctx-lh"), ("right", "ctx-rh"):
        assert set(regions[regions.acronym.str.startswith(prefix)].hemisphere) == {side, "both"}
    assert "Correlation with PET" in (out / "report.html").read_text()


def picture(folder, name):
    return np.array(Image.open(folder / name))


def test_clicks_outline_the_same_brain_and_leave_out_the_ruler(donor_sample):
    rgb, empty = (picture(donor_sample[0], f"photographs/face_{n:03}.jpg") for n in (9, 0))
    guessed = find_brain(rgb, guess_palette([rgb]))
    inside = np.argwhere(guessed & np.roll(guessed, 3, 0) & np.roll(guessed, -3, 0))
    by_lightness = inside[rgb[tuple(inside.T)].sum(axis=1).argsort()]
    clicks = by_lightness[[len(inside) // 4, -len(inside) // 10]]
    palette = clicked_palette(rgb, clicks, np.array([[25, 25], [75, 3]]))
    clicked = find_brain(rgb, palette)
    assert (clicked & guessed).sum() / (clicked | guessed).sum() > 0.9
    assert not clicked[130:].any()
    assert not find_brain(empty, palette).any()


def test_a_section_is_not_placed_by_a_photograph_from_elsewhere(donor_sample):
    rgb = picture(donor_sample[0], "slides/slide_012.png")
    face = picture(donor_sample[0], "photographs/face_024.jpg")
    section = Picture(rgb, find_section(rgb, 394), (394, 394))
    photograph = Picture(face.mean(axis=2), find_brain(face, guess_palette([face])), (840, 840))
    assert "does not match" in fit_section(section, photograph, None, None)[1]["problem"]


def test_lost_sections_do_not_lower_the_blurred_load():
    grid, coverage = Grid((30, 30, 30), (1000, 1000, 1000)), np.ones((30, 30, 30))
    coverage[14:16] = 0
    both = compare_with_pet(coverage, 0.1 * coverage, coverage, np.ones(grid.shape), grid, 4)
    assert both.histology[8:22, 8:22, 8:22] == pytest.approx(0.1, rel=1e-4)
    assert not both.weight[14:16].any()


def test_a_weight_counts_as_so_many_copies():
    first, second = np.random.default_rng(0).normal(size=(2, 20))
    copies = np.arange(20) % 4
    expected = np.corrcoef(np.repeat(first, copies), np.repeat(second, copies))[0, 1]
    assert weighted_r(first, second, copies) == pytest.approx(expected)
    assert np.isnan(weighted_r(np.zeros(20), second, copies))


def test_a_block_with_left_and_right_exchanged_is_refused(donor_sample):
    donor = donor_sample[1].donor
    brain = Scan(donor.t1, donor.affine_mm).volume
    flipped = replace(brain, data=brain.data[::-1])
    fit = register_block(flipped, flipped.data > 0.2, brain, brain.data > 0.2, same_brain=True)
    assert "--orientation rpi" in fit.problem
