"""Labels from each program give the planted boxes, and mistakes name their row."""

import json
import shutil
import zipfile

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from plaquemap import InputError
from plaquemap.core.labelled import boxes_of
from plaquemap.formats.labelled import fiji, napari, qupath, read_labelled, read_mask
from plaquemap.formats.labelled.box_table import read_groups
from plaquemap.formats.labelled.marks import join_planes

UM = (4.0, 2.0, 2.0)
BOXES = np.array(
    [
        [z, 3 + 5 * n, 30 - 4 * n, z + 3, 7 + 5 * n, 33 - 4 * n]
        for n, z in enumerate([0, 20, 9, 33, 14, 27])
    ]
)
HEADER = "patch,z0,y0,x0,z1,y1,x1"
EDITORS = [(napari, "csv"), (fiji, "zip"), (qupath, "geojson")]


def mask():
    planted = np.zeros((40, 40, 40), np.uint8)
    for box in BOXES:
        planted[tuple(map(slice, box[:3], box[3:], strict=True))] = 255
    return planted


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "labels").mkdir()
    noise = np.random.default_rng(0).poisson(100, (40, 40, 40))
    tifffile.imwrite(tmp_path / "images/a.tif", (noise + mask()).astype(np.uint16))
    return tmp_path


def write_table(folder, boxes, name="a"):
    rows = (",".join(map(str, [name, *box])) for box in boxes)
    (folder / "boxes.csv").write_text("\n".join([HEADER, *rows]))


def ordered(boxes):
    return sorted(np.asarray(boxes).tolist())


def boxes_in(folder):
    return ordered(read_labelled(folder, UM)[0].boxes)


def test_the_reference_boxes_are_those_of_the_masks(data):
    blocks = read_labelled(data / "lightsheet_cfos", (6, 1.62, 1.62))
    assert {block.group for block in blocks} == {"753", "1008", "1147", "1230"}
    for block in blocks[:3]:
        assert ordered(block.boxes) == ordered(
            boxes_of(read_mask(data / "lightsheet_cfos", block.name))
        )


def test_masks_are_read_only_without_boxes(folder):
    (folder / "masks").mkdir()
    tifffile.imwrite(folder / "masks/a.tif", mask())
    [block] = read_labelled(folder, UM)
    assert ordered(block.boxes) == ordered(BOXES) and block.mask.max() == len(BOXES)
    write_table(folder, BOXES)
    (folder / "masks/a.tif").write_text("no image")
    [block] = read_labelled(folder, UM)
    assert block.mask is None and ordered(block.boxes) == ordered(BOXES)


def test_a_table_as_a_spreadsheet_saves_it(folder):
    rows = [";".join(["A.TIF", *(f"{v},0" for v in box[[2, 5, 1, 4, 0, 3]])]) for box in BOXES]
    text = "\r\n".join(["My boxes", "Image;X0;X1;Y0;Y1;Z0;Z1", ";;;;;;", *rows])
    (folder / "boxes.csv").write_text(text, encoding="utf-8-sig")
    assert boxes_in(folder) == ordered(BOXES)


@pytest.mark.parametrize(("editor", "suffix"), EDITORS)
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3, *[st.integers(1, 5)] * 3), max_size=8))
def test_written_shapes_come_back_as_the_same_boxes(tmp_path_factory, editor, suffix, drawn):
    starts = np.reshape(drawn, (-1, 6))[:, :3] + np.outer(range(len(drawn)), [0, 0, 10])
    boxes = np.hstack([starts, starts + np.reshape(drawn, (-1, 6))[:, 3:]]).astype(int)
    path = tmp_path_factory.getbasetemp() / f"shapes.{suffix}"
    editor.write_shapes(path, boxes)
    assert ordered([mark.corners for mark in join_planes(editor.read_shapes(path))]) == ordered(
        boxes
    )


@pytest.mark.parametrize(("editor", "suffix"), EDITORS[1:])
def test_numbered_objects_that_are_stacked_stay_apart(folder, editor, suffix):
    stacked = [[2, 5, 5, 4, 9, 9], [4, 5, 5, 7, 9, 9]]
    editor.write_shapes(folder / f"images/a.tif.{suffix}", np.array(stacked))
    assert boxes_in(folder) == stacked


def test_napari_outlines_of_changing_size_join_along_the_axis_they_were_drawn_across(folder):
    rows = ["index,shape-type,vertex-index,axis-0,axis-1,axis-2"]
    for index, (y, half) in enumerate([(11, 3.2), (10, 1.2), (12, 2.2)]):
        corners = [(20 - half, 8), (20, 8 + half), (20 + half, 8), (20, 8 - half)]
        rows += [f"{index},polygon,{n},{z},{y},{x}" for n, (z, x) in enumerate(corners)]
    (folder / "labels/a.csv").write_text("\n".join(rows))
    assert boxes_in(folder) == [[17, 10, 5, 24, 13, 12]]


def test_fiji_rois_on_the_first_and_last_slice_and_over_the_edge(folder):
    def roi(name, kind=ROI_TYPE.OVAL, left=-2, **place):
        return ImagejRoi(
            roitype=kind, name=name, top=3, bottom=9, left=left, right=left + 6, **place
        )

    rois = [
        roi("Object 1 top", position=3),
        roi("object 1", z_position=8, c_position=1, t_position=1),
    ]
    roiwrite(folder / "labels/a.zip", [*rois, roi("0021-0006-0023", left=20)])
    with zipfile.ZipFile(folder / "labels/a.zip", "a") as archive:
        archive.writestr("__MACOSX/._a.roi", "litter")
    assert boxes_in(folder) == [[2, 3, 0, 8, 9, 4], [20, 3, 20, 21, 9, 26]]


def test_files_that_fiji_and_qupath_wrote(data):
    with pytest.raises(InputError, match="on no slice"):
        fiji.read_shapes(data / "formats/fiji_roi/rectangle.roi")
    with pytest.raises(InputError, match="is a point"):
        fiji.read_shapes(data / "formats/fiji_roi/point.roi")
    path = data / "formats/qupath/polygon.geojson"
    x, y = np.vstack([p[0] for p in json.loads(path.read_text())["coordinates"]]).T
    [shape] = qupath.read_shapes(path)
    np.testing.assert_allclose(shape.corners, [0, y.min(), x.min(), 1, y.max(), x.max()], atol=0.5)


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([*BOXES, [1, 1, 38, 3, 3, 41]], r"line 8: .*x 38 to 41.* outside block a"),
        ([*BOXES, [-1, 1, 3, 3, 3, 4]], r"line 8: .* outside"),
        ([[5, 9, 3, 8, 4, 6]], "line 2: y1 = 4 is not above y0 = 9"),
        (BOXES[:, [2, 1, 0, 5, 4, 3]], r"line 2: the axes look swapped.* given as x, y, z"),
        (BOXES[:, [0, 2, 1, 3, 5, 4]], r"line 2: the axes look swapped.* given as z, x, y"),
        (BOXES[:, [1, 2, 0, 4, 5, 3]], r"line 2: the axes look swapped.* given as x, z, y"),
        ([], "No object is marked"),
    ],
)
def test_a_wrong_box_is_named_by_its_line(folder, boxes, message):
    write_table(folder, boxes)
    with pytest.raises(InputError, match=message):
        read_labelled(folder, UM)


def test_objects_drawn_on_one_plane_only_are_refused(folder):
    flat = [[z, 2, 2, z + 1, 12, 12] for z in range(0, 30, 5)]
    napari.write_shapes(folder / "labels/a.csv", np.array(flat))
    with pytest.raises(InputError, match=r"shape 0\): 6 of 6 objects are drawn on one plane"):
        read_labelled(folder, UM)


def test_a_block_without_labels_is_not_taken_for_empty(folder):
    qupath.write_shapes(folder / "labels/a.geojson", BOXES)
    shutil.copy(folder / "images/a.tif", folder / "images/b.tif")
    with pytest.raises(InputError, match="Block b has no file"):
        read_labelled(folder, UM)
    (folder / "labels/b.csv").touch()
    assert [len(block.boxes) for block in read_labelled(folder, UM)] == [len(BOXES), 0]
    write_table(folder, BOXES)
    with pytest.raises(InputError, match="boxes in both"):
        read_labelled(folder, UM)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("boxes.csv", f"{HEADER}\nb,1,1,1,2,2,2", "line 2: patch 'b' is not among the images"),
        ("labels/b.csv", "", "belongs to no image"),
        ("labels/a.zip", "text", "damaged"),
        ("labels/a.geojson", "[" * 10**5, "not valid JSON"),
        ("labels/a.geojson", '[{"geometry": null}]', "feature 1 is not a GeoJSON polygon"),
        ("labels/a.geojson", '{"type": "Point", "coordinates": [1, 2]}', "gives no box"),
        ("labels/a.csv", "index,shape-type,vertex-index,axis-0,axis-1\n", "2 axes"),
    ],
    ids=range(7),
)
def test_unusable_labels(folder, name, content, message):
    (folder / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_labelled(folder, UM)


def test_blocks_and_groups_are_matched_however_they_are_typed(tmp_path):
    names = ["Mu\N{COMBINING DIAERESIS}ller", "b"]
    (tmp_path / "blocks.csv").write_text("patch,group\nmüller,rat a\nb,Rat\xa0A", "utf-8")
    assert read_groups(tmp_path / "blocks.csv", names) == dict.fromkeys(names, "rat a")
