import re

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr

import plaquemap
from plaquemap.cli.main import main
from plaquemap.formats.images import open_image
from plaquemap.simulate.tiles import cut_tiles, write_tiles
from tests.stitching.tiled import distances, tissue, whole

EXACT = {"vignetting": 0, "noise": 0, "whole_voxels": True, "overlap": 0.25}


def positions(out):
    return pd.read_csv(out / "positions.csv")[["z_px", "y_px", "x_px"]].to_numpy()


@pytest.mark.parametrize("kind", ["channels", "colour"])
def test_every_tile_lies_in_the_image_where_the_table_says(tmp_path, kind):
    shape, count = ((40, 90, 560), 2) if kind == "channels" else ((1, 120, 2100), 3)
    image = tissue(shape)[..., None]
    image = image // np.arange(1, count + 1, dtype=np.uint16)
    tiles = cut_tiles((image // 16).astype(np.uint8) if count == 3 else image, (1, 3), **EXACT)
    write_tiles(tiles, tmp_path / "tiles")
    out, sizes = tmp_path / "out", ["3", "0.5", "0.5"][kind == "colour" :]
    assert main(["stitch", str(tmp_path / "tiles"), "--out", str(out), "--voxel-size", *sizes]) == 0
    fused = np.moveaxis(zarr.open_group(out / "image.ome.zarr")["0"][:], 0, -1)
    for tile, start in zip(tiles.images, np.rint(positions(out)).astype(int), strict=True):
        assert np.array_equal(
            fused[tuple(map(slice, start, start + tile.shape[:3], strict=True))], tile
        )
    assert open_image(out / "image.ome.zarr", 0).voxel_um[1:] == (0.5, 0.5)


@pytest.fixture
def folder(tmp_path):
    write_tiles(cut_tiles(tissue((1, 150, 150)), (2, 2), overlap=0.25), tmp_path / "tiles")
    return tmp_path / "tiles"


def test_a_blank_tile_is_reported_and_no_voxel_size_is_made_up(folder, tmp_path):
    blank = np.full_like(tifffile.imread(folder / "tile_003.tif"), 100)
    tifffile.imwrite(folder / "tile_003.tif", blank)
    result = plaquemap.stitch(folder, tmp_path / "out")
    assert result.weak_seams == [(f"tile_00{k}.tif", "tile_003.tif") for k in (1, 2)]
    assert "tile_001.tif and tile_003.tif" in result.summary()
    assert pd.read_csv(result.out / "seams.csv").weak.tolist() == [False, False, True, True]
    assert open_image(result.out / "image.ome.zarr").voxel_um is None


def test_finished_work_is_kept_until_a_tile_changes(folder, tmp_path):
    out = plaquemap.stitch(folder, tmp_path / "out").out
    image, shard = out / "image.ome.zarr", out / "image.ome.zarr/0/c/0/0/0"
    first, written = whole(open_image(image)), shard.stat().st_mtime_ns
    for last in out / "positions.csv", image / "zarr.json", *out.rglob("pyramid-0"):
        last.unlink()
    plaquemap.stitch(folder, out)
    assert shard.stat().st_mtime_ns == written
    assert np.array_equal(whole(open_image(image)), first) and len(positions(out)) == 4
    tifffile.imwrite(folder / "tile_000.tif", tifffile.imread(folder / "tile_000.tif") + 500)
    plaquemap.stitch(folder, out)
    assert whole(open_image(image))[0, 30, 30] > first[0, 30, 30]


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--overlap", "10"], "0.1 for 10%"),
        (["--destripe", "z"], "destripe"),
        (["--voxel-size", "0", "1"], "voxel"),
    ],
)
def test_a_mistake_exits_with_2_and_writes_nothing(folder, tmp_path, capsys, flags, message):
    assert main(["stitch", str(folder), "--out", str(tmp_path / "out"), *flags]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_real_mosaics(data, tmp_path):
    stated = (data / "tiles_mist/global-positions-1.txt").read_text()
    rows = sorted(re.findall(r"file: (\S+);.*position: \((\d+), (\d+)\)", stated))
    out = plaquemap.stitch(data / "tiles_mist", tmp_path / "mist", overlap=0.06).out
    assert np.median(distances(positions(out), [(0, int(y), int(x)) for _, x, y in rows])) < 1
    czi = plaquemap.stitch(data / "formats/czi/mosaic_test.czi", tmp_path / "czi")
    assert not czi.weak_seams
    assert np.diff(positions(czi.out), axis=0)[0] == pytest.approx((0, 0, 832), abs=10)
