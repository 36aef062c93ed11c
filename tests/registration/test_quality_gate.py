import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from plaquemap import RegistrationError
from plaquemap.core.atlas import RIGHT
from plaquemap.core.geometry import Grid, Volume
from plaquemap.formats.registration_folder import REGISTRATION_FILES, read_carried_atlas
from plaquemap.registration.atlas import register_to_atlas
from plaquemap.segmentation.tissue import find_tissue
from plaquemap.stages.register import align_with_atlas
from plaquemap.store.folder import FolderStore
from tests.registration.phantoms import make_phantom, small_atlas, small_fit, small_phantom

ATLAS, PHANTOM = small_atlas(), small_phantom()


@pytest.mark.parametrize(("true", "given"), [("asr", "psl"), ("asr", "air"), ("sal", "lsp")])
def test_a_wrong_orientation_fails_and_the_right_one_is_named(true, given):
    image, tissue = PHANTOM.stored_as(true)
    problem = register_to_atlas(replace(image, orientation=given), tissue, ATLAS).problem
    assert f"orientation {given} is probably wrong" in problem
    assert f" {true}" in problem


@pytest.mark.parametrize("factors", [(2, 1, 1), (1, 0.5, 0.5), (2.5,) * 3, (0.001,) * 3])
def test_a_wrong_voxel_size_fails_and_the_scale_points_at_it(factors):
    image, tissue = PHANTOM.stored_as("sra")
    grid = Grid(image.grid.shape, tuple(np.multiply(image.grid.voxel_um, factors)))
    fit = register_to_atlas(replace(image, grid=grid), tissue, ATLAS)
    assert "--voxel-size" in fit.problem
    assert fit.quality.scale == pytest.approx(0.85 * np.array(factors), rel=0.08)


@pytest.mark.parametrize(
    ("whole", "given", "cure"),
    [
        (False, "both", "Give --hemisphere left"),
        (False, "right", "Exchange l and r"),
        (True, "left", "Give --hemisphere both"),
    ],
)
def test_a_hemisphere_that_the_sample_contradicts_fails(whole, given, cure):
    sample = PHANTOM if whole else PHANTOM.without(PHANTOM.sees(ATLAS.hemispheres) == RIGHT)
    assert cure in sample.fit(ATLAS, hemisphere=given).problem


def test_the_right_outline_around_the_wrong_anatomy_fails():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=PHANTOM.image.shape), 1)
    image = PHANTOM.tissue * (1000 + 100 * noise / noise.std())
    assert "anatomy inside" in replace(PHANTOM, image=image).fit(ATLAS).problem


def test_a_block_from_inside_the_brain_fails():
    block = PHANTOM.image[20:42, 14:32, 18:40]
    volume = Volume(block, Grid(block.shape, PHANTOM.voxel_um), "asr")
    assert register_to_atlas(volume, np.ones(block.shape, bool), ATLAS).problem


@pytest.mark.parametrize("tissue", [False, True])
def test_a_blank_image_is_refused(tissue):
    volume = Volume(np.full((30, 30, 30), 100.0), Grid((30, 30, 30), (50.0,) * 3), "asr")
    with pytest.raises(RegistrationError, match="No brain was found"):
        register_to_atlas(volume, np.full((30, 30, 30), tissue), ATLAS)


def test_a_failed_fit_leaves_its_picture_and_nothing_to_measure_with(tmp_path):
    store, (image, tissue) = FolderStore(tmp_path), PHANTOM.stored_as("asr")
    align_with_atlas(store, "fit", image, tissue, ATLAS, None, 1)
    assert store.names("fit") == sorted(REGISTRATION_FILES)
    stored, fitted = read_carried_atlas(store, "fit"), small_fit().carried
    assert np.array_equal(stored.annotation.data, fitted.annotation.data)
    assert np.array_equal(stored.hemispheres, fitted.hemispheres)
    assert stored.alignment.to_sample.grid == fitted.alignment.to_sample.grid

    with pytest.raises(RegistrationError, match=r"probably wrong.*overlay\.png"):
        align_with_atlas(store, "fit", replace(image, orientation="ail"), tissue, ATLAS, None, 1)
    assert store.names("fit") == ["overlay.png", "quality.json"]
    assert json.loads(store.read("fit/quality.json"))["passed"] is False
    assert np.asarray(Image.open(tmp_path / "fit" / "overlay.png")).std() > 20


@pytest.mark.parametrize(
    ("file", "true", "wrong"),
    [
        ("atlas_allen_mouse/princeton_template_200.nii.gz", "asr", "pir"),
        ("mouse_mri/mouse2_t2.nii.gz", "lpi", "rai"),
    ],
    ids=["light-sheet", "MRI"],
)
def test_other_modalities_pass_unless_they_are_turned(data, mouse, file, true, wrong):
    stored = nib.load(data / file)
    image = stored.get_fdata(dtype=np.float32)
    grid = Grid(image.shape, tuple(1000.0 * float(size) for size in stored.header.get_zooms()))
    tissue = find_tissue(image, grid.voxel_um)
    assert register_to_atlas(Volume(image, grid, true), tissue, mouse).problem is None
    assert f"as {true}" in register_to_atlas(Volume(image, grid, wrong), tissue, mouse).problem


def test_a_contrast_with_little_in_common_passes_when_the_whole_outline_fits(mouse):
    ids, index = np.unique(mouse.annotation, return_inverse=True)
    brightness = np.random.default_rng(5).uniform(500, 1500, len(ids)) * (ids > 0)
    phantom = make_phantom(replace(mouse, template=brightness[index].reshape(mouse.grid.shape)))
    fit = phantom.fit(mouse)
    assert fit.problem is None
    assert phantom.error_um(fit, mouse) < mouse.grid.voxel_um[0]


@pytest.mark.parametrize("side", ["left", "right"])
def test_half_of_a_real_light_sheet_brain_passes_at_its_true_size(data, mouse, side):
    stored = nib.load(data / "atlas_allen_mouse" / "princeton_template_200.nii.gz")
    image = stored.get_fdata(dtype=np.float32)
    tissue = find_tissue(image, (200.0,) * 3)
    lost = np.s_[..., :27] if side == "left" else np.s_[..., 27:]
    image[lost], tissue[lost] = 0, False
    volume = Volume(image, Grid(image.shape, (200.0,) * 3), "asr")
    fit = register_to_atlas(volume, tissue, mouse, side)
    assert fit.problem is None
    assert fit.quality.target_covered == pytest.approx(0.5, abs=0.07)
