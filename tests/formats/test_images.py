"""Every format gives back the voxels that another library wrote into it."""

import json
import os
import tracemalloc

import nibabel as nib
import numpy as np
import psutil
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box
from plaquemap.formats.images import open_image
from plaquemap.formats.images.thumbnail import SIDE, read_thumbnail

SHAPE = (7, 45, 38)
CHANNELS = np.random.default_rng(0).integers(0, 60000, (3, *SHAPE), dtype=np.uint16)
ZCYX = CHANNELS.swapaxes(0, 1)


def tiff(folder, voxels, **options):
    tifffile.imwrite(folder / "brain.tif", voxels, **options)
    return folder / "brain.tif"


def planes(folder, voxels, **options):
    for z, plane in enumerate(voxels):
        tifffile.imwrite(folder / f"plane_{z + 8}.tif", plane, **options)
    return folder


def nifti(folder, voxels, suffix=".nii", byte_order="<"):
    header = nib.Nifti1Header(endianness=byte_order)
    nib.save(nib.Nifti1Image(voxels, np.eye(4), header, dtype=voxels.dtype), folder / f"b{suffix}")
    return folder / f"b{suffix}"


def ome_zarr(folder, voxels, axes="zyx", version="0.5", levels=1, chunk=(2, 16, 16), **options):
    group = zarr.create_group(folder / "brain.zarr", zarr_format=3 if version == "0.5" else 2)
    chunks = tuple(dict(zip("zyx", chunk, strict=True)).get(name, 1) for name in axes)
    for level in range(levels):
        smaller = voxels[..., :: 2**level, :: 2**level, :: 2**level]
        group.create_array(f"s{level}", data=smaller, chunks=chunks, **options)
    multiscale = {
        "axes": [{"name": name} for name in axes],
        "datasets": [{"path": f"s{level}"} for level in range(levels)],
    }
    stated = {"version": version, "multiscales": [multiscale]}
    group.attrs.update({"ome": stated} if version == "0.5" else stated)
    return folder / "brain.zarr"


def by_pillow(folder, voxels):
    first, *rest = (Image.fromarray(plane) for plane in voxels)
    first.save(folder / "b.TIFF", save_all=True, append_images=rest, compression="tiff_lzw")
    return folder / "b.TIFF"


def appended(folder, voxels):
    for plane in voxels:
        tifffile.imwrite(folder / "brain.tif", plane, append=True)
    return folder / "brain.tif"


def ome_set(folder, zcyx, name="c{c}.ome.tif"):
    """A file per channel, with the metadata of the whole set in each."""
    z, channels, y, x = zcyx.shape
    entries = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="{z}">'
        f'<UUID FileName="{name.format(c=c)}">urn:uuid:{c}</UUID></TiffData>'
        for c in range(channels)
    )
    for c in range(channels):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{c}"><Image><Pixels DimensionOrder="XYZCT" SizeX="{x}" SizeY="{y}" '
            f'SizeZ="{z}" SizeC="{channels}" SizeT="1">{entries}</Pixels></Image></OME>'
        )
        tifffile.imwrite(folder / f"c{c}.ome.tif", zcyx[:, c], description=xml, metadata=None)
    return folder / "c0.ome.tif"


IMAGEJ = {"imagej": True, "metadata": {"axes": "ZYX"}}
ONE_CHANNEL = {
    "plain": lambda f, v: tiff(f, v, metadata=None),
    "shaped": tiff,
    "appended": appended,
    "big": lambda f, v: tiff(f, v, bigtiff=True, byteorder=">"),
    "strips": lambda f, v: tiff(f, v, compression="zlib", predictor=True, rowsperstrip=8),
    "tiles": lambda f, v: tiff(f, v, tile=(16, 32), compression="zstd", byteorder=">"),
    "raw tiles": lambda f, v: tiff(f, v, tile=(16, 16)),
    "pillow": by_pillow,
    "imagej": lambda f, v: tiff(f, v, **IMAGEJ, byteorder=">"),
    "imagej, one page": lambda f, v: tiff(f, v, **IMAGEJ, truncate=True),
    "ome": lambda f, v: tiff(f, v, ome=True, metadata={"axes": "ZYX"}),
    "planes": planes,
    "ome planes": lambda f, v: planes(f, v, ome=True, compression="lzw", rowsperstrip=1),
    "nii": nifti,
    "nii.gz": lambda f, v: nifti(f, v, ".nii.gz", ">"),
    "zarr 0.4": lambda f, v: ome_zarr(f, v.astype(v.dtype.newbyteorder(">")), version="0.4"),
    "zarr 0.5": lambda f, v: ome_zarr(f, v, shards=(4, 32, 32)),
}
SEVERAL_CHANNELS = {
    "imagej": lambda f: tiff(f, ZCYX, imagej=True, metadata={"axes": "ZCYX"}),
    "ome CZYX": lambda f: tiff(f, CHANNELS, ome=True, metadata={"axes": "CZYX"}),
    "ome ZCYX": lambda f: tiff(
        f, ZCYX, ome=True, photometric="minisblack", metadata={"axes": "ZCYX"}
    ),
    "ome set": lambda f: ome_set(f, ZCYX),
    "shaped": lambda f: tiff(f, CHANNELS, metadata={"axes": "CZYX"}),
    "rgb": lambda f: tiff(f, np.moveaxis(CHANNELS, 0, -1), photometric="rgb"),
    "rgb layers": lambda f: tiff(f, ZCYX, photometric="rgb", planarconfig="separate"),
    "rgb tiles": lambda f: tiff(f, ZCYX, photometric="rgb", planarconfig="separate", tile=(16, 16)),
    "planes": lambda f: planes(f, ZCYX, imagej=True, metadata={"axes": "CYX"}),
    "nii": lambda f: nifti(f, np.moveaxis(CHANNELS, 0, -1)),
    "zarr": lambda f: ome_zarr(f, CHANNELS[None], axes="tczyx"),
}


@st.composite
def boxes(draw):
    ends = [sorted(draw(st.sets(st.integers(0, n), min_size=2, max_size=2))) for n in SHAPE]
    return Box(*zip(*ends, strict=True))


def read_all(path, channel=None):
    source = open_image(path, channel)
    return source.read(Box.of(source.shape))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("kind", ONE_CHANNEL)
def test_any_box_is_what_was_written(tmp_path, kind, dtype):
    voxels = CHANNELS[0].astype(dtype)
    source = open_image(ONE_CHANNEL[kind](tmp_path, voxels))
    source.verify()
    assert (source.shape, source.dtype) == (SHAPE, np.dtype(dtype))
    assert (source.voxel_um, source.orientation) == (None, None)
    np.testing.assert_array_equal(source.read(Box.of(SHAPE)), voxels, strict=True)

    @given(boxes())
    def any_box(box):
        assert np.array_equal(source.read(box), voxels[box.slices])

    if dtype == "uint16":
        any_box()


@pytest.mark.parametrize("kind", SEVERAL_CHANNELS)
def test_a_channel_is_chosen_and_never_guessed(tmp_path, kind):
    path = SEVERAL_CHANNELS[kind](tmp_path)
    box = Box((1, 5, 3), (6, 40, 35))
    for channel, voxels in enumerate(CHANNELS):
        assert np.array_equal(read_all(path, channel), voxels)
        assert np.array_equal(open_image(path, channel).read(box), voxels[box.slices])
    with pytest.raises(InputError, match=r"has 3 channels.*--channel"):
        open_image(path)
    with pytest.raises(InputError, match="no channel 3"):
        open_image(path, 3)


def test_zarr_axes_go_by_name(tmp_path):
    assert np.array_equal(read_all(ome_zarr(tmp_path, CHANNELS[0].T, axes="xyz")), CHANNELS[0])


def test_a_converted_zarr_is_found_one_group_down(tmp_path):
    ome_zarr(tmp_path, CHANNELS[0], version="0.4").rename(tmp_path / "0")
    (tmp_path / ".zattrs").write_text('{"bioformats2raw.layout": 3}')
    assert np.array_equal(read_all(tmp_path), CHANNELS[0])


def test_a_long_stack_labelled_as_channels_is_a_stack(tmp_path):
    voxels = CHANNELS.reshape(21, 45, 38)
    assert np.array_equal(read_all(tiff(tmp_path, voxels, imagej=True)), voxels)


def test_nifti_scaling_is_applied(tmp_path):
    image = nib.Nifti1Image(np.linspace(-3, 9, 60).reshape(3, 4, 5), np.eye(4), dtype="int16")
    nib.save(image, tmp_path / "b.nii")
    assert np.allclose(read_all(tmp_path / "b.nii"), image.dataobj, atol=1e-3)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda f: tiff(f, CHANNELS), "which axis is z"),
        (lambda f: tiff(f, CHANNELS, imagej=True, metadata={"axes": "TZYX"}), "3 time points"),
        (lambda f: ome_zarr(f, CHANNELS, axes="tzyx"), "3 time points"),
        (lambda f: ome_zarr(f, CHANNELS[0], axes="cyx"), "has the axes"),
        (lambda f: ome_zarr(f, CHANNELS[0]) / "s0", "multiscales"),
        (lambda f: tiff(f, CHANNELS[0].astype("complex64")), "type complex64"),
        (lambda f: [tiff(f, v, append=True) for v in CHANNELS][0], "21 pages"),  # noqa: RUF015
        (lambda f: f / "nowhere.tif", "does not exist"),
        (lambda f: tiff(f, CHANNELS[0]).rename(f / "b.lif"), "not in a format"),
    ],
)
def test_what_is_not_one_3d_image_is_refused(tmp_path, write, message):
    with pytest.raises(InputError, match=message):
        open_image(write(tmp_path), 0)


def largest_file(path):
    files = [file for file in path.rglob("*") if file.is_file()] or [path]
    return max(files, key=lambda file: (file.stat().st_size, file))


@pytest.mark.parametrize("kind", ONE_CHANNEL)
def test_a_truncated_file_is_named_and_never_read_as_a_smaller_image(tmp_path, kind):
    path = ONE_CHANNEL[kind](tmp_path, CHANNELS[0])
    victim = largest_file(path)
    size = victim.stat().st_size
    for length in [size * tenths // 10 for tenths in range(9, -1, -1)]:
        os.truncate(victim, length)
        with pytest.raises(InputError, match="truncated or damaged") as caught:
            read_all(path)
        assert str(path if "zarr" in kind else victim) in str(caught.value)


@pytest.mark.parametrize("kind", ["planes", "imagej, one page", "tiles", "nii"])
def test_truncation_shows_without_reading_pixels(tmp_path, kind):
    path = ONE_CHANNEL[kind](tmp_path, CHANNELS[0])
    victim = largest_file(path)
    os.truncate(victim, victim.stat().st_size - 1)
    with pytest.raises(InputError, match=victim.name):
        open_image(path).verify()


def test_cut_ome_metadata_does_not_turn_channels_into_planes(tmp_path):
    path = SEVERAL_CHANNELS["ome CZYX"](tmp_path)
    os.truncate(path, path.stat().st_size - 20)
    with pytest.raises(InputError, match="metadata is cut off"):
        open_image(path, 0)


@pytest.mark.parametrize("tag", ["ImageWidth", "TileLength"])
def test_a_size_of_zero_in_the_header_is_damage(tmp_path, tag):
    path = tiff(tmp_path, CHANNELS[0], tile=(16, 16), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[tag].overwrite(0)
    with pytest.raises(InputError, match="damaged"):
        open_image(path)


def test_a_changed_byte_in_a_gzipped_nifti_is_noticed(tmp_path):
    path = nifti(tmp_path, CHANNELS[0], ".nii.gz")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_all(path)


def test_a_missing_file_of_an_ome_set_is_named(tmp_path):
    path = ome_set(tmp_path, ZCYX)
    (tmp_path / "c2.ome.tif").unlink()
    with pytest.raises(InputError, match=r"c2\.ome\.tif"):
        open_image(path, 2).verify()


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "an infinite value")])
@pytest.mark.parametrize("kind", ["planes", "strips", "nii.gz", "zarr 0.5"])
def test_a_voxel_that_is_not_a_number_is_located(tmp_path, kind, value, word):
    voxels = CHANNELS[0].astype("float32")
    voxels[4, 30, 17] = value
    source = open_image(ONE_CHANNEL[kind](tmp_path, voxels))
    with pytest.raises(InputError, match=f"{word} at z=4, y=30, x=17") as caught:
        source.read(Box((2, 10, 5), SHAPE))
    assert ("plane_12.tif" in str(caught.value)) == (kind == "planes")


def test_metadata_cannot_point_outside_the_image(tmp_path):
    with pytest.raises(InputError, match="not beside it"):
        open_image(ome_set(tmp_path, ZCYX, name="../c{c}.ome.tif"), 1)
    path = ome_zarr(tmp_path, CHANNELS[0], version="0.4")
    (path / "s0").rename(tmp_path / "s0")
    stated = json.loads((path / ".zattrs").read_text())
    stated["multiscales"][0]["datasets"][0]["path"] = "../s0"
    (path / ".zattrs").write_text(json.dumps(stated))
    with pytest.raises(InputError, match="outside itself"):
        open_image(path)


@pytest.mark.parametrize("kind", ["planes", "ome", "nii.gz", "zarr 0.4", "zarr 0.5"])
def test_the_fingerprint_changes_with_a_file_of_the_same_size_and_date(tmp_path, kind):
    path = ONE_CHANNEL[kind](tmp_path, CHANNELS[0])
    before = open_image(path).fingerprint()
    read_all(path)
    (tmp_path / "notes.txt").write_text("not part of the image")
    assert open_image(path).fingerprint() == before
    victim = largest_file(path)
    old = victim.stat()
    while victim.stat().st_ctime_ns == old.st_ctime_ns:  # File clocks tick in milliseconds.
        victim.write_bytes(victim.read_bytes())
        os.utime(victim, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert open_image(path).fingerprint() != before


def bytes_read(action):
    counters = psutil.Process().io_counters
    before = counters().read_chars
    action()
    return counters().read_chars - before


counts_reads = pytest.mark.skipif(not psutil.LINUX, reason="only Linux counts the bytes read")
NOISE = np.random.default_rng(1).integers(0, 65535, (5, 1024, 1024), dtype=np.uint16)


@counts_reads
@pytest.mark.parametrize(
    ("write", "unit"),
    [
        (planes, (1, 1, 1024)),
        (lambda f, v: tiff(f, v, compression="zstd", rowsperstrip=128), (1, 128, 1024)),
        (lambda f, v: tiff(f, v, compression="zstd", tile=(256, 128)), (1, 256, 128)),
        (lambda f, v: ome_zarr(f, v, chunk=(2, 256, 128), shards=(4, 512, 512)), (2, 256, 128)),
    ],
)
def test_reading_a_unit_touches_no_other(tmp_path, write, unit):
    source = open_image(write(tmp_path, NOISE))
    assert source.read_unit == unit
    last = Box((2, 1024 - unit[1], 1024 - unit[2]), (2 + unit[0], 1024, 1024))
    source.read(Box.of((1, 1, 1)))
    assert bytes_read(lambda: source.read(last)) < 2 * np.prod(unit) + 40_000


@counts_reads
def test_a_gzipped_nifti_is_decompressed_once_when_read_along_its_slow_axis(tmp_path):
    source = open_image(nifti(tmp_path, NOISE[:, :400, :200], ".nii.gz"))
    assert source.slow_axis == 2
    slabs = Box.of(source.shape).split(source.read_unit)
    assert bytes_read(lambda: [source.read(b) for b in slabs]) < 1.1 * source.path.stat().st_size


@pytest.fixture
def huge_stack(tmp_path):
    """A sparse ImageJ file of 7 GB, with one page described and its last voxel set."""
    path = tmp_path / "huge.tif"
    options = {**IMAGEJ, "truncate": True, "byteorder": ">"}
    tifffile.imwrite(path, shape=(100, 5000, 7000), dtype="uint16", **options)
    with path.open("r+b") as file:
        file.seek(-2, os.SEEK_END)
        file.write((1234).to_bytes(2, "big"))
    return path


def test_an_imagej_file_over_4_gb_is_read_in_the_memory_of_the_box(huge_stack):
    open_image(huge_stack)
    tracemalloc.start()
    source = open_image(huge_stack)
    source.verify()
    band = source.read(Box((99, 4900, 0), (100, 5000, 7000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (source.shape, band[0, -1, -1], band.sum()) == ((100, 5000, 7000), 1234, 1234)
    assert peak < 3 * band.nbytes


@counts_reads
def test_a_thumbnail_of_a_huge_image_keeps_to_its_budget(huge_stack):
    source = open_image(huge_stack)
    assert bytes_read(lambda: read_thumbnail(source, budget_voxels=2**24)) < 1.1 * 2 * 2**24


@pytest.mark.parametrize("kind", ONE_CHANNEL)
def test_the_thumbnail_of_a_small_image_is_the_image(tmp_path, kind):
    source = open_image(ONE_CHANNEL[kind](tmp_path, CHANNELS[0]))
    assert np.array_equal(read_thumbnail(source), CHANNELS[0])


@pytest.mark.parametrize("axis", range(3))
def test_a_thumbnail_on_a_tight_budget_keeps_things_in_their_place(tmp_path, axis):
    ramp = np.indices((40, 600, 520), dtype=np.uint16)[axis]
    thumbnail = read_thumbnail(open_image(tiff(tmp_path, ramp, tile=(64, 64))), ramp.size // 4)
    assert thumbnail.shape == (40, SIDE, SIDE)
    places = (np.indices(thumbnail.shape)[axis] + 0.5) / thumbnail.shape[axis]
    assert abs(thumbnail / ramp.shape[axis] - places).max() < 0.1


def test_a_thumbnail_comes_from_a_pyramid_if_there_is_one(tmp_path):
    path = ome_zarr(tmp_path, NOISE[:4, :8], levels=4, chunk=(4, 8, 512))
    assert np.array_equal(read_thumbnail(open_image(path)), NOISE[:4:4, :8:4, ::4])


@pytest.mark.parametrize(
    ("name", "channel", "voxel_um"),
    [
        ("stp_cells/signal.tif", None, (5, 2, 2)),
        ("mouse_brain_stp/brain.tif", None, (50, 40, 40)),
        ("lightsheet_microglia/images/7466_0.tif", None, None),
        ("formats/ome_tiff/cells-2z.ome.tif", None, (1, 0.25, 0.25)),
        ("formats/ome_tiff/cells-2c.ome.tif", 1, (1, 0.25, 0.25)),
    ],
)
def test_real_tiffs_read_as_tifffile_reads_them(data, name, channel, voxel_um):
    expected = tifffile.imread(data / name)
    assert np.array_equal(read_all(data / name, channel), expected[1:] if channel else expected)
    assert open_image(data / name, channel).voxel_um == voxel_um


def test_real_nifti_and_zarr_files_give_their_geometry(data):
    path = data / "mouse_mri/mouse1_t2.nii.gz"
    assert np.array_equal(read_all(path), nib.load(path).dataobj)
    assert (open_image(path).voxel_um, open_image(path).orientation) == ((150, 150, 150), "lpi")
    assert open_image(data / "atlas_allen_mouse/template_200.nii.gz").orientation == "asr"
    for version in "04", "05":
        source = open_image(data / f"formats/ome_zarr/v{version}_czyx.zarr", 1)
        assert (source.shape, source.voxel_um) == ((10, 64, 64), (1, 0.5, 0.5))


def test_a_zarr_of_countless_tiny_chunks_is_refused(tmp_path):
    path = ome_zarr(tmp_path, np.ones((2, 2, 2), np.uint8), chunk=(1, 1, 1))
    stated = json.loads((path / "s0/zarr.json").read_text())
    (path / "s0/zarr.json").write_text(json.dumps(stated | {"shape": [5000] * 3}))
    with pytest.raises(InputError, match="chunks of only 1 × 1 × 1 voxels"):
        open_image(path)
