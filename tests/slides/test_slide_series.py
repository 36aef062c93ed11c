"""What is understood of a series: its order, positions and intervals, and what is refused."""

import numpy as np
import pytest

import plaquemap
from plaquemap import InputError
from plaquemap.formats.sample import load_settings
from plaquemap.runtime.settling import settle_job
from tests.slides.drawn import save, section

NUMBERS = (2, 5, 8, 14, 17, 50)
FOLDER = "slides: scans\npixel_size: 5\n"
TABLE = "slides: table.csv\npixel_size: 5\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    for number in NUMBERS:
        save(folder / f"scans/b7_{number}.png", section(0, 0, (60, 80))[0])
    save(folder / "square.png", np.ones((40, 40), bool))
    return folder


@pytest.fixture
def settle(folder):
    def series(settings, table=""):
        (folder / "sample.yaml").write_text(settings)
        (folder / "table.csv").write_text(table)
        return settle_job(load_settings(folder / "sample.yaml")).series

    return series


def test_a_section_reaches_halfway_to_its_neighbours_but_not_across_a_long_gap(settle):
    slides = settle(f"{FOLDER}spacing: 60").slides
    assert [slide.position_um for slide in slides] == [20 * number for number in NUMBERS]
    reaches = [(30, 30), (30, 30), (30, 60), (60, 30), (30, 60), (60, 30)]
    assert [slide.reach_um for slide in slides] == reaches


def test_no_neighbour_stands_in_for_a_lost_section(settle):
    series = settle(f"{FOLDER}thickness: 20\nlost: [11, 5]")
    assert series.lost == (5, 11)
    assert [(s.number, s.reach_um) for s in series.slides[:3]] == [
        (n, (30, 30)) for n in (2, 8, 14)
    ]


def test_a_table_as_spreadsheets_save_it_means_the_same_as_rows(settle):
    table = (
        "\ufeffBrain 7;;;\r\n;;;\r\nFile;Antibody;Position (µm);Lost\r\n"
        "scans\\b7_8.png;AT8;120,5;\r\n;at8;60;Yes\r\nscans/b7_2.png;AT8;0;no\r\n"
        "scans/b7_5.png;MC1;20;\r\n"
    )
    rows = """
        pixel_size: 5
        slides:
          - {image: scans/b7_8.png, marker: AT8, position_um: 120.5}
          - {marker: AT8, position_um: 60, lost: true}
          - {image: scans/b7_2.png, marker: AT8, position_um: 0}
          - {image: scans/b7_5.png, marker: MC1, position_um: 20}
    """
    series = settle(TABLE, table)
    assert series == settle(rows)
    assert [slide.name for slide in series.slides] == ["AT8_b7_2", "MC1_b7_5", "AT8_b7_8"]


@pytest.mark.parametrize(
    ("settings", "table", "message"),
    [
        ("slides: scans", "", "does not state its pixel size.*--voxel-size Y X"),
        (f"{FOLDER}planes: 7", "", "6 slides, but 7 are declared"),
        (f"{FOLDER}atlas: a\norientation: asr", "", "how far apart"),
        (f"{FOLDER}atlas: a\nspacing: 60", "", "orientation"),
        (f"{FOLDER}normalise: additive", "", "`control` slide"),
        (f"{FOLDER}channel: 1", "", "for 3D images"),
        (f"{FOLDER}markers: {{a: scans, b: scans}}", "", "listed 2 times"),
        ("slides: [{imgae: a.png}]", "", "Did you mean `image`"),
        (TABLE, "image\nscans/absent.png", "does not exist"),
        (TABLE, "image,position\nscans/b7_2.png,1\nscans/b7_5.png,", "Give one to each"),
        (TABLE, "image,position\nscans/b7_2.png,1\nscans/b7_5.png,1", "same place"),
        (TABLE, "image,lost\nscans/b7_2.png,maybe", "line 2: lost 'maybe'"),
        (TABLE, "image,marker\nscans/b7_2.png,../up", "line 2: marker"),
        (TABLE, "image,damage\nscans/b7_2.png,square.png", "Draw it on the whole slide"),
        (TABLE, "image,batch,control\nscans/b7_2.png,1,\nscans/b7_5.png,2,1", "Batch '1'"),
    ],
)
def test_a_mistake_is_named_before_any_work(settle, settings, table, message):
    with pytest.raises(InputError, match=message):
        settle(settings, table)


def test_check_says_what_was_understood(folder, tmp_path):
    result = plaquemap.check(folder / "scans", voxel_size=(60, 5, 5), preview=tmp_path / "p.png")
    assert result.facts["Marker plaque"] == "b7_2.png to b7_50.png (6 sections)"
    assert result.facts["Spacing of plaque"].startswith("60 µm, from 60 to 660")
    assert result.preview.read_bytes().startswith(b"\x89PNG")
