import csv
import shutil

import nibabel as nib
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from plaquemap import InputError, register, transform
from plaquemap.core.geometry import Grid, Volume
from plaquemap.formats.atlases import write_atlas
from plaquemap.formats.images import open_image
from plaquemap.formats.nifti_writer import write_nifti
from tests.registration.phantoms import small_atlas, small_phantom, turned

ATLAS, PHANTOM, CODE = small_atlas(), small_phantom(), "ila"
IMAGE, TISSUE = PHANTOM.stored_as(CODE)
TRUE_LABELS = turned(PHANTOM.sees(ATLAS.annotation), CODE)
GEOMETRY = {"voxel_size": IMAGE.grid.voxel_um, "orientation": CODE}


def load(path):
    return np.asarray(nib.load(path).dataobj)


def save_tiff(path, array):
    tifffile.imwrite(path, array, photometric="minisblack")
    return path


def same_in_brain(found, truth):
    return np.mean(found[truth > 0] == truth[truth > 0])


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Holds `brain.tif`, `atlas` and their registration, `fit`."""
    folder = tmp_path_factory.mktemp("work")
    write_atlas(ATLAS, folder / "atlas")
    save_tiff(folder / "brain.tif", IMAGE.data.astype(np.uint16))
    register(folder / "brain.tif", folder / "fit", atlas=folder / "atlas", **GEOMETRY)
    return folder


def test_the_annotation_lies_on_the_image_in_its_own_axis_order(work):
    stored = nib.load(work / "fit" / "annotation.nii.gz")
    assert nib.aff2axcodes(stored.affine) == ("S", "R", "P")
    assert same_in_brain(np.asarray(stored.dataobj), TRUE_LABELS) > 0.88


def test_an_image_is_carried_to_the_atlas(work, tmp_path):
    transform(work / "fit", work / "brain.tif", tmp_path / "moved.tif")
    assert open_image(tmp_path / "moved.tif").voxel_um == ATLAS.grid.voxel_um
    moved = tifffile.imread(tmp_path / "moved.tif")
    assert np.corrcoef(moved.ravel(), ATLAS.template.ravel())[0, 1] > 0.93


def test_labels_keep_their_ids_in_both_directions(work, tmp_path):
    labels = save_tiff(tmp_path / "labels.tif", TRUE_LABELS)
    transform(work / "fit", labels, tmp_path / "there.nii.gz", labels=True)
    assert set(np.unique(load(tmp_path / "there.nii.gz"))) == set(np.unique(ATLAS.annotation))
    assert same_in_brain(load(tmp_path / "there.nii.gz"), ATLAS.annotation) > 0.88
    atlas_labels = work / "atlas" / "annotation.tiff"
    transform(work / "fit", atlas_labels, tmp_path / "back.nii", labels=True, inverse=True)
    back = load(tmp_path / "back.nii")
    assert np.array_equal(back > 0, load(work / "fit" / "annotation.nii.gz") > 0)
    assert same_in_brain(back, TRUE_LABELS) > 0.88


@pytest.mark.parametrize("labels", [False, True])
def test_a_finer_copy_lands_where_the_original_does(work, tmp_path, labels):
    coarse = (TRUE_LABELS % 251).astype(np.uint8)
    fine = coarse.repeat(5, axis=1).repeat(4, axis=2)
    voxel_um = tuple(np.divide(IMAGE.grid.voxel_um, (1, 5, 4)))
    for name, array, size in ("coarse", coarse, None), ("fine", fine, voxel_um):
        source = save_tiff(tmp_path / f"{name}.tif", array)
        transform(work / "fit", source, tmp_path / f"{name}.nii", labels=labels, voxel_size=size)
    first, second = load(tmp_path / "coarse.nii"), load(tmp_path / "fine.nii")
    assert second.sum(dtype=float) == pytest.approx(first.sum(dtype=float), rel=0.01)
    assert ndimage.center_of_mass(second) == pytest.approx(ndimage.center_of_mass(first), abs=0.05)


def test_a_map_in_another_orientation_keeps_its_sides(work, tmp_path):
    sides = turned(ATLAS.hemispheres * (ATLAS.annotation > 0), "lpi")
    write_nifti(tmp_path / "sides.nii", Volume(sides, Grid(sides.shape, (40.0,) * 3), "lpi"))
    transform(work / "fit", tmp_path / "sides.nii", tmp_path / "b.nii", labels=True, inverse=True)
    assert np.mean(load(tmp_path / "b.nii") == load(work / "fit" / "hemispheres.nii.gz")) > 0.9999


def test_points_go_to_their_true_place_and_back_with_their_other_columns(work, tmp_path):
    voxels = np.argwhere(TISSUE)[::500]
    truth = np.stack([turned(axis, CODE)[tuple(voxels.T)] for axis in PHANTOM.origins], axis=1)
    points = IMAGE.grid.to_um(voxels)
    rows = [f"{x};=A1;{y};{z};-3;007".replace(".", ",") for z, y, x in points.round(2)]
    text = "\n".join(["My cells", "X (µm);Note, short;Y (µm);Z (µm);shift;code", *rows])
    (tmp_path / "cells.csv").write_text(text, encoding="utf-8-sig")
    transform(work / "fit", tmp_path / "cells.csv", tmp_path / "there.csv")
    transform(work / "fit", tmp_path / "there.csv", tmp_path / "back.csv", inverse=True)

    def read(name):
        table = list(csv.DictReader((tmp_path / name).read_text("utf-8").splitlines()))
        assert [table[0][key] for key in ("Note, short", "shift", "code")] == ["'=A1", "-3", "007"]
        return np.array([[row[f"{axis}_um"] for axis in "zyx"] for row in table], float)

    assert np.linalg.norm(read("there.csv") - ATLAS.grid.to_um(truth), axis=1).mean() < 25
    assert np.abs(read("back.csv") - points).max() < 3


def test_registering_to_a_nifti_puts_results_in_that_files_world(work, tmp_path):
    target = turned(ATLAS.template, "lpi")
    affine = nib.affines.from_matvec(np.eye(3) * 0.04, (-1.5, 7, 2.25))
    stored = nib.Nifti1Image(target, affine)
    stored.header.set_xyzt_units("mm")
    nib.save(stored, tmp_path / "mri.nii")
    register(work / "brain.tif", tmp_path / "fit", to=tmp_path / "mri.nii", **GEOMETRY)
    labels = save_tiff(tmp_path / "labels.tif", TRUE_LABELS)
    transform(tmp_path / "fit", labels, tmp_path / "moved.nii", labels=True)
    assert np.allclose(nib.load(tmp_path / "moved.nii").affine, affine)
    assert same_in_brain(load(tmp_path / "moved.nii"), turned(ATLAS.annotation, "lpi")) > 0.85


def test_transform_replaces_no_file(work, tmp_path):
    transform(work / "fit", work / "brain.tif", tmp_path / "moved.nii.gz")
    transform(work / "fit", work / "brain.tif", tmp_path / "moved.nii.gz")
    (tmp_path / "mine.tif").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        transform(work / "fit", work / "brain.tif", tmp_path / "mine.tif")
    with pytest.raises(InputError, match="overlap"):
        transform(work / "fit", work / "brain.tif", work / "brain.tif")
    assert (tmp_path / "mine.tif").read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.tif", "moved.nii.gz"]


@pytest.mark.parametrize(
    ("source", "out", "options", "message"),
    [
        ("brain.tif", "a.png", {}, r"\.nii"),
        ("brain.tif", "a.nii", {"inverse": True}, "--inverse"),
        ("brain.tif", "a.nii", {"voxel_size": (10, 10, 10)}, "same field of view"),
        ("none.csv", "a.csv", {}, "Cannot read"),
    ],
)
def test_transform_explains_mistakes(work, tmp_path, source, out, options, message):
    with pytest.raises(InputError, match=message):
        transform(work / "fit", work / source, tmp_path / out, **options)


def test_a_damaged_or_unfinished_registration_is_not_used(work, tmp_path):
    fit = shutil.copytree(work / "fit", tmp_path / "fit")
    (fit / "transforms.npz").write_bytes((fit / "transforms.npz").read_bytes()[:1000])
    for message, remove in ("damaged", "spaces.json"), ("failed or was stopped", "quality.json"):
        with pytest.raises(InputError, match=message):
            transform(fit, work / "brain.tif", tmp_path / "a.nii")
        (fit / remove).unlink()
    with pytest.raises(InputError, match="holds no registration"):
        transform(fit, work / "brain.tif", tmp_path / "a.nii")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"voxel_size": None}, "--voxel-size"),
        ({"orientation": None}, "--orientation"),
        ({"atlas": None}, "either --atlas or --to"),
        ({"atlas": None, "to": "brain.tif"}, "--to-voxel-size"),
        ({"atlas": None, "to": "brain.tif", "to_voxel_size": (30, 30, 30)}, "--to-orientation"),
        ({"out": "atlas"}, "did not write"),
        ({"image": "fit/annotation.nii.gz", "out": "fit"}, "overlap"),
    ],
)
def test_register_guesses_no_geometry_and_spares_other_files(work, monkeypatch, changes, message):
    monkeypatch.chdir(work)
    with pytest.raises(InputError, match=message):
        register(**{"image": "brain.tif", "out": "new", "atlas": "atlas"} | GEOMETRY | changes)


def test_labels_too_large_to_hold_are_thinned_in_place(work, tmp_path):
    coarse = (TRUE_LABELS % 251).astype(np.uint8)
    fine = coarse.repeat(21, axis=1).repeat(23, axis=2)
    assert fine.size > 2**26
    voxel_um = tuple(np.divide(IMAGE.grid.voxel_um, (1, 21, 23)))
    for name, array, size in ("coarse", coarse, None), ("fine", fine, voxel_um):
        source = save_tiff(tmp_path / f"{name}.tif", array)
        transform(work / "fit", source, tmp_path / f"{name}.nii", labels=True, voxel_size=size)
    assert same_in_brain(load(tmp_path / "fine.nii"), load(tmp_path / "coarse.nii")) > 0.95
