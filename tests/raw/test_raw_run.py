"""From tiles and oblique stacks to tables, against what was planted."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy.spatial import KDTree

import plaquemap
from plaquemap import InputError
from plaquemap.core.geometry import Box
from plaquemap.formats.images import open_image
from plaquemap.simulate.thick_sections import cut_sections
from plaquemap.simulate.tiles import cut_tiles, write_tiles
from tests.raw.acquired import THICKNESS_UM, VOXEL_UM, specimen, write_vsr


def finished_steps(out):
    return {p.parts[-3]: p.stat().st_mtime_ns for p in out.glob(".plaquemap/steps/*/*/done")}


def planted_between(first, last):
    labels = specimen()[2]
    planes = np.indices(labels.shape)[0]
    middles = np.bincount(labels.ravel(), planes.ravel())[1:] / np.bincount(labels.ravel())[1:]
    return ((middles >= first - 0.5) & (middles < last - 0.5)).sum()


@pytest.fixture(scope="module")
def cut(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cut")
    vsr = write_vsr(folder / "brain.vsr", channels=2, flipped=[2])
    settings = {"channel": 0, "reference_channel": 1, "thickness": THICKNESS_UM, "workers": 1}
    return vsr, settings, plaquemap.run(vsr, folder / "out", **settings)


def test_plaques_in_overlaps_and_across_cuts_are_counted_once(cut):
    _, tissue, labels = specimen()
    summary = pd.read_csv(cut[2].out / "summary.csv").iloc[0]
    assert summary["count"] == pytest.approx(labels.max(), rel=0.05)
    assert summary["tissue_volume_mm3"] == pytest.approx(tissue.sum() * 64e-9, rel=0.05)
    assert summary["load_percent"] == pytest.approx(
        100 * (labels > 0).sum() / tissue.sum(), rel=0.05
    )


def test_seams_sections_and_cut_faces_are_reported(cut):
    out = cut[2].out
    states = pd.read_csv(out / "sections.csv")["state"]
    assert states.tolist() == ["placed", "flipped", "placed", "placed"]
    assert "face down" in (out / "report.html").read_text()
    assert set(pd.read_csv(out / "seams.csv").query("not weak")["section"]) == {1, 2, 3, 4}
    faces = pd.read_csv(out / "cut_faces.csv").iloc[0]
    planted = sum(planted_between(plane - 5, plane + 5) for plane in (30, 60, 90))
    assert faces["count_at_faces"] == pytest.approx(planted, rel=0.15)


def test_a_lost_section_is_a_gap_and_the_others_are_not_read_again(cut, tmp_path):
    vsr, settings, result = cut
    out = shutil.copytree(result.out, tmp_path / "out")
    before = finished_steps(out)
    plaquemap.run(vsr, out, **settings)
    assert finished_steps(out) == before
    lacking = plaquemap.run(vsr, out, lost=[3], **settings)
    after = finished_steps(out)
    kept = {name for name in after if after[name] == before[name]}
    assert kept == {"section-1", "section-2", "section-4"}
    assert any(note.startswith("Lost sections") for note in lacking.record["notes"])
    image = open_image(out / "image.ome.zarr")
    assert not image.read(Box((63, 0, 0), (87, *image.shape[1:]))).any()
    whole, part = (pd.read_csv(o / "summary.csv").iloc[0] for o in (result.out, out))
    assert part["tissue_volume_mm3"] / whole["tissue_volume_mm3"] == pytest.approx(0.75, abs=0.04)
    assert part["load_percent"] == pytest.approx(whole["load_percent"], rel=0.1)


def test_tiles_of_an_intact_sample_give_the_objects_of_the_uncut_image(tmp_path):
    light = specimen()[0][:40].astype(np.uint16)
    tiles = cut_tiles(light, (2, 2), 0.25, (0, 3, 3), dark=100, whole_voxels=True)
    write_tiles(tiles, tmp_path / "tiles")
    start = tiles.truth.min(axis=0).astype(int)
    stop = tiles.truth.max(axis=0).astype(int) + tiles.images[0].shape
    uncut = np.random.default_rng(0).normal(light + 100, 15)[
        tuple(map(slice, start, stop, strict=True))
    ]
    tifffile.imwrite(tmp_path / "uncut.tif", uncut.astype(np.uint16))
    found, true = (
        plaquemap.run(tmp_path / name, tmp_path / f"{name}-out", voxel_size=VOXEL_UM, workers=1)
        for name in ("tiles", "uncut.tif")
    )
    columns = ["z_um", "y_um", "x_um"]
    distances, _ = KDTree(true.objects()[columns]).query(found.objects()[columns])
    assert len(distances) == pytest.approx(len(true.objects()), abs=2)
    assert np.quantile(distances, 0.9) < 2
    positions = pd.read_csv(found.out / "positions.csv")[["z_px", "y_px", "x_px"]]
    assert abs(positions - (tiles.truth - start)).max(axis=None) < 0.5


@pytest.fixture(scope="module")
def folder_of_sections(tmp_path_factory):
    """The first is stitched already, and the others are tiles."""
    folder = tmp_path_factory.mktemp("raw")
    for section in cut_sections([specimen()[0][:90]], VOXEL_UM, THICKNESS_UM, 2):
        grid, name = (1, 2), folder / f"section_{section.number + 8}"
        if section.number == 1:
            image = np.random.default_rng(0).normal(section.images[0] + 100, 15)
            tifffile.imwrite(name.with_suffix(".tif"), image.astype(np.uint16))
        else:
            image = (section.images[0] + 100).astype(np.uint16)
            write_tiles(cut_tiles(image, grid, 0.3, 1, 0.1), name)
    return folder


def test_a_folder_of_sections_is_joined_in_the_order_of_their_numbers(folder_of_sections, tmp_path):
    result = plaquemap.run(folder_of_sections, tmp_path / "out", voxel_size=VOXEL_UM, workers=1)
    sections = pd.read_csv(result.out / "sections.csv")
    assert sections["section"].tolist() == [9, 10, 11]
    assert sections["measured_thickness_um"].to_numpy() == pytest.approx(THICKNESS_UM, rel=0.05)
    assert len(result.objects()) == pytest.approx(planted_between(0, 92), rel=0.06)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"voxel_size": None}, "does not state its voxel size"),
        ({"thick_sections": 4}, "has 3 sections, numbered from 9 to 11, but 4 are declared"),
        ({"full_resolution": True}, "plaquemap stitch"),
        ({"atlas": "any"}, "--orientation"),
        ({"lost": [9, 10, 11]}, "Every section"),
    ],
)
def test_unsuited_settings_are_refused_at_once(folder_of_sections, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        plaquemap.run(folder_of_sections, tmp_path / "out", **{"voxel_size": VOXEL_UM} | settings)
    assert not (tmp_path / "out").exists()
