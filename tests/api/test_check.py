"""`check` says what was understood, draws it, and touches nothing else."""

import io
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

import plaquemap
from plaquemap.cli.main import main
from plaquemap.core.orientation import reorient
from plaquemap.formats.atlases import write_atlas
from plaquemap.report.preview import draw_preview
from plaquemap.simulate.atlas import simulate_atlas

VOXEL = {"voxel_size": (5, 2, 2)}


@pytest.fixture
def planes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "planes").mkdir()
    for z, plane in enumerate(np.random.default_rng(0).integers(0, 999, (12, 30, 40), np.uint16)):
        tifffile.imwrite(tmp_path / "planes" / f"z{z}.tif", plane)
    return tmp_path / "planes"


def test_it_says_what_was_understood_and_what_it_cannot_know(planes, capsys):
    assert main(["check", "planes", "--voxel-size", "5", "2", "2", "--orientation", "psl"]) == 0
    printed = capsys.readouterr().out
    for expected in (
        "folder of TIFF planes, uint16",
        "12 × 30 × 40 voxels, 0.06 × 0.06 × 0.08 mm",
        "5 × 2 × 2 µm, as you gave it",
        "columns run left to right",
        "mirrored orientation cannot be seen in the image: psl and psr",
        "4 × 4 × 4 µm, 15 × 15 × 20 voxels",
        "\nTime",
        "\nDisk",
    ):
        assert expected in printed
    assert Image.open(planes.parent / "plaquemap-preview.png").format == "PNG"


def test_an_overruled_file_and_a_blank_image_are_pointed_out(planes):
    stated = {"axes": "ZYX", "unit": "um", "spacing": 3}
    tifffile.imwrite("a.tif", np.zeros((6, 8, 8), np.uint8), imagej=True, metadata=stated)
    assert "3 × 1 × 1 µm, from the file" in plaquemap.check("a.tif").summary()
    summary = plaquemap.check("a.tif", **VOXEL).summary()
    assert "The file states 3 × 1 × 1 µm" in summary
    assert "one value everywhere" in summary
    assert "mirrored orientation cannot be seen" in summary


def test_a_voxel_size_in_nanometres_is_questioned(planes):
    assert "larger than any brain" in plaquemap.check(planes, voxel_size=(9000,) * 3).summary()
    assert "larger than any brain" not in plaquemap.check(planes, **VOXEL).summary()


def test_a_damaged_plane_is_found(planes):
    (planes / "z7.tif").write_bytes((planes / "z7.tif").read_bytes()[:-1])
    with pytest.raises(plaquemap.InputError, match=r"z7\.tif is truncated"):
        plaquemap.check(planes, **VOXEL)


def test_the_preview_never_goes_into_the_input_or_over_another_file(planes, monkeypatch):
    before = set(planes.iterdir())
    Image.new("L", (4, 4)).save("figure.png")
    for path, message in ("planes/p.png", "inside the input"), ("figure.png", "not a preview"):
        with pytest.raises(plaquemap.InputError, match=message):
            plaquemap.check(planes, preview=path, **VOXEL)
    monkeypatch.chdir(planes)
    elsewhere = plaquemap.check(".", **VOXEL).preview
    assert elsewhere.is_file()
    assert set(planes.iterdir()) == before
    shutil.rmtree(elsewhere.parent)


def test_the_atlas_and_the_excluded_regions_are_checked(planes):
    atlas = simulate_atlas((2500, 1500, 2000), 100, seed=0)
    write_atlas(atlas, planes.parent / "atlas")
    settings = {"atlas": planes.parent / "atlas", "orientation": "asr", **VOXEL}
    leaf = atlas.structures[-1].acronym
    facts = plaquemap.check(planes, exclude_regions=[leaf], **settings).facts
    assert f"{len(atlas.structures)} regions" in facts["Atlas"]
    assert leaf in facts["Left out"]
    with pytest.raises(plaquemap.InputError, match="no such place"):
        plaquemap.check(planes, exclude_regions=["no such place"], **settings)


@pytest.mark.parametrize(("code", "l_is_on_the_left"), [("asr", False), ("asl", True)])
def test_the_letter_l_stands_beside_the_left_hemisphere(code, l_is_on_the_left):
    brain = np.zeros((8, 8, 8))
    brain[:, :, 4:] = 1  # In asr, the left half.
    png = draw_preview({"": reorient(brain, "asr", code)}, (8, 8, 8), code)
    picture = np.asarray(Image.open(io.BytesIO(png)))
    first_panel = picture[100:420, : picture.shape[1] // 3].astype(int)
    bright = (first_panel == 255).all(axis=2).sum(axis=0)
    ink = (first_panel[..., 0] - first_panel[..., 2] > 60).sum(axis=0)
    (bright_left, bright_right), (ink_left, ink_right) = (
        [half.sum() for half in np.split(columns, 2)] for columns in (bright, ink)
    )
    # An L takes less ink than an R.
    assert (bright_left > bright_right) == (ink_left < ink_right) == l_is_on_the_left
