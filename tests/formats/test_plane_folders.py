"""A folder of planes is read in order, or what is wrong with it is named."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box
from plaquemap.formats.images import open_image
from plaquemap.formats.images.plane_names import order_planes

FOLDER = Path("planes")
patterns = st.sampled_from(
    ["{}.tif", "z{:04d}.TIF", "M12_488nm_{}_ch0.tiff", "10-57-26_C00_xyz-Table Z{:04d}.ome.tif"]
)
numberings = st.builds(
    lambda first, count, step: range(first, first + count * step, step),
    st.integers(0, 1200),
    st.integers(6, 40),
    st.sampled_from([1, 2, 20]),
)


@given(patterns, numberings, st.randoms())
def test_planes_go_by_number_and_other_files_are_ignored(pattern, numbers, random):
    planes = [pattern.format(number) for number in numbers]
    listing = [*planes, f"._{planes[0]}", ".DS_Store", "Thumbs.db", "metadata.txt"]
    random.shuffle(listing)
    assert order_planes(FOLDER, listing) == planes


@given(patterns, numberings, st.data())
def test_a_missing_plane_is_named(pattern, numbers, draw):
    lost = draw.draw(st.sampled_from(numbers[1:-1]))
    with pytest.raises(InputError, match=rf"lacks planes: {lost} \(after"):
        order_planes(FOLDER, [pattern.format(number) for number in numbers if number != lost])


@pytest.mark.parametrize(
    "planes",
    [
        ["0.tif", "18.tif", "37.tif", "55.tif", "74.tif"],
        ["z7.5.tif", "z10.tif", "z12.5.tif"],
        ["i9_z300.tif", "i10_z295.tif", "i11_z290.tif"],
    ],
)
def test_planes_may_be_named_by_depth(planes):
    assert order_planes(FOLDER, sorted(planes)) == planes


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["p_03.tif"], "duplicate planes: p_03.tif and p_3.tif"),
        (["p_3.tiff"], "duplicate planes: p_3.tif and p_3.tiff"),
        (["p_3 (1).tif"], r"not named like p_0.tif: p_3 \(1\).tif"),
        (["MAX_p.tif"], "MAX_p.tif"),
        (["p_999999999.tif"], "lacks planes: 6 to 999999998"),
        (["p_3.5.tif"], "steps of 1, but not at p_3.5.tif"),
    ],
)
def test_a_file_that_does_not_belong_is_named(extra, message):
    with pytest.raises(InputError, match=message):
        order_planes(FOLDER, [f"p_{z}.tif" for z in range(6)] + extra)


@pytest.mark.parametrize("pattern", ["c{c}_z{z}.tif", "z{z}_c{c}.tif", "n{n}_c{c}.tif"])
def test_channels_in_one_folder_are_not_read_as_planes(pattern):
    names = [pattern.format(c=c, z=z, n=4 * c + z) for c in range(2) for z in range(4)]
    with pytest.raises(InputError, match="each channel in its own folder"):
        order_planes(FOLDER, names)


@pytest.mark.parametrize(("names", "message"), [([], "no TIFF"), (["stack.tif"], "only stack.tif")])
def test_a_folder_without_planes_is_refused(names, message):
    with pytest.raises(InputError, match=message):
        order_planes(FOLDER, names)


def test_the_folder_above_the_images_is_told_what_to_give(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "sections.csv").touch()
    with pytest.raises(InputError, match=r"Give the table .*sections.csv\), or .*/images\)"):
        open_image(tmp_path)


@pytest.fixture
def folder(tmp_path):
    for z in range(5):
        tifffile.imwrite(tmp_path / f"{z}.tif", np.full((8, 9), z, np.uint16))
    return tmp_path


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (np.zeros((8, 10), np.uint16), r"3.tif is 8 × 10 uint16, but .* 0.tif is 8 × 9 uint16"),
        (np.zeros((8, 9), np.uint8), r"3.tif is 8 × 9 uint8, but"),
        (np.zeros((8, 9, 3), np.uint16), r"3.tif is 8 × 9 uint16 in 3 colours"),
        (np.zeros((2, 8, 9), np.uint16), r"3.tif is not a single plane"),
    ],
)
def test_a_plane_unlike_the_first_is_named_both_up_front_and_when_read(folder, odd, message):
    tifffile.imwrite(folder / "3.tif", odd)
    source = open_image(folder)
    with pytest.raises(InputError, match=message):
        source.verify()
    with pytest.raises(InputError, match=message):
        source.read(Box.of(source.shape))


@pytest.mark.parametrize("options", [{}, {"imagej": True, "truncate": True}, {"ome": True}])
def test_a_folder_of_stacks_is_not_read_as_their_first_planes(tmp_path, options):
    for name in "1.tif", "2.tif":
        stack = np.zeros((6, 8, 9), np.uint16)
        tifffile.imwrite(tmp_path / name, stack, metadata={"axes": "ZYX"}, **options)
    with pytest.raises(InputError, match="not a single plane"):
        open_image(tmp_path)


def test_only_the_first_plane_and_those_asked_for_are_opened(folder):
    for z in 1, 2, 4:
        (folder / f"{z}.tif").write_bytes(b"")
    assert (open_image(folder).read(Box((3, 0, 0), (4, 8, 9))) == 3).all()
