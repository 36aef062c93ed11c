import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from plaquemap import InputError
from plaquemap.formats.tiles import find_tiles, holds_tiles
from plaquemap.simulate.tiles import cut_tiles, write_tiles
from tests.formats.vendor_files import CZI_FILES, write_bigdataviewer, write_nd2
from tests.stitching.tiled import tissue

FLAT = cut_tiles(tissue((1, 150, 210)), (2, 3), overlap=0.25, jitter=2)
DEEP = cut_tiles(tissue((6, 110, 110)), (2, 2), overlap=0.25, jitter=(0, 2, 2))


def assert_placed(acquisition, tiles, order=None):
    expected = tiles.stage[order or slice(None)] - tiles.stage.min(axis=0)
    assert np.abs(acquisition.sections[0].stage_px - expected).max() < 2


def write_named(folder, names, images=FLAT.images):
    for name, image in zip(names, images, strict=False):
        if name.endswith(".tif"):
            tifffile.imwrite(folder / name, image)
        else:
            Image.fromarray(np.dstack([(image[0] // 12).astype(np.uint8)] * 3)).save(folder / name)


@pytest.mark.parametrize(
    "order", [[0, 1, 2, 3, 4, 5], [0, 3, 1, 4, 2, 5], [2, 1, 0, 3, 4, 5], [5, 2, 1, 4, 3, 0]]
)
def test_the_order_of_numbered_tiles_is_read_from_the_overlaps(tmp_path, order):
    write_named(tmp_path, [f"p{8 + k}.tif" for k in range(6)], [FLAT.images[k] for k in order])
    assert_placed(find_tiles(tmp_path, overlap=0.25), FLAT, order)
    assert not holds_tiles(tmp_path)


@pytest.mark.parametrize(
    "pattern, order",
    [
        ("t_r{r}_c{c}.tif", None),
        ("t_{k}_x{c}_y{r}.png", None),
        ("Pos_{c}_{down}.jpg", [3, 0, 4, 1, 5, 2]),
    ],
)
def test_rows_columns_and_their_signs_are_tested(tmp_path, pattern, order):
    names = [pattern.format(k=k, r=k // 3, c=k % 3, down=1 - k // 3) for k in range(6)]
    write_named(tmp_path, names)
    found = find_tiles(tmp_path, (0.5, 0.5), 0.25)
    assert_placed(found, FLAT, order)
    assert found.rgb != pattern.endswith(".tif")


@pytest.mark.parametrize("channels", [("ch0", "ch1"), ("c1", "c2"), ("dapi", "gfp")])
def test_channels_in_files_of_their_own(tmp_path, channels):
    for channel in channels:
        write_named(tmp_path, [f"tile{k}_{channel}.tif" for k in range(6)])
    assert find_tiles(tmp_path, overlap=0.25).channels == channels
    (tmp_path / f"tile4_{channels[1]}.tif").unlink()
    with pytest.raises(InputError, match=f"lacks channel {channels[1]} of tile4"):
        find_tiles(tmp_path, overlap=0.25)


def test_ome_stage_positions_with_a_reversed_axis(tmp_path):
    for k, (image, (_, y, x)) in enumerate(zip(FLAT.images, FLAT.stage / 2000, strict=True)):
        plane = {"PositionX": [-x], "PositionY": [y], "PositionZ": [k]}
        plane |= {f"Position{axis}Unit": ["mm"] for axis in "XYZ"}
        stated = {"axes": "YX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Plane": plane}
        tifffile.imwrite(tmp_path / f"{k}.ome.tif", image[0], metadata=stated)
    found = find_tiles(tmp_path)
    assert holds_tiles(tmp_path) and found.voxel_um == (0.5, 0.5, 0.5)
    assert_placed(found, FLAT)


def test_a_czi_mosaic():
    path = CZI_FILES / "3-tiles.czi"
    assert holds_tiles(path)
    assert find_tiles(path).sections[0].stage_px.tolist() == [[0, 0, 0], [0, 1, 25], [0, 18, 2]]


@pytest.mark.parametrize("write, suffix", [(write_nd2, "nd2"), (write_bigdataviewer, "xml")])
def test_a_mosaic_in_one_file(tmp_path, write, suffix):
    path = tmp_path / f"mosaic.{suffix}"
    write(path, np.array(DEEP.images)[:, None], DEEP.stage.astype(int).tolist())
    assert holds_tiles(path)
    assert_placed(find_tiles(path), DEEP)


def test_a_smartspim_tree_with_two_channels(tmp_path):
    for name in "Ex_488_Em_525", "Ex_561_Em_600", "Ex_488_Em_525_MIP":
        write_tiles(DEEP, tmp_path / name, "tree", (2, 1.8, 1.8))
    found = find_tiles(tmp_path, (2, 1.8, 1.8))
    assert holds_tiles(tmp_path) and found.channels == ("Ex_488_Em_525", "Ex_561_Em_600")
    assert_placed(found, DEEP, [0, 2, 1, 3])
    with pytest.raises(InputError, match="--voxel-size"):
        find_tiles(tmp_path)
    with pytest.raises(InputError, match="do not meet"):
        find_tiles(tmp_path, (2, 0.9, 0.9))
    lost = min((tmp_path / "Ex_561_Em_600").glob("*/*"))
    shutil.rmtree(lost)
    with pytest.raises(InputError, match=lost.name):
        find_tiles(tmp_path, (2, 1.8, 1.8))


def test_a_terastitcher_project_from_another_computer(tmp_path):
    write_tiles(DEEP, tmp_path, "tree")
    stacks = [
        f'<Stack ABS_V="{y:.0f}" ABS_H="{x:.0f}" ABS_D="0" Z_RANGES="[0,6)" '
        f'DIR_NAME="{10 * x:06.0f}\\{10 * x:06.0f}_{10 * y:06.0f}"/>'
        for _, y, x in DEEP.stage
    ]
    (tmp_path / "xml_import.xml").write_text(
        '<?xml version="1.0"?><!DOCTYPE TeraStitcher SYSTEM "TeraStitcher.DTD"><TeraStitcher>'
        '<stacks_dir value="D:/scan"/><voxel_dims V="0.8" H="-0.8" D="3"/>'
        f'<dimensions stack_rows="2" stack_columns="2"/><STACKS>{"".join(stacks)}</STACKS>'
        "</TeraStitcher>"
    )
    found = find_tiles(tmp_path)
    assert found.voxel_um == (3, 0.8, 0.8)
    assert_placed(found, DEEP)


def test_a_tile_configuration_as_windows_saves_it(tmp_path):
    write_tiles(FLAT, tmp_path)
    path = tmp_path / "TileConfiguration.txt"
    text = path.read_text().replace("dim = 3", "# Größe\n\nDim=2").replace(", 0.0)", " ) ")
    path.write_text(text, "utf-16", newline="\r\n")
    assert_placed(find_tiles(tmp_path), FLAT)


def edit_list(old, new):
    def edit(path):
        listed = path.with_name("TileConfiguration.txt")
        listed.write_text(listed.read_text().replace(old, new))

    return edit


DAMAGE = {
    "lacks tiles: tile_002|missing tiles: .*tile_002": lambda path: path.unlink(),
    "tile_002.tif is truncated": lambda path: path.write_bytes(path.read_bytes()[:-900]),
    "differ in size.*tile_002.tif is 1 × 9 × 9": lambda path: tifffile.imwrite(
        path, FLAT.images[2][:, :9, :9]
    ),
    "tile_002.tif is a duplicate of .*tile_001": lambda path: shutil.copy(
        path.with_name("tile_001.tif"), path
    ),
}


@pytest.mark.parametrize("layout", ["fiji", "numbered"])
@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_tile_is_named(tmp_path, layout, message):
    write_tiles(FLAT, tmp_path, layout)
    DAMAGE[message](tmp_path / "tile_002.tif")
    with pytest.raises(InputError, match=message):
        find_tiles(tmp_path, overlap=0.25)


@pytest.mark.parametrize(
    "layout, damage, message",
    [
        ("numbered", lambda p: p.with_name("tile_000.tif").unlink(), "also has tile_000"),
        ("numbered", lambda p: p.with_name("tile_005.tif").unlink(), "also has tile_005"),
        ("numbered", lambda p: shutil.copy(p, p.with_name("tile_2.tif")), "duplicate.*tile_2.tif"),
        ("numbered", lambda p: shutil.copy(p, p.with_name("tile_002 (1).tif")), r"002 \(1\)"),
        ("fiji", edit_list("tile_002.tif", "tile_001.tif"), "tile_002"),
        ("fiji", edit_list("tile_002.tif", "../tile_002.tif"), "outside its folder"),
        ("fiji", edit_list("0.0)", "0,0)"), "Line 2 "),
    ],
)
def test_a_wrong_set_of_tiles_is_refused(tmp_path, layout, damage, message):
    write_tiles(FLAT, tmp_path, layout)
    damage(tmp_path / "tile_002.tif")
    with pytest.raises(InputError, match=message):
        find_tiles(tmp_path, overlap=0.25)


def test_a_hole_in_a_named_grid_and_a_cut_picture(tmp_path):
    write_named(tmp_path, [f"r{k // 3}c{k % 3}.jpg" for k in range(6)])
    path = tmp_path / "r1c1.jpg"
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"r1c1\.jpg is truncated"):
        find_tiles(tmp_path, overlap=0.25)
    path.unlink()
    with pytest.raises(InputError, match=r"r1c1\.jpg"):
        find_tiles(tmp_path, overlap=0.25)


def test_an_arrangement_is_never_guessed(tmp_path):
    write_tiles(cut_tiles(np.full((1, 99, 99), 500, np.uint16), (2, 2)), tmp_path, "numbered")
    with pytest.raises(InputError, match="such as --overlap"):
        find_tiles(tmp_path)
    with pytest.raises(InputError, match="do not show how"):
        find_tiles(tmp_path, overlap=0.15)
