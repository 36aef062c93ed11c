import numpy as np
import pytest

import plaquemap
from plaquemap.core.places import BucketPath
from plaquemap.formats.images import open_image
from plaquemap.simulate.tiles import cut_tiles, write_tiles
from tests.stitching.tiled import tissue, whole


@pytest.mark.parametrize("layout", ["fiji", "tree"])
def test_tiles_in_a_bucket_stitch_as_on_a_disk(minio, tmp_path, layout):
    tiles = cut_tiles(tissue((3, 60, 110)), (1, 2), overlap=0.25, jitter=(0, 2, 2))
    write_tiles(tiles, tmp_path / "tiles", layout)
    place = BucketPath(minio.new_bucket(), "scan 1")
    minio.upload(tmp_path / "tiles", place.bucket, place.key)
    images = []
    for name, source in {"disk": tmp_path / "tiles", "bucket": place}.items():
        result = plaquemap.stitch(source, tmp_path / name, voxel_size=(1, 1, 1))
        assert not result.weak_seams
        images.append(whole(open_image(result.out / "image.ome.zarr")))
    np.testing.assert_array_equal(*images)
