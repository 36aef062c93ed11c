import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from plaquemap.core.atlas import LEFT
from plaquemap.core.model import ModelCard, TrainingData
from plaquemap.measurement.quantify import quantify
from plaquemap.report.seams import Assembly
from tests.measurement.scene import make_scene
from tests.report.pages import GOOD_FIT, Page, job_of, report_of


@pytest.fixture(scope="module")
def scene():
    return make_scene()


@pytest.fixture(scope="module")
def healthy(scene):
    """Enough objects for every check, none of which it should fail."""
    quantities = scene.quantify()
    objects = pd.concat([quantities.objects] * 2, ignore_index=True)
    objects = objects.assign(vessel_shaped=False, max_intensity=objects.index + 500.0)
    regions = quantities.regions.assign(count=3 * quantities.regions["count"])
    regions.loc[regions["region_id"] == 0, "object_volume_mm3"] = 0
    depth = pd.concat([quantities.depth[:1]] * 2, ignore_index=True).assign(
        depth_from_um=[0.0, 100.0], depth_to_um=[100.0, 200.0], count=60
    )
    return replace(quantities, objects=objects, regions=regions, depth=depth)


def concerns(html):
    listed = re.search(r'<ul class="concerns">(.*?)</ul>', html, re.S)
    return [Page(item).text for item in listed[1].split("<li>")[1:]] if listed else []


@pytest.mark.parametrize("count", [0, 1, 40])
@pytest.mark.parametrize("with_atlas", [False, True])
def test_the_page_is_offline_and_shows_the_totals(count, with_atlas):
    scene, boxes = make_scene(count=count), []
    quantities = scene.quantify() if with_atlas else quantify([scene.findings()], scene.tissue)
    job = job_of(scene.grid, ["plaque"], "asr" if with_atlas else None)
    html = report_of(scene, quantities, job, boxes)
    page = Page(html)
    assert len(boxes) == 2 * min(count, 12)
    assert "url(" not in html
    assert all(a.startswith("data:image/") or f'id="{a[1:]}"' in html for a in page.links)
    assert re.search(rf"Whole sample[\s–]+[\d.]+ {count} ", page.text)  # noqa: RUF001
    assert ("No objects were found" in page.text) == (count == 0)
    assert ("Coronal projections" in page.text) == with_atlas
    assert not re.search(r"\b(nan|None|inf)\b|<NA>", page.text)


def test_a_sample_without_tissue_says_so():
    scene = make_scene(count=0)
    scene.tissue_mask[:] = False
    [concern] = concerns(report_of(scene, quantify([scene.findings()], scene.tissue)))
    assert "No tissue was measured" in concern


def test_a_missing_hemisphere_is_not_drawn_as_zero():
    scene = make_scene(only=LEFT)
    html = report_of(scene, scene.quantify())
    assert "right: not imaged" in html and "left: not imaged" not in html
    [concern] = concerns(html)
    assert concern.startswith("Coverage") and "and 0% of its right" in concern


def test_a_sound_sample_passes_every_check(scene, healthy):
    text = Page(report_of(scene, healthy)).text
    assert "No automatic check raised a concern Passed: 6" in text
    assert text.index("automatic check") < text.index("Totals")


@pytest.mark.parametrize(
    ("topic", "table", "rows", "column", "value"),
    [
        ("Shapes", "objects", "id < 20", "vessel_shaped", True),
        ("Shapes", "objects", "index == 0", "volume_um3", 1e8),
        ("Saturation", "objects", "id < 20", "max_intensity", 65535),
        ("Load", "summary", "index == 0", "load_percent", 60.0),
        ("Depth", "depth", "depth_from_um > 0", "object_volume_mm3", 1e-6),
        ("Sides", "regions", "hemisphere == 'left'", "load_percent", 0.01),
        ("Outside the atlas", "regions", "region_id == 0", "object_volume_mm3", 1e-3),
    ],
)
def test_a_planted_fault_raises_its_concern_alone(
    scene, healthy, topic, table, rows, column, value
):
    faulty = getattr(healthy, table).copy()
    faulty.loc[faulty.eval(rows), column] = value
    [concern] = concerns(report_of(scene, replace(healthy, **{table: faulty})))
    assert concern.startswith(topic)


def test_notes_and_a_narrow_fit_are_concerns(scene, healthy):
    job = job_of(scene.grid, ["plaque"], notes=("Too coarse.",))
    html = report_of(scene, healthy, job, fit=replace(GOOD_FIT, agreement=0.09))
    assert "2 things to look at" in html
    assert [concern[:11] for concern in concerns(html)] == ["Too coarse.", "Registratio"]


def test_the_methods_tell_what_this_run_did(scene):
    def methods(*arguments, **more):
        html = report_of(scene, *arguments, **more)
        return Page(re.search(r'<p class="methods">(.*?)</p>', html, re.S)[1]).text

    plain = methods(quantify([scene.findings()], scene.tissue))
    assert "4 × 4 × 4 µm" in plain and "simulated plaques" in plain and "atlas" not in plain
    data = TrainingData(
        labels="boxes",
        blocks=(),
        held_out=(),
        objects=313,
        median_box_um=(9, 9, 9),
        sha256="",
        seed=0,
    )
    job = job_of(scene.grid, ["plaque"], tissue="all", hemisphere="left")
    full = methods(scene.quantify([1009]), job, card=ModelCard(data=data, least_voxels=9))
    for fact in "313 objects labelled with boxes", "fewer than 9", "“small”", ": fiber tracts.":
        assert fact in full
    assert "left hemisphere" in full and "whole image" in full and "simulated" not in full


def test_every_weak_seam_is_drawn_between_its_tiles_and_listed(scene, healthy):
    names = [f"{n:03}" for n in range(21)]
    positions = pd.DataFrame({"tile": names, "y_px": 0, "x_px": 100 * np.arange(21), "section": 1})
    seams = pd.DataFrame({"tile": names[:-1], "neighbour": names[1:], "section": 1})
    seams = seams.assign(confidence=0.5, residual_px=0.2, weak=seams.index >= 10)
    assembly = Assembly(positions, seams)
    [drawn] = assembly.maps()
    assert drawn.weak.startswith("M50.0 50.0L") and drawn.weak.endswith("L94.0 50.0")
    text = Page(report_of(scene, healthy, assembly=assembly)).text
    assert re.findall(r"(\d+) \d+ 0.500 0.200 yes", text) == names[10:-1]
    assert "All 20 were matched" not in text
    sound = Assembly(positions, seams.assign(weak=False))
    assert "All 20 were matched" in report_of(scene, healthy, assembly=sound)


def test_the_page_stops_growing_with_the_objects(scene):
    quantities = quantify([scene.findings()], scene.tissue)
    sizes = []
    for count in 125_000, 375_000:
        objects = quantities.objects.iloc[np.arange(count) % len(quantities.objects)]
        objects = objects.assign(diameter_um=1.0)
        sizes.append(len(report_of(scene, replace(quantities, objects=objects))))
    assert sizes[1] == pytest.approx(sizes[0], rel=0.02) and sizes[1] < 2_500_000
