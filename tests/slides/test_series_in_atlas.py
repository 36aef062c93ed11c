"""Sections are cut obliquely from a simulated atlas, with brown dots at known places in it."""

import json
from dataclasses import replace
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

import plaquemap
from plaquemap.core.errors import InputError, RegistrationError
from plaquemap.core.geometry import Grid
from plaquemap.core.series import Slide, plane_grid
from plaquemap.formats.anchoring import read_anchors
from plaquemap.formats.atlases import write_atlas
from plaquemap.registration.series import verdict
from plaquemap.registration.series.anchored import place_anchored
from plaquemap.registration.series.fit import SeriesFit
from plaquemap.simulate.atlas import simulate_atlas

ALLEN = Grid((66, 40, 57), (200.0,) * 3, (0.0, 0.0, 0.0))
SIDE, PIXEL_UM, SPACING_UM, SHRUNK, TILT = 260, 50.0, 900.0, 0.9, (0.1, -0.07)
MIRRORED = 4


def plane_of(number):
    """The atlas's point at a slide's centre, and its steps for a pixel down and across."""
    angle = np.random.default_rng(number).uniform(0, 2 * np.pi)
    steps = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    steps[1] *= -1 if number == MIRRORED else 1
    steps = np.c_[steps @ TILT, steps] * PIXEL_UM / SHRUNK
    return np.array([2000 + number * SPACING_UM / SHRUNK, 3900, 5600]), steps


@pytest.fixture(scope="module")
def cut(tmp_path_factory):
    """The folder, and where in the atlas the dots are."""
    folder, atlas = tmp_path_factory.mktemp("series"), simulate_atlas(ALLEN.extent_um, 200, seed=0)
    write_atlas(atlas, folder / "atlas")
    dots, rows, offsets = [], [], np.moveaxis(np.indices((SIDE, SIDE)), 0, -1) - (SIDE - 1) / 2
    for number in range(1, 10):
        centre, steps = plane_of(number)
        points = centre + offsets @ steps
        at = np.moveaxis(atlas.grid.to_index(points), -1, 0)
        shade = ndimage.map_coordinates(atlas.template.astype(float), at, order=1)
        tissue = ndimage.map_coordinates(np.float32(atlas.annotation > 0), at, order=1) > 0.5
        rgb = 245 - (tissue * (110 - shade / 16))[..., None] * (1, 1, 0.5)
        marked = np.zeros_like(tissue)
        marked[20::30, 20::30] = ndimage.binary_erosion(tissue, iterations=8)[20::30, 20::30]
        rgb[ndimage.maximum_filter(marked, 3)] = (110, 65, 30)
        Image.fromarray(rgb.astype(np.uint8)).save(folder / f"a_s{number:03}.png")
        dots.append(points[marked])
        rows.append({"image": f"a_s{number:03}.png", "mirrored": number == MIRRORED})
    pd.DataFrame(rows).to_csv(folder / "slides.csv", index=False)
    return folder, np.concatenate(dots)


def entry(number):
    """QuickNII counts 25 µm voxels from the left, posterior, inferior corner."""
    centre, (down, across) = plane_of(number)
    corner = np.subtract(ALLEN.extent_um, centre - SIDE / 2 * (down + across) + 100)
    vectors = np.array([corner, -SIDE * across, -SIDE * down])[:, [2, 0, 1]] / 25
    size = {"width": 100, "height": 100}
    return {"filename": f"A_s{number:03}.jpg", "nr": number, "anchoring": [*vectors.flat]} | size


def run(cut, **settings):
    folder, dots = cut
    settings |= {"pixel_size": PIXEL_UM, "atlas": str(folder / "atlas"), "workers": 1}
    plaquemap.run(folder / "slides.csv", folder / "out", **settings)
    objects = pd.read_csv(folder / "out" / "objects.csv")
    places = objects[["atlas_z_um", "atlas_y_um", "atlas_x_um"]].dropna()
    return KDTree(dots).query(places)[0], pd.read_csv(folder / "out" / "sections.csv")


def test_turned_shrunk_and_oblique_sections_find_their_place(cut):
    errors_um, sections = run(cut, spacing=SPACING_UM, orientation="asr", hemisphere="both")
    assert len(errors_um) > 0.9 * len(cut[1])
    assert np.median(errors_um) < 200 and np.quantile(errors_um, 0.9) < 400
    assert sections["atlas_agreement"].notna().all()


def test_an_anchoring_is_followed_and_a_slide_without_one_is_left_out(cut):
    path = cut[0] / "anchoring.json"
    path.write_text(json.dumps({"slices": [entry(number) for number in range(1, 9)]}))
    errors_um, sections = run(cut, anchoring=path)
    assert len(errors_um) > 0.8 * len(cut[1]) and np.median(errors_um) < 10
    assert sections["concern"].iloc[-1] == "It is not anchored."
    np.testing.assert_allclose(sections["interval_um"][:8], SPACING_UM / SHRUNK, rtol=0.02)
    report = (cut[0] / "out" / "report.html").read_text("utf-8")
    assert f"{len(errors_um)} of the {sections['count'].sum()} profiles" in report  # In 3D.
    assert "DeepSlice anchoring" in report and "Not placed in the atlas" in report


def test_an_anchoring_that_misses_the_brain_does_not_become_a_table(cut):
    entries = [entry(number) for number in range(1, 10)]
    for each in entries:
        each["anchoring"][2] += 150
    (path := cut[0] / "astray.json").write_text(json.dumps({"slices": entries}))
    with pytest.raises(RegistrationError, match=r"outside the atlas's brain.*overlay\.png"):
        run(cut, anchoring=path)
    assert (cut[0] / "out" / "registration" / "overlay.png").exists()
    assert not (cut[0] / "out" / "regions.csv").exists()


def placed(tmp_path, text, points_um=((0, 0), (6000, 3000)), atlas=ALLEN):
    (tmp_path / "file").write_text(text)
    grid = plane_grid((SIDE, SIDE), (PIXEL_UM, PIXEL_UM))
    known = {"marker": "tau", "fingerprint": "", "read_width": 1, "reach_um": (1, 1)}
    slide = Slide(
        name="a", path=tmp_path / "a_s002.svs", grid=grid, number=2, position_um=0, **known
    )
    anchors = read_anchors(tmp_path / "file", [slide], atlas)
    return place_anchored([slide], [anchors["a"]], atlas, True)[0](np.array(points_um, float))


def as_json(**changes):
    return json.dumps({"target": "ABA_Mouse_CCFv3", "slices": [entry(2) | changes]})


def test_xml_and_a_match_by_number_give_the_same_place(tmp_path):
    keys = [vector + axis for vector in "ouv" for axis in "xyz"]
    query = urlencode(dict(zip(keys, entry(2)["anchoring"], strict=True))).replace("&", "&amp;")
    xml = f'<series><slice filename="small.png" nr="2" width="9" height="9" anchoring="{query}"/>'
    np.testing.assert_allclose(placed(tmp_path, xml + "</series>"), placed(tmp_path, as_json()))


def test_a_visualign_marker_takes_its_point_to_where_it_was_dragged_from(tmp_path):
    def slide_um(y, x):
        return [np.array([y, x]) / 100 * SIDE * PIXEL_UM - PIXEL_UM / 2]

    bent = placed(tmp_path, as_json(markers=[[40, 60, 45, 52]]), slide_um(52, 45))
    np.testing.assert_allclose(bent, placed(tmp_path, as_json(), slide_um(60, 40)), atol=15)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1, 2", "is not an anchoring"),
        (as_json(anchoring=[1, 2, 3]), "slices/0/anchoring"),
        (as_json(anchoring=[0] * 9), "no sensible size"),
        (as_json(filename="other.png", nr=7), "anchors none of the slides"),
        (as_json(width=150), "not the shape of a_s002.svs"),
        (as_json().replace("ABA_Mouse", "WHS_Rat"), "another extent"),
        (json.dumps({"slices": [entry(2)] * 2}), "unclear which entry"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_anchoring_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        placed(tmp_path, text)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"reversed_lead": 1.3}, "other way round, as psr"),
        ({"scale": (0.5, 1.0)}, "Check the spacing"),
        ({"typical_agreement": 0.25}, "anatomy does not match"),
    ],
)
def test_a_bad_fit_is_given_its_likely_cause(fault, message):
    good = SeriesFit([], np.ones(3), 0.6, 0.9, "both", (1.0, 1.0), (0.0, 0.0), 0.0, 0.8)
    assert verdict.series_problem(good, "asr") is None
    assert message in verdict.series_problem(replace(good, **fault), "asr")
