import hashlib
import os
import struct

import h5py
import numpy as np
import pytest

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box
from plaquemap.formats.images import companions, open_image
from plaquemap.formats.sample import describe_channel
from tests.formats.vendor_files import CZI_FILES, VOXEL_UM, WRITERS, write_nd2

STACKS = np.random.default_rng(0).integers(0, 2**16, (3, 2, 6, 21, 30), np.uint16)
STARTS = [(0, 0, 0), (0, 1, 25), (0, 18, 2)]


def written(folder, suffix, tiles=1):
    WRITERS[suffix](folder / f"brain{suffix}", STACKS[:tiles], STARTS[:tiles])
    return folder / f"brain{suffix}"


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_stack_reads_back_with_its_voxel_size(tmp_path, suffix):
    source = open_image(written(tmp_path, suffix), 1)
    source.verify()
    assert (source.shape, source.voxel_um, source.channels) == ((6, 21, 30), VOXEL_UM, 2)
    box = Box((1, 3, 9), (6, 20, 30))
    np.testing.assert_array_equal(source.read(box), STACKS[0, 1][box.slices], strict=True)


@pytest.mark.parametrize("suffix", [".czi", ".xml", ".nd2"])
def test_a_mosaic_gives_each_tile_and_its_place(tmp_path, suffix):
    path = written(tmp_path, suffix, tiles=3)
    for part, stack in enumerate(STACKS):
        source = open_image(path, 0, part)
        np.testing.assert_allclose(source.starts_px, STARTS)
        np.testing.assert_array_equal(source.read(Box.of(source.shape)), stack[0])
    with pytest.raises(InputError, match="holds 3 tiles"):
        open_image(path, 0)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_truncated_file_is_named_before_any_pixel_is_read(tmp_path, suffix):
    path = written(tmp_path, suffix)
    pixels = path.with_name([path.name, *companions(path)][-1])
    pixels.write_bytes(pixels.read_bytes()[: pixels.stat().st_size // 2])
    with pytest.raises(InputError, match=r"brain.* is truncated or damaged"):
        describe_channel(path, 0)


def test_frames_that_were_never_taken_are_not_read_as_black(tmp_path):
    write_nd2(tmp_path / "stopped.nd2", STACKS[:1], STARTS[:1], frames_taken=4)
    with pytest.raises(InputError, match="stopped after 4 frames"):
        describe_channel(tmp_path / "stopped.nd2", 0)


@pytest.mark.parametrize("name", ["colour-raw.czi", "colour-zstd.czi"])
def test_colours_of_a_czi_come_as_red_green_blue(name):
    sources = [open_image(CZI_FILES / name, channel) for channel in range(3)]
    assert [source.read(Box.of((1, 1, 1))).item() for source in sources] == [10, 20, 30]
    assert sources[0].rgb


def test_each_channel_of_a_czi_keeps_its_own_depth():
    for channel, dtype in enumerate([np.uint8, np.uint16]):
        voxels = open_image(CZI_FILES / "two-depths.czi", channel).read(Box.of((1, 21, 30)))
        np.testing.assert_array_equal(voxels, STACKS[0, 0, :1].astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [("scenes", "several scenes"), ("time-points", "2 time points"), ("lost-plane", "plane 1")],
)
def test_a_czi_that_is_not_one_whole_stack_is_refused(name, message):
    with pytest.raises(InputError, match=rf"{name}\.czi .*{message}"):
        describe_channel(CZI_FILES / f"{name}.czi", 0)


def test_a_czi_that_is_cut_anywhere_is_not_read_as_a_smaller_image(tmp_path):
    path = written(tmp_path, ".czi", tiles=3)
    for length in range(path.stat().st_size - 100, 0, -499):
        os.truncate(path, length)
        with pytest.raises(InputError, match=r"brain\.czi is truncated or damaged"):
            open_image(path, 0, 0)


def test_a_czi_that_was_never_closed_is_not_salvaged(tmp_path):
    path = written(tmp_path, ".czi")
    content = bytearray(path.read_bytes())
    struct.pack_into("<q", content, 84, 0)  # Where the header says that the directory is.
    path.write_bytes(content)
    with pytest.raises(InputError, match="has no directory"):
        open_image(path, 0)


def test_a_czi_plane_that_lacks_rows_is_refused(tmp_path):
    content = bytearray((CZI_FILES / "two-depths.czi").read_bytes())
    struct.pack_into("<q", content, content.index(b"ZISRAWSUBBLOCK") + 40, 20 * 30)  # Its bytes.
    (tmp_path / "short.czi").write_bytes(content)
    with pytest.raises(InputError, match=r"short\.czi is truncated or damaged"):
        open_image(tmp_path / "short.czi", 0).read(Box.of((1, 1, 1)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (">brain.h5", ">../brain.h5", "another folder"),
        ("1 0 0 0 0 1 0 0 0 0 2.5 0", "-1 0 0 0 0 1 0 0 0 0 2.5 0", "mirrors"),
        ("bdv.hdf5", "bdv.n5", "does not describe"),
    ],
)
def test_a_data_set_that_cannot_be_read_as_stated_is_refused(tmp_path, old, new, message):
    path = written(tmp_path, ".xml")
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match=message):
        open_image(path, 0)


def test_links_are_followed_only_to_listed_partitions(tmp_path):
    path = written(tmp_path, ".xml")
    before = open_image(path, 0).fingerprint()
    path.with_suffix(".h5").rename(tmp_path / "part.h5")
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        file["t00000/s00"] = h5py.ExternalLink("part.h5", "/t00000/s00")
        file["s00/resolutions"] = [[1.0, 1.0, 1.0]]
    with pytest.raises(InputError, match="in other files"):
        open_image(path, 0)
    listed = b"<partition><path>part.h5</path></partition></ImageLoader>"
    path.write_bytes(path.read_bytes().replace(b"</ImageLoader>", listed))
    source = open_image(path, 0)
    np.testing.assert_array_equal(source.read(Box.of(source.shape)), STACKS[0, 0])
    assert companions(path) == ["brain.h5", "part.h5"]
    assert source.fingerprint() != before


def test_a_real_mesospim_data_set(data):
    source = open_image(data / "formats/bigdataviewer/kidney.xml", 2)
    assert (source.shape, source.dtype) == ((32, 172, 111), np.uint16)
    assert source.voxel_um == pytest.approx((160, 65.604, 65.621), abs=1e-3)
    with h5py.File(data / "formats/bigdataviewer/kidney.h5") as file:
        stored = file["t00000/s02/0/cells"][:].astype(int) % 2**16
    np.testing.assert_array_equal(source.read(Box.of(source.shape)), stored)


def test_a_real_zeiss_mosaic_agrees_with_the_vendors_reader(data):
    path = data / "formats/czi/mosaic_test.czi"
    assert open_image(path, 0, 0).starts_px == [(0, 0, 0), (0, 0, 832)]
    source = open_image(path, part=1)
    assert source.voxel_um[1:] == (1.08333, 1.08333)
    # Of what pylibCZIrw 6.1 reads with roi=(924, 0, 832, 624).
    digest = hashlib.sha256(source.read(Box((0, 0, 92), source.shape))).hexdigest()
    assert digest == "ecc5e3adb71f77909bda9b150e0db7017d55b6d1dcd695f4a9be5f39556c1eb9"
