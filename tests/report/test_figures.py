import base64
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from plaquemap.core.atlas import Structure
from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.orientation import reorient
from plaquemap.report.dots import Colouring, Dots, upright
from plaquemap.report.examples import box_around, doubtful, grey_crop, typical
from plaquemap.report.projections import middle_planes, project_slabs
from plaquemap.report.regions import MOST_DIVISIONS, main_divisions, region_figures
from tests.measurement.scene import RIM, findings_from, make_scene, small_atlas


@pytest.fixture(scope="module")
def quantities():
    return make_scene().quantify()


def pixels(picture):
    return np.array(Image.open(io.BytesIO(base64.b64decode(picture.uri.split(",")[1]))))


def test_top_regions_are_the_finest_by_falling_load(quantities):
    ranked = region_figures(quantities.regions, "plaque", []).top
    assert {region.both["region_id"] for region in ranked} == {RIM, 549, 967}
    loads = [region.both["load_percent"] for region in ranked]
    assert loads == sorted(loads, reverse=True)


@pytest.mark.parametrize("exclude", [(), (1009,)])
def test_each_colour_holds_the_objects_that_the_table_counts_in_its_region(exclude):
    quantities = make_scene().quantify(exclude)
    colouring = Colouring.of(quantities.regions)
    both = quantities.regions.query("hemisphere == 'both'").set_index("region_id")
    *counts, elsewhere = np.bincount(colouring.codes(quantities.objects))
    assert len(counts) > 1 and counts == both["count"][colouring.divisions].tolist()
    assert elsewhere >= quantities.objects.eval("excluded or region_id == 0").sum() > 0


def test_a_flat_atlas_gives_the_regions_with_the_most_deposit():
    atlas = small_atlas()
    planes = np.arange(2, 34, dtype=np.uint32)
    flat = (Structure(1, "root", "", None), *(Structure(n, "", "", 1) for n in planes.tolist()))
    labels = (atlas.annotation > 0) * planes[:, None, None]
    regions = (
        make_scene(atlas=replace(atlas, annotation=labels, structures=flat)).quantify().regions
    )
    rows = regions.query("hemisphere == 'both' and region_id > 1")
    most = rows.nlargest(MOST_DIVISIONS, "object_volume_mm3")["region_id"]
    assert set(main_divisions(regions)) == set(most)


def test_typical_objects_follow_the_sizes_and_profiles_follow_the_area():
    objects = pd.DataFrame({"diameter_um": np.random.default_rng(0).permutation(400)})
    assert [row["diameter_um"] for row in typical(objects, 4)] == [49, 149, 249, 349]
    specks = pd.DataFrame({"diameter_um": [1] * 100 + [30] * 4}).eval("area_um2 = diameter_um ** 2")
    assert [row["diameter_um"] for row in typical(specks, 4)] == [30] * 4


def test_doubtful_objects_hold_the_worst_of_each_kind(quantities):
    objects = quantities.objects.assign(max_intensity=lambda table: table["id"] * 7 % 59)
    chosen = pd.DataFrame(doubtful(objects, 12)).set_index("id")["doubt"]
    objects = objects.set_index("id")
    worst = {
        objects["score"].idxmin(),
        objects["max_intensity"].idxmin(),
        objects["volume_um3"].idxmax(),
        objects.query("vessel_shaped")["volume_um3"].idxmax(),
        objects.query("region_id == 0")["volume_um3"].idxmax(),
    }
    assert len(set(chosen.index)) == 12 and worst < set(chosen.index)
    assert (objects["region_id"][chosen.index[chosen == "Outside the atlas"]] == 0).all()


def test_an_outline_lies_on_its_object_even_at_the_image_edge():
    grid = Grid((5, 30, 90), (4.0, 4.0, 4.0), (1.0, 1.0, 1.0))
    labels = np.zeros(grid.shape, np.uint32)
    labels[0, 3:6, 85:90] = labels[4, 3:5, 85:90] = 1  # Nothing in the plane of the centroid.
    [row] = findings_from(labels, grid).objects.to_dict("records")
    near = labels[box_around(row, grid).slices]
    crop = grey_crop(row, 100 + 400 * near, near, grid)
    bright = np.argwhere(pixels(crop.picture) == 255)[:, ::-1]
    corners = np.array(re.findall(r"M(\d+) (\d+)", crop.outline), int)
    assert len(bright) == 15 and len(corners) == 16
    assert corners.min(axis=0).tolist() == bright.min(axis=0).tolist()
    assert corners.max(axis=0).tolist() == (bright.max(axis=0) + 1).tolist()
    assert (crop.picture.width_um, crop.picture.scale_bar_um) == (160, 50)


@pytest.mark.parametrize("code", ["asr", "psl", "lia", "rps"])
def test_a_plaque_is_projected_at_its_place_and_size_however_the_brain_lay(code):
    marked = np.zeros((60, 40, 50), np.float32)
    marked[50, 10, 40] = 1  # Posterior, superior and left.
    stored = reorient(marked, "asr", code)
    grid = Grid(stored.shape, (15.0, 15.0, 15.0), (6.0, 6.0, 6.0))
    objects = pd.DataFrame(grid.to_um(np.argwhere(stored)), columns=["z_um", "y_um", "x_um"])
    objects, colouring = objects.assign(diameter_um=60, volume_um3=1e5), Colouring.of(None)
    overview, matrix = upright(Volume(0 * stored, grid, code))
    dots = Dots.of(objects, colouring, matrix)
    panels = project_slabs(overview, np.ones(marked.shape, bool), dots, colouring, 9)
    assert [panel.caption[-1] for panel in panels] == ["0", "0", "1"]
    red = pixels(panels[2].picture)[..., 0] > 128
    pixel_um = panels[2].picture.width_um / red.shape[1]
    assert (np.argwhere(red).mean(axis=0) + 0.5) * pixel_um == pytest.approx(
        [157.5, 607.5], abs=1.5
    )
    assert 2 * np.sqrt(red.sum() / np.pi) * pixel_um == pytest.approx(60, rel=0.03)
    assert "".join(panels[2].picture.sides) == "SIRL"


def test_a_sliver_of_a_sample_still_has_its_pictures():
    overview = Volume(np.ones((1, 1300, 1)), Grid((1, 1300, 1), (2000.0, 16.0, 16.0)))
    panels = middle_planes(overview, overview.data > 0)
    assert [pixels(panel.picture).shape[:2] for panel in panels] == [(512, 1), (1, 1), (1, 512)]


def test_planes_name_the_sides_of_the_sample():
    overview = replace(make_scene().tissue, orientation="psl")
    panels = middle_planes(overview, overview.data > 0)
    assert ["".join(panel.picture.sides) for panel in panels] == ["SILR", "PALR", "PASI"]
