"""Geometry is never guessed: it comes from a file only where the file really states it."""

import json

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr

from plaquemap.core.geometry import Box, Grid, Volume
from plaquemap.core.orientation import ALL_ORIENTATIONS, reorient
from plaquemap.formats.images import open_image
from plaquemap.formats.nifti_writer import write_nifti

VOXELS = np.zeros((5, 6, 7), np.uint16)


def imagej(resolution, **stated):
    return {"imagej": True, "resolution": resolution, "metadata": {"axes": "ZYX", **stated}}


def by_imagej(lines):
    """With the bytes that ImageJ itself writes, which tifffile would escape."""
    description = b"ImageJ=1.54f\nimages=5\nslices=5\n" + lines
    return {"description": description, "resolution": (0.5, 0.25), "metadata": None}


def ome(sizes, unit=None):
    stated = {f"PhysicalSize{axis}": n for axis, n in zip("ZYX", sizes, strict=True) if n}
    stated |= {f"{key}Unit": unit for key in stated if unit}
    return {"ome": True, "metadata": {"axes": "ZYX", **stated}}


@pytest.mark.parametrize(
    ("options", "voxel_um"),
    [
        ({}, None),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({"resolution": (5000, 5000), "resolutionunit": "centimeter"}, None),
        (imagej((72, 72), unit="inch", spacing=1), None),
        (imagej((72 / 2.54, 72 / 2.54), unit="cm", spacing=0.1), None),
        (imagej((1, 1), unit="pixel", spacing=1), None),
        (imagej((1, 1), spacing=1), None),
        (imagej((0.5, 0.5), unit="um"), None),
        (imagej((0.5, 0.25), unit="micron", spacing=5), (5, 4, 2)),
        (imagej((0.5, 0.25), unit=r"\u00B5m", spacing=5), (5, 4, 2)),
        (imagej((500, 250), unit="mm", spacing=0.005), (5, 4, 2)),
        (imagej((0.5, 0.25), unit="um", zunit="nm", spacing=5000), (5, 4, 2)),
        (imagej((0.5, 0.25), unit="µm", spacing=5), (5, 4, 2)),
        (imagej((0.5, 250), unit="um", yunit="mm", spacing=5), (5, 4, 2)),
        (imagej((0.5, 0.25), unit="um", spacing=-5), None),
        (by_imagej(b"unit=\\u00B5m\nspacing=5.0\n"), (5, 4, 2)),
        (by_imagej(b"unit=\xb5m\nspacing=5.0\n"), (5, 4, 2)),
        (by_imagej(b"unit=micron\nzunit=mm\nspacing=5.0E-3\n"), (5, 4, 2)),
        (by_imagej(b"unit=micron\nspacing=NaN\n"), None),
        (ome((1, 1, 1)), None),
        (ome((None, 2, 2), "µm"), None),
        (ome((5, 4, 2), "pixel"), None),
        (ome((1, 352.7778, 352.7778), "µm"), None),
        (ome((1, 1, 1), "µm"), (1, 1, 1)),
        (ome((5, 4, 2)), (5, 4, 2)),
        (ome((5000, 4000, 2000), "nm"), (5, 4, 2)),
    ],
)
def test_voxel_size_of_a_tiff(tmp_path, options, voxel_um):
    tifffile.imwrite(tmp_path / "b.tif", VOXELS, **options)
    source = open_image(tmp_path / "b.tif")
    assert (source.voxel_um, source.orientation) == (voxel_um, None)


@pytest.mark.parametrize(
    ("unit", "scale", "overall", "voxel_um"),
    [
        (None, [1, 1, 1], [1, 1, 1], None),
        (None, [5, 4, 2], [1, 1, 1], None),
        ("micrometer", [5, 4, 2], [1, 1, 1], (5, 4, 2)),
        ("millimeter", [0.005, 0.004, 0.002], [1, 1, 1], (5, 4, 2)),
        ("micrometer", [1, 2, 2], [5, 2, 1], (5, 4, 2)),
        ("micrometer", None, None, None),
    ],
)
def test_voxel_size_of_an_ome_zarr(tmp_path, unit, scale, overall, voxel_um):
    def scaled(by):
        return {"coordinateTransformations": [{"type": "scale", "scale": by}]} if by else {}

    zarr.create_array(tmp_path / "0", data=VOXELS, zarr_format=2)
    axes = [{"name": name, "type": "space", "unit": unit} for name in "zyx"]
    multiscale = {"axes": axes, "datasets": [{"path": "0", **scaled(scale)}], **scaled(overall)}
    (tmp_path / ".zattrs").write_text(json.dumps({"multiscales": [multiscale]}))
    assert open_image(tmp_path).voxel_um == voxel_um


@pytest.mark.parametrize(
    ("sizes", "unit", "code", "expected"),
    [
        ((1, 1, 1), "unknown", 2, (None, None)),
        ((1, 1, 1), "mm", 0, (None, None)),
        ((5, 4, 2), "unknown", 0, (None, None)),
        ((5, 4, 2), "unknown", 2, (None, "lpi")),
        ((5, 4, 2), "micron", 0, ((5, 4, 2), None)),
        ((-0.15, 0.04, 0.002), "mm", 1, ((150, 40, 2), "rpi")),
    ],
)
def test_geometry_of_a_nifti(tmp_path, sizes, unit, code, expected):
    image = nib.Nifti1Image(VOXELS, None)
    image.set_qform(np.diag([*sizes, 1]), code)
    image.set_sform(np.diag([*sizes, 1]), code)
    image.header.set_xyzt_units(unit)
    nib.save(image, tmp_path / "b.nii")
    source = open_image(tmp_path / "b.nii")
    assert (source.voxel_um, source.orientation) == expected


def test_the_geometry_that_itk_writes_by_default_is_no_statement(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), tmp_path / "b.nii")
    source = open_image(tmp_path / "b.nii")
    assert (source.voxel_um, source.orientation) == (None, None)


def test_a_nifti_that_contradicts_itself_on_left_and_right_states_no_orientation(tmp_path):
    image = nib.Nifti1Image(VOXELS, np.diag([2, 2, 2, 1]))
    image.set_qform(np.diag([-2, 2, 2, 1]), 1, update_affine=False)
    nib.save(image, tmp_path / "b.nii")
    assert open_image(tmp_path / "b.nii").orientation is None


@pytest.mark.parametrize("code", ALL_ORIENTATIONS)
def test_left_stays_left_through_nifti(tmp_path, code):
    brain = VOXELS.copy()
    brain[0, 0, -1] = 1  # In asr: front, top, left.
    stored = reorient(brain, "asr", code)
    write_nifti(tmp_path / "b.nii", Volume(stored, Grid(stored.shape, (5, 4, 2)), code))
    source = open_image(tmp_path / "b.nii")
    assert (source.voxel_um, source.orientation) == ((5, 4, 2), code)
    assert np.array_equal(reorient(source.read(Box.of(source.shape)), code, "asr"), brain)
    assert nib.as_closest_canonical(nib.load(source.path)).get_fdata()[0, -1, -1] == 1
