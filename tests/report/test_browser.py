"""The report in headless Chromium."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import plaquemap
from plaquemap.core.atlas import LEFT
from plaquemap.measurement.quantify import quantify
from plaquemap.report.seams import Assembly
from tests.measurement.scene import make_scene
from tests.report.pages import job_of, report_of

HOSTILE = """"'><script>document.title='ran'</script><img src=x onerror=alert(1)>{{7*7}}&lt;"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must raise no error and ask for nothing but itself."""
    page, events, path = browser.new_page(offline=True), [], tmp_path / "shown.html"
    for kind in "console", "pageerror", "dialog":
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: events.append(request.url))

    def show(html):
        path.write_text(html, "utf-8")
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert events == [path.as_uri()]


def assert_plain_and_narrow(page):
    assert page.locator("script").count() == 1 and page.locator("[onerror]").count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_hostile_names_stay_text(show):
    scene, name = make_scene(), HOSTILE.replace("/", "")
    renamed = tuple(replace(s, acronym=HOSTILE, name=HOSTILE) for s in scene.atlas.structures)
    scene.atlas = replace(scene.atlas, name=HOSTILE, structures=renamed)
    findings = [scene.findings(HOSTILE), scene.findings("tau")]
    quantities = quantify(findings, scene.tissue, scene.atlas, scene.carried, [1009])
    job = job_of(scene.grid, [HOSTILE, "tau"], name=name, notes=(HOSTILE,), model=HOSTILE)
    tiles = pd.DataFrame({"tile": [HOSTILE, "b"], "y_px": 0, "x_px": [0, 9], "section": 1})
    seams = tiles[:1].assign(neighbour="b", confidence=0.1, residual_px=1.0, weak=True)
    page = show(report_of(scene, quantities, job, assembly=Assembly(tiles, seams)))
    assert page.title() == f"{name} · plaquemap"
    for part in ".verdict", "nav", ".legend", ".crops", ".bars", ".tree", "td", ".methods", "dl":
        assert page.locator(part).filter(has_text=HOSTILE).count() > 0
    tree = page.locator(".tree").first
    tree.get_by_role("searchbox").fill(HOSTILE)
    assert tree.locator(".match").count() == 5
    assert_plain_and_narrow(page)


def test_hostile_names_of_slides_stay_text(show, tmp_path):
    slide = np.full((120, 160, 3), 245, np.uint8)
    slide[15:105, 20:140], slide[50:60, 70:80] = (205, 190, 210), (120, 70, 35)
    path = tmp_path / f"{HOSTILE.replace('/', '')}.png"
    Image.fromarray(slide).save(path)
    plaquemap.run(path, tmp_path / "out", voxel_size=(5, 5), workers=1)
    page = show((tmp_path / "out/report.html").read_text("utf-8"))
    assert page.locator("h1").inner_text() == path.name
    assert page.locator(".crops figure").count() == 2
    assert "One stained section with pixels of 5 µm" in page.locator(".methods").inner_text()
    assert_plain_and_narrow(page)


def test_the_tree_folds_sorts_and_searches(show):
    scene = make_scene(only=LEFT)
    quantities = scene.quantify()
    tree = show(report_of(scene, quantities)).locator(".tree")
    rows = tree.locator("tbody th")

    def shown():
        return [text.split()[-1] for text in rows.all_inner_texts()]

    assert shown() == ["root", "grey", "CTX", "NA", "CM", "tracts", "cm", "outside"]
    tree.locator("tr", has_text="Grey matter").get_by_role("button").click()
    assert shown() == ["root", "grey", "tracts", "cm", "outside"]
    tree.get_by_role("searchbox").fill(" LAYER  1")
    assert shown() == ["root", "grey", "CTX", "NA"]
    tree.get_by_role("searchbox").fill("")
    tree.get_by_role("button", name="Region", exact=True).click()
    assert shown() == ["outside", "root", "tracts", "cm", "grey", "CM", "CTX", "NA"]

    left = quantities.regions.query("hemisphere == 'left'").set_index("acronym")
    falling = left["load_percent"][["NA", "CM", "cm"]].nlargest(3).index.tolist()
    tree.get_by_role("checkbox").check()
    for order in falling, falling[::-1]:
        tree.get_by_role("button", name="Left load").click()
        assert shown() == [*order, "outside"]  # What has no value stays last.
    expect(tree.locator("output")).to_have_text("4 of 8 rows")


@pytest.mark.parametrize(("code", "front", "top"), [("asr", 1, -1), ("asl", -1, 1)])
def test_the_3d_view_keeps_left_and_right(show, code, front, top):
    """The objects lie at high x. From the front, a brain's left is on the viewer's right."""
    scene = make_scene()
    scene.labels[:, :, :70] = 0
    job = job_of(scene.grid, ["plaque"], code)
    page = show(report_of(scene, quantify([scene.findings()], scene.tissue), job))

    def coloured():
        """How far right of the middle each strongly coloured pixel lies."""
        image = Image.open(io.BytesIO(page.locator("canvas").screenshot())).convert("RGB")
        return np.nonzero(np.ptp(np.array(image), axis=2) > 90)[1] - image.width / 2

    for name, side in ("Top", top), ("Front", front):
        page.get_by_role("button", name=name).click()
        assert (side * coloured()).min() > 0
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + 10, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 10 + 150 * np.pi, box["y"] + box["height"] / 2)  # Half a turn.
    page.mouse.up()
    assert (front * coloured()).max() < 0
    for tick in page.get_by_role("checkbox").all():
        tick.uncheck()
    assert not coloured().size
