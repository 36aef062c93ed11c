import base64
import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from plaquemap.core.atlas import LEFT
from plaquemap.core.geometry import Box, Grid, Volume
from plaquemap.measurement.quantify import quantify
from plaquemap.report.charts import top_regions
from plaquemap.report.page import render_report
from plaquemap.report.pictures import central_sections, choose_examples, crop_examples
from tests.measurement.scene import RIM, findings_from, make_scene


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def reader(labels, boxes):
    def read_crop(marker, box):
        assert box == box.clipped(Box.of(labels.shape))
        boxes.append(box)
        return 100 + 400 * (labels[box.slices] > 0).astype(np.uint16), labels[box.slices]

    return read_crop


def render(scene, quantities, boxes=None, **changes):
    arguments = {
        "title": "mouse 1",
        "quantities": quantities,
        "facts": {"Voxel size": "4 µm"},
        "notes": [],
        "overview": scene.tissue,
        "overlay_png": None,
        "read_crop": reader(scene.labels, [] if boxes is None else boxes),
        "grid": scene.grid,
    }
    return render_report(**arguments | changes)


@pytest.mark.parametrize("count", [0, 1, 40])
@pytest.mark.parametrize("with_atlas", [False, True])
def test_the_page_is_offline_and_shows_the_totals(count, with_atlas):
    scene = make_scene(count=count)
    quantities = scene.quantify() if with_atlas else quantify([scene.findings()], scene.tissue)
    boxes = []
    html = render(scene, quantities, boxes, overlay_png=b"png" if with_atlas else None)
    page = Page(html)
    assert len(boxes) == min(count, 12)
    assert len(page.links) == 3 + len(boxes) + with_atlas
    assert all(link.startswith("data:image/png;") for link in page.links)
    assert "script" not in page.tags and "url(" not in html
    assert re.search(rf"Whole sample[\s–]+[\d.]+\s+{count}\s", page.text)  # noqa: RUF001
    assert ("No objects were found" in page.text) == (count == 0)
    assert not re.search(r"\b(nan|None|inf)\b|<NA>", page.text)


def test_names_stay_text():
    name = '</title><script>alert("&")</script>'
    scene = make_scene()
    renamed = tuple(replace(s, acronym=name, name=name) for s in scene.atlas.structures)
    atlas = replace(scene.atlas, structures=renamed)
    quantities = quantify([scene.findings(name)], scene.tissue, atlas, scene.carried, [1009])
    page = Page(render(scene, quantities, title=name, facts={name: name}, notes=[name]))
    assert "script" not in page.tags and page.text.count(name) > 10


def test_a_missing_hemisphere_is_not_drawn_as_zero():
    scene = make_scene(only=LEFT)
    text = Page(render(scene, scene.quantify())).text
    assert "right: not imaged" in text and "left: not imaged" not in text


def test_the_page_does_not_grow_with_the_sample():
    scene = make_scene()
    quantities = quantify([scene.findings()], scene.tissue)
    crowded = replace(quantities, objects=pd.concat([quantities.objects] * 2000))
    noise = np.random.default_rng(0).random((2, 1500, 1500), np.float32)
    overview = Volume(noise, Grid(noise.shape, (1000.0, 16.0, 16.0), (-800.0, 0.0, 0.0)))
    assert len(render(scene, crowded, overview=overview)) < 600_000


def test_top_regions_are_the_finest_by_falling_load():
    ranked = top_regions(make_scene().quantify().regions)
    assert {region.both["region_id"] for region in ranked} == {RIM, 549, 967}
    loads = [region.both["load_percent"] for region in ranked]
    assert loads == sorted(loads, reverse=True)


def test_examples_span_sizes_and_scores():
    objects = make_scene().findings().objects
    chosen = choose_examples(objects)
    assert pd.qcut(objects["volume_um3"], 4)[chosen.index].value_counts().tolist() == [3] * 4
    assert {objects["score"].min(), objects["score"].max()} < set(chosen["score"])


def test_an_outline_lies_on_its_object_even_at_the_image_edge():
    grid = Grid((5, 30, 90), (4.0, 4.0, 4.0), (1.0, 1.0, 1.0))
    labels = np.zeros(grid.shape, np.uint32)
    labels[0, 3:6, 85:90] = labels[4, 3:5, 85:90] = 1  # Nothing in the plane of the centroid.
    objects = findings_from(labels, grid).objects.assign(marker="plaque")
    [crop] = crop_examples(objects, reader(labels, []), grid)
    image = np.array(Image.open(io.BytesIO(base64.b64decode(crop.picture.png_uri.split(",")[1]))))
    bright = np.argwhere(image == 255)[:, ::-1]
    corners = np.array(re.findall(r"M(\d+) (\d+)", crop.outline), int)
    assert len(bright) == 15 and len(corners) == 16
    assert corners.min(axis=0).tolist() == bright.min(axis=0).tolist()
    assert corners.max(axis=0).tolist() == (bright.max(axis=0) + 1).tolist()
    assert (crop.picture.width_um, crop.picture.scale_bar_um) == (160, 50)


def test_sections_name_the_sides_of_the_sample():
    scene = make_scene()
    sections = central_sections(replace(scene.tissue, orientation="psl"), scene.findings().objects)
    assert ["".join(section.sides) for section in sections] == ["SILR", "PALR", "PASI"]
