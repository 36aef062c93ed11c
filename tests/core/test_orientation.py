import brainglobe_space
import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.orientation import (
    ALL_ORIENTATIONS,
    from_nifti_codes,
    is_mirrored,
    mirrored,
    parse_orientation,
    reorient,
    reorient_volume,
)
from plaquemap.formats.nifti_writer import write_nifti

ARRAY = np.arange(60, dtype=np.uint32).reshape(3, 4, 5) + 2**24 + 1
GRID = Grid((3, 4, 5), (50.0, 20.0, 10.0), (7.0, -3.0, 1.0))
codes = st.sampled_from(ALL_ORIENTATIONS)


def test_every_pair_of_orientations_agrees_with_brainglobe():
    assert len(set(ALL_ORIENTATIONS)) == 48
    for source in ALL_ORIENTATIONS:
        for target in ALL_ORIENTATIONS:
            expected = brainglobe_space.map_stack_to(source, target, ARRAY)
            assert np.array_equal(reorient(ARRAY, source, target), expected)


@given(codes, codes)
def test_points_move_with_their_voxels(source, target):
    turned, matrix = reorient_volume(Volume(ARRAY, GRID, source), target)
    points = GRID.to_um(np.argwhere(ARRAY))
    indices = turned.grid.to_index(points @ matrix[:3, :3].T + matrix[:3, 3])
    assert np.allclose(indices, indices.round())
    assert np.array_equal(turned.data[tuple(indices.round().astype(int).T)], ARRAY.ravel())


@given(codes)
def test_exchanging_left_and_right_is_a_reflection(code):
    assert not is_mirrored("asr")
    assert is_mirrored(code) != is_mirrored(mirrored(code))


@pytest.mark.parametrize("code", ["", "as", "asrl", "apr", "xyz", "aar"])
def test_a_bad_code_is_explained(code):
    with pytest.raises(InputError, match="three letters"):
        parse_orientation(code)


def test_case_and_spaces_do_not_matter():
    assert parse_orientation(" PSL ") == "psl"


@pytest.mark.parametrize("code", ALL_ORIENTATIONS)
def test_nifti_keeps_sides_sizes_and_ids(tmp_path, code):
    write_nifti(tmp_path / "a.nii.gz", Volume(ARRAY, GRID, code))
    image = nib.load(tmp_path / "a.nii.gz")
    assert from_nifti_codes(nib.aff2axcodes(image.affine)) == code
    assert np.allclose(image.header.get_zooms(), (0.05, 0.02, 0.01))
    assert np.array_equal(nib.as_closest_canonical(image).dataobj, reorient(ARRAY, code, "lpi"))


def test_nifti_does_not_invent_an_orientation(tmp_path):
    write_nifti(tmp_path / "a.nii", Volume(ARRAY, GRID))
    header = nib.load(tmp_path / "a.nii").header
    assert header["sform_code"] == header["qform_code"] == 0
    assert np.allclose(header.get_zooms(), (0.05, 0.02, 0.01))
