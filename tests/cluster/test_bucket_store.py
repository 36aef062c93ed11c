"""A bucket keeps the same promises as a folder, and an outage is never mistaken for damage."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plaquemap.core.errors import InputError, OutageError
from plaquemap.core.geometry import Box, Grid
from plaquemap.formats.pyramid import Pyramid, create_image
from plaquemap.store import open_store
from plaquemap.store.bucket import bytes_moved

ODD = "mouse 1+2 é/100%25 #a?b=c&d"
VOXELS = np.random.default_rng(0).integers(0, 60000, (8, 40, 50), dtype=np.uint16)
WHOLE = Box.of(VOXELS.shape)


@pytest.fixture
def bucket(minio):
    return open_store(f"s3://{minio.new_bucket()}/{ODD}")


@pytest.fixture(params=["folder", "prefix", "whole bucket"])
def store(request, minio, tmp_path):
    if request.param == "folder":
        return open_store(tmp_path)
    return open_store(f"s3://{minio.new_bucket()}/{ODD if request.param == 'prefix' else ''}")


def image_in(store):
    create_image(store, "image", Grid(VOXELS.shape, (4, 4, 4)), "uint16", ["plaque"])
    Pyramid(store, "image").write(WHOLE, [VOXELS])
    return Pyramid(store, "image")


def test_a_prefix_is_a_whole_number_of_parts(store):
    keys = {"a/b/c", "a/b/.hidden", "a/b2", f"a/{ODD}", "ab"}
    for key in keys:
        store.write(key, key.encode())
    assert all(store.read(key) == key.encode() for key in keys)
    assert [store.exists(key) for key in ("a", "a/b", "a/b/c", "a/b/c2", "b")] == [1, 1, 1, 0, 0]
    assert (store.names("a"), store.names("a/b")) == (["b", "b2", "mouse 1+2 é"], ["c"])
    assert (set(store.keys("")), set(store.under("a").keys("b"))) == (keys, {"b/c", "b/.hidden"})
    for key in "a/b", "a/mouse 1+2 é", "absent":
        store.delete(key)
    assert set(store.keys("")) == {"a/b2", "ab"}
    store.delete("ab")
    assert (store.names(""), store.names("absent")) == (["a"], [])
    with pytest.raises(FileNotFoundError):
        store.read("ab")


def test_files_arrays_and_images_come_back(store):
    with store.writing("maps/load.nii.gz") as path:
        path.write_bytes(b"map")
        assert not store.exists("maps/load.nii.gz")
    with store.reading("maps/load.nii.gz") as path:
        assert (path.name, path.read_bytes()) == ("load.nii.gz", b"map")
    store.write_arrays("parts.npz", {"voxels": VOXELS, "other": np.zeros(0)})
    assert store.read_arrays("parts.npz", "voxels")["voxels"].tolist() == VOXELS.tolist()
    assert (image_in(store).read(WHOLE) == VOXELS).all()
    assert store.exists("image/0/c")


def test_a_write_that_fails_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.writing("table.csv") as path:
        path.write_bytes(b"half")
        raise ZeroDivisionError
    assert not list(store.keys(""))


def test_one_of_many_creates_an_object(bucket):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: bucket.create("lock", bytes([n])), range(8)))
    assert (sum(won), bucket.read("lock")) == (1, bytes([won.index(True)]))


def test_bytes_of_both_clients_are_counted(bucket):
    before = bytes_moved()
    bucket.write("a", bytes(50_000))
    bucket.read("a")
    image_in(bucket).read(WHOLE)
    stored = 50_000 + len(bucket.read("image/0/c/0/0/0"))
    read, written = np.subtract(bytes_moved(), before)
    assert stored <= written < stored + 10_000
    assert stored <= read


def test_an_absent_server_is_an_outage_that_passes(bucket, minio):
    image = image_in(bucket)
    image.read(WHOLE)
    minio.kill()
    requests = [
        lambda: bucket.exists("image"),
        lambda: bucket.names("image"),
        lambda: bucket.read("image/zarr.json"),
        lambda: bucket.write("a", b""),
        lambda: bucket.create("a", b""),
        lambda: bucket.delete("image"),
        lambda: image.read(WHOLE),
        lambda: image.write(WHOLE, [VOXELS]),
        lambda: Pyramid(bucket, "image").read(WHOLE),
    ]
    with ThreadPoolExecutor(len(requests)) as pool:
        errors = [future.exception() for future in [pool.submit(each) for each in requests]]
    assert [type(error) for error in errors] == [OutageError] * len(requests)
    assert not any("Signature" in str(error) or minio.password in str(error) for error in errors)
    minio.start()
    assert (image.read(WHOLE) == VOXELS).all()


def test_a_damaged_shard_is_not_an_outage(bucket):
    image = image_in(bucket)
    bucket.write("image/0/c/0/0/0", bucket.read("image/0/c/0/0/0")[:100])
    with pytest.raises(InputError, match="damaged"):
        image.read(WHOLE)


def test_wrong_keys_and_buckets_are_not_held_against_a_sample(bucket, monkeypatch):
    image_in(bucket)
    with pytest.raises(OutageError, match=r"s3://absent/a \(NoSuchBucket\).*create it"):
        open_store("s3://absent").exists("a")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    for request in bucket.exists, bucket.read, lambda key: Pyramid(bucket, key).read(WHOLE):
        with pytest.raises(OutageError, match="AWS_SECRET_ACCESS_KEY"):
            request("image")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("AWS_SECRET_ACCESS_KEY", ""),
        ("AWS_ENDPOINT_URL", "{address}"),
        ("AWS_ENDPOINT_URL", "http://user:hunter2@{address}"),
        ("AWS_REGION", "eu west"),
    ],
)
def test_a_wrong_variable_is_named_and_not_shown(bucket, minio, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value.format(address=minio.address))
    with pytest.raises(InputError, match=variable) as raised:
        bucket.exists("a")
    assert "hunter2" not in str(raised.value)
