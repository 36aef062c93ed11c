"""Images in a bucket read as they do on a disk: by ranges, and never as a mix of two versions."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorstore
import tifffile

import plaquemap
from plaquemap.core.errors import InputChangedError, InputError, OutageError
from plaquemap.core.geometry import Box
from plaquemap.core.places import BucketPath
from plaquemap.formats.images import open_image
from plaquemap.formats.images.channels import confirm_unchanged, open_channel
from plaquemap.formats.sample import describe_channel
from plaquemap.store.bucket import bytes_moved
from tests.formats import test_vendor_formats as vendor
from tests.formats.test_images import CHANNELS, ONE_CHANNEL, SEVERAL_CHANNELS, SHAPE, ome_zarr

PART = Box((1, 5, 3), (6, 40, 35))
LARGE = np.random.default_rng(1).integers(0, 60000, (6, 512, 512), dtype=np.uint16)
WRITERS = ONE_CHANNEL | {"large chunks": lambda f, v: ome_zarr(f, v, chunk=(2, 128, 512))}


@pytest.fixture
def upload(minio, tmp_path_factory):
    """Writes an image, and copies its folder to one place in the bucket."""
    place = BucketPath(minio.new_bucket(), "lab 1/a+b é%20")

    def copy(write, *voxels):
        folder = tmp_path_factory.mktemp("image")
        path = write(folder, *voxels)
        minio.upload(folder, place.bucket, place.key)
        return place / path.relative_to(folder)

    return copy


@pytest.mark.parametrize("kind", ONE_CHANNEL)
def test_every_format_gives_what_was_written(upload, kind):
    source = open_image(upload(ONE_CHANNEL[kind], CHANNELS[0]))
    source.verify()
    for box in PART, Box.of(SHAPE):
        np.testing.assert_array_equal(source.read(box), CHANNELS[0][box.slices], strict=True)


@pytest.mark.parametrize("suffix", vendor.WRITERS)
def test_vendors_formats_are_read_in_place(upload, suffix):
    source = open_image(upload(vendor.written, suffix), 1)
    source.verify()
    np.testing.assert_array_equal(source.read(Box.of(source.shape)), vendor.STACKS[0, 1])


def test_a_damaged_czi_is_named(upload):
    def truncated(folder):
        path = vendor.written(folder, ".czi")
        path.write_bytes(path.read_bytes()[:5000])
        return path

    with pytest.raises(InputError, match=r"s3://.*/brain\.czi is truncated or damaged"):
        open_image(upload(truncated), 0)


def test_a_czi_that_is_replaced_is_not_read_on(upload):
    source = open_image(upload(vendor.written, ".czi"), 0)
    upload(vendor.written, ".czi", 3)
    with pytest.raises(InputChangedError):
        source.read(Box.of(source.shape))


@pytest.mark.parametrize("kind", ["ome set", "rgb tiles", "planes", "nii"])
def test_a_channel_is_chosen(upload, kind):
    source = open_image(upload(SEVERAL_CHANNELS[kind]), 2)
    assert (source.read(PART) == CHANNELS[2][PART.slices]).all()


@pytest.mark.parametrize("kind", ["planes", "ome planes", "appended", "nii.gz", "large chunks"])
def test_each_byte_is_fetched_about_once(upload, minio, kind):
    place = upload(WRITERS[kind], LARGE)
    stored = sum(o.size for o in minio.client.list_objects(place.bucket, recursive=True))
    before = bytes_moved()[0]
    channel = describe_channel(place, None, (4, 4, 4))
    assert bytes_moved()[0] - before < 0.05 * stored
    piece = (6, 512, 128) if channel.slow_axis == 2 else (2, 256, 512)
    for box in Box.of(LARGE.shape).split(piece):
        assert (open_channel(channel).read(box) == LARGE[box.slices]).all()
    assert 0.95 * stored < bytes_moved()[0] - before < 1.15 * stored


@pytest.mark.parametrize("kind", ["planes", "shaped", "nii.gz"])
def test_a_replaced_file_is_never_read(upload, kind):
    channel = describe_channel(upload(WRITERS[kind], LARGE), None, (4, 4, 4))
    source = open_channel(channel)
    upload(WRITERS[kind], LARGE)
    assert open_image(channel.path).fingerprint() == channel.fingerprint
    upload(WRITERS[kind], LARGE + 1)
    with pytest.raises(InputChangedError, match="changed during the run"):
        source.read(Box.of(LARGE.shape))
    open_channel.cache_clear()
    with pytest.raises(InputChangedError):
        open_channel(channel)


def test_a_replaced_chunk_is_noticed_even_if_it_is_restored(upload):
    channel = describe_channel(upload(WRITERS["large chunks"], LARGE), None, (4, 4, 4))
    confirm_unchanged(channel)
    for voxels in LARGE + 1, LARGE:
        upload(WRITERS["large chunks"], voxels)
        with pytest.raises(InputChangedError):
            confirm_unchanged(channel)


def test_an_outage_is_not_damage_and_reading_goes_on_after_it(upload, minio):
    kinds = "tiles", "nii.gz", "large chunks"
    sources = [open_image(upload(WRITERS[kind], LARGE)) for kind in kinds]
    whole = Box.of(LARGE.shape)
    minio.kill()
    with ThreadPoolExecutor() as pool:
        reads = [pool.submit(source.read, whole) for source in sources]
        reads += [pool.submit(open_image, sources[0].path)]
    assert [type(read.exception()) for read in reads] == [OutageError] * 4
    minio.start()
    assert all((source.read(whole) == LARGE).all() for source in sources)


def test_an_odd_plane_is_named_at_once_by_its_length_or_else_when_it_is_read(upload, minio):
    place = upload(WRITERS["planes"], LARGE)
    last = max(o.object_name for o in minio.client.list_objects(place.bucket, recursive=True))

    def with_last_plane(plane):
        tifffile.imwrite(content := io.BytesIO(), plane)
        minio.client.put_object(place.bucket, last, io.BytesIO(content.getvalue()), content.tell())
        return open_image(place)

    with pytest.raises(InputError, match="All planes must have one size"):
        with_last_plane(LARGE[0, 1:]).verify()
    with pytest.raises(InputError, match="All planes must have one size"):
        with_last_plane(LARGE[0].view(np.int16)).read(Box.of(LARGE.shape))


def test_mistakes_name_the_object(upload, minio, tmp_path):
    place = upload(ONE_CHANNEL["planes"], CHANNELS[0])
    with pytest.raises(InputError, match=r"s3://.*/plane does not exist"):
        open_image(place / "plane")
    (tmp_path / "empty").touch()
    minio.upload(tmp_path / "empty", place.bucket, f"{place.key}/plane_10.tif")
    with pytest.raises(InputError, match=r"s3://.*/plane_10.tif is truncated"):
        open_image(place).verify()


def test_a_result_in_a_bucket_is_viewed_without_giving_out_its_keys(minio, released):
    bucket = minio.new_bucket()
    minio.upload(released / "result", bucket, "lab 1/mouse")
    shown = plaquemap.view(f"s3://{bucket}/lab 1/mouse", browser=False)
    image = shown.viewer.state.layers["plaque"].source[0].url.removeprefix("zarr3://")
    assert image.startswith(shown.url.partition("/v/")[0])
    served = tensorstore.open({"driver": "zarr3", "kvstore": f"{image}0/"}).result().read().result()
    np.testing.assert_array_equal(served, tifffile.imread(released / "brain.tif"))
