"""A file past a limit is refused by name, before it has taken much memory."""

import json
import tracemalloc

import pytest

from plaquemap.core.errors import InputError
from plaquemap.formats.anchoring import read_anchors
from plaquemap.formats.atlases.names import read_structures
from plaquemap.formats.images import companions
from plaquemap.formats.labelled import qupath
from plaquemap.formats.manifest import read_manifest
from plaquemap.formats.model_folder import load_model
from plaquemap.formats.slides.rows import read_slide_table
from plaquemap.formats.tiles.fiji import read_configuration
from plaquemap.formats.tiles.terastitcher import read_project
from plaquemap.formats.visor.metadata import read_take


def anchors(path):
    return read_anchors(path, [], None)


def card(path):
    path.with_name("network.onnx").touch()
    return load_model(path.parent)


def take(path):
    return read_take(path.parent, None)


def header(columns):
    return ",".join(["path", *map(str, range(columns - 1))]) + "\n"


def repeated(start, part, times, end=""):
    return lambda: start + part * times + end


MARKERS = '{"slices": [{"filename": "a", "width": 1, "height": 1, "markers": ['
STACKS = '{"attributes": {"visor": {"visor_stacks": ['


@pytest.mark.parametrize(
    ("read", "name", "text", "message"),
    [
        (read_slide_table, "a.csv", repeated("image", "\na", 2**21), "limit of 4,194,304 bytes"),
        (read_slide_table, "a.csv", repeated("image,nr\na,", "1", 10**5, "x"), "not a number"),
        (read_manifest, "a.csv", repeated("path", "\ra", 5_000_001), "more lines than"),
        (read_manifest, "a.csv", repeated("path\n", ",", 2**23), "a line over the limit"),
        (read_manifest, "a.csv", repeated(header(1001), "a\n", 1), "more columns than"),
        (read_manifest, "a.csv", repeated(header(1000), "a\n", 10**5), "rows of 1,000 columns"),
        (read_structures, "a.txt", repeated("", "1 a\n", 100_001), "more structures than"),
        (read_structures, "a.txt", repeated("1 ", "a", 10**6, '"'), "line 1.*is neither"),
        (read_structures, "a.json", repeated("[" * 151, "]", 151), "150 levels"),
        (read_structures, "a.ilf", repeated("", "<a>", 10**6), "150 levels"),
        (qupath.read_shapes, "a.geojson", repeated("[", "[],", 2**21, "[]]"), "more values than"),
        (anchors, "a.json", repeated("", "[", 10**6), "150 levels"),
        (anchors, "a.json", repeated(MARKERS, "1,", 10**5, "1]}]}"), "slices/0/markers"),
        (read_project, "a.xml", repeated("<a>", "<a/>", 2**21, "</a>"), "more tags than"),
        (companions, "a.xml", repeated('<!DOCTYPE a [<!ENTITY b "c">]><a/>', "", 0), "Entities"),
        (read_configuration, "a.txt", repeated("", "a;;(0,0)\n", 10**5), "100,000 tiles"),
        (take, "zarr.json", repeated(STACKS, "{},", 10**5, "{}]}}}"), "VISoR's schema"),
        (card, "model.json", repeated("{}", " ", 2**20), "limit of 1,048,576 bytes"),
    ],
)
def test_a_small_file_cannot_take_much_memory(tmp_path, read, name, text, message):
    (tmp_path / name).write_text(text())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 64 * 2**20
    finally:
        tracemalloc.stop()


def test_the_deepest_atlas_is_within_the_limit_of_json(tmp_path):
    tree = []
    for id_ in range(65, 0, -1):
        tree = [{"id": id_, "name": "a", "children": tree}]
    (tmp_path / "a.json").write_text(json.dumps({"msg": tree}))
    assert [s.parent_id for s in read_structures(tmp_path / "a.json")] == [None, *range(1, 65)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"least_score": 0.5, "least_score": 0.9}', "'least_score' is given twice"),
        ('{"voxel_um": null}', "voxel_um: Input should be a valid number"),
        ('{"voxel_um": 1e-9}', "voxel_um: give it in µm"),
    ],
)
def test_a_slip_in_an_edited_card_is_named(tmp_path, text, message):
    (tmp_path / "model.json").write_text(text, "utf-16")
    with pytest.raises(InputError, match=message):
        card(tmp_path / "model.json")
