"""From slides to tables through `run`, with the shipped model."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from scipy import ndimage
from scipy.spatial import KDTree

import plaquemap
from plaquemap.cli.main import main
from plaquemap.core.stain_model import StainModel, Threshold
from plaquemap.formats.model_folder import load_stain_model, write_model
from plaquemap.simulate.tiles import cut_tiles
from plaquemap.store.folder import FolderStore
from tests.slides.drawn import PIXEL_UM, save, section

PIXEL = (PIXEL_UM, PIXEL_UM)
RGB, TISSUE, CENTRES = section(0, 60, (600, 1000))


def labels_of(out):
    return zarr.open_array(out / "image.ome.zarr/labels/objects/0")[:]


def table(out, name):
    return pd.read_csv(out / f"{name}.csv")


@pytest.fixture(scope="module")
def one(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    slide = save(folder / "slide.png", RGB)
    assert main(["run", "--voxel-size", "5", "5", str(slide), "--out", str(folder / "out")]) == 0
    return folder / "out"


def test_one_slide_needs_only_its_pixel_size(one):
    objects, [summary] = table(one, "objects"), table(one, "summary").to_dict("records")
    distances, _ = KDTree(objects[["y_um", "x_um"]]).query(CENTRES * PIXEL_UM)
    assert len(objects) == len(CENTRES) and distances.max() < PIXEL_UM
    assert "volume_um3" not in objects
    assert summary["tissue_area_mm2"] == pytest.approx(TISSUE.sum() * 25e-6, rel=0.015)
    planted = (RGB[..., 2] < 100).sum() / TISSUE.sum()
    assert summary["load_percent"] == pytest.approx(100 * planted, rel=0.15)


def test_the_heatmap_the_labels_and_the_tables_agree(one):
    objects, heatmap = table(one, "objects"), tifffile.imread(one / "heatmap.tif")
    np.testing.assert_array_equal(np.bincount(labels_of(one).ravel())[1:] * 25, objects["area_um2"])
    assert 100 * np.nanmean(heatmap) == pytest.approx(table(one, "summary")["load_percent"].item())
    assert np.isnan(heatmap[0, 0])
    stored = zarr.open_array(one / "image.ome.zarr/0")[:]
    np.testing.assert_array_equal(np.moveaxis(stored, 0, 2), RGB)


def test_neither_the_blocks_nor_the_format_show(one, tmp_path):
    size = {"resolution": (2000, 2000), "resolutionunit": "centimeter"}
    tifffile.imwrite(tmp_path / "slide.tif", RGB, tile=(256, 256), **size)
    plaquemap.run(tmp_path / "slide.tif", tmp_path / "out", block_size=(1, 1, 1))
    assert labels_of(one)[:, 447:449].all(axis=1).any(), "No profile lies across two blocks."
    np.testing.assert_array_equal(labels_of(tmp_path / "out"), labels_of(one))
    for name in "objects.csv", "summary.csv", "heatmap.tif":
        assert (tmp_path / "out" / name).read_bytes() == (one / name).read_bytes()


def test_camera_tiles_give_the_result_of_the_whole(tmp_path):
    whole = section(3, 40, (1100, 1100))[0][200:900, 200:900]
    nuclei = np.random.default_rng(0).random(whole.shape[:2]) < 0.03
    whole[ndimage.binary_dilation(nuclei) & (whole[..., 2] > 150)] = 140, 140, 190
    tiles = cut_tiles(whole[None], (2, 2), 0.2, (0, 3, 3), 0.1, 0, whole_voxels=True)
    for number, image in enumerate(tiles.images):
        save(tmp_path / f"tiles/r{number // 2}_c{number % 2}.png", image[0])
    found = plaquemap.run(tmp_path / "tiles", tmp_path / "a", voxel_size=PIXEL, overlap=0.2)
    start, stop = tiles.truth.min(axis=0)[1:], tiles.truth.max(axis=0)[1:] + image.shape[1:3]
    save(
        tmp_path / "whole.png",
        whole[tuple(map(slice, start.astype(int), stop.astype(int), strict=True))],
    )
    expected = plaquemap.run(tmp_path / "whole.png", tmp_path / "b", voxel_size=PIXEL)
    ours, theirs = (
        run.objects().query("area_um2 > 1500")[["y_um", "x_um"]] for run in (found, expected)
    )
    assert len(ours) == len(theirs) > 10
    assert np.median(KDTree(ours).query(theirs)[0]) < PIXEL_UM
    ours, theirs = (table(tmp_path / name, "summary")["tissue_area_mm2"].item() for name in "ab")
    assert ours == pytest.approx(theirs, rel=0.03)


@pytest.fixture
def series(tmp_path):
    """Batch b is stained so weakly that half its deposits show, on its control slide too."""
    for name, discs in {"1": 12, "2": 6, "3": 0, "4": 12, "ca": 20, "cb": 10}.items():
        save(tmp_path / f"{name}.png", section(len(name) + discs, discs)[0])
    save(tmp_path / "left.png", np.tile(np.arange(40) < 20, (30, 1)))
    (tmp_path / "slides.csv").write_text(
        "image,position_um,batch,control,damage\n1.png,0,a\n2.png,100,b\n3.png,200,a\n"
        "4.png,300,a,,left.png\nca.png,,a,yes\ncb.png,,b,yes\n"
    )
    return lambda **settings: plaquemap.run(
        tmp_path / "slides.csv", tmp_path / "out", voxel_size=PIXEL, workers=1, **settings
    )


def test_a_series_is_masked_normalised_and_redone_only_where_it_changed(series, tmp_path):
    objects, out = series().objects(), tmp_path / "out"
    sections = table(out, "sections")
    assert sections["count"][:3].tolist() == [12, 6, 0]
    loads, areas = sections["load_percent"], sections["tissue_area_mm2"]
    assert loads[1] == pytest.approx(loads[0], rel=0.05)
    assert sections["measured_load_percent"][1] == pytest.approx(loads[0] / 2, rel=0.05)
    assert areas[3] == pytest.approx(areas[0] / 2, rel=0.02)
    assert objects.query("section == '4'")["x_um"].min() > 200 * PIXEL_UM - 3
    assert table(out, "summary")["tissue_volume_mm3"].item() == pytest.approx(0.1 * areas.sum())

    def stamps():
        done = out.glob(".plaquemap/steps/objects-*/*/done")
        return {file.parts[-3]: file.stat().st_mtime_ns for file in done}

    before, plain = stamps(), tifffile.imread(out / "heatmaps/2.tif")
    save(tmp_path / "3.png", section(9, 3)[0])
    series(normalise="additive")
    assert [name for name, stamp in stamps().items() if stamp != before[name]] == ["objects-3"]
    assert table(out, "sections")["count"][2] == 3
    batches = table(out, "batches").set_index("batch")
    assert batches["increase"].tolist() == pytest.approx(
        (batches["level"].max() - batches["level"]).tolist()
    )
    np.testing.assert_array_equal(tifffile.imread(out / "heatmaps/2.tif") > 0, plain > 0)
    group = json.loads((out / "image.ome.zarr/OME/zarr.json").read_text())
    assert group["attributes"]["ome"]["series"] == ["1", "2", "3", "4", "ca", "cb"]


def test_each_antibody_can_have_a_model_of_its_own(tmp_path):
    model = load_stain_model("default")
    coarse = model.card.model_copy(
        update={"thresholds": (Threshold(pixel_um=10, probability=0.5),)}
    )
    write_model(FolderStore(tmp_path / "coarse"), StainModel(coarse, model.network), b"")
    for marker in "AT8", "MC1":
        save(tmp_path / marker / "1.png", section(0)[0])
    (tmp_path / "sample.yaml").write_text(
        "markers: {AT8: AT8, MC1: MC1}\nmodels: {MC1: coarse}\nvoxel_size: [5, 5]"
    )
    objects = plaquemap.run(tmp_path / "sample.yaml", tmp_path / "out").objects()
    assert objects.groupby("marker")["id"].max().to_dict() == {"AT8": 12, "MC1": 12}
    images = (zarr.open_array(tmp_path / f"out/image.ome.zarr/{m}_1/0") for m in ("AT8", "MC1"))
    assert [image.shape for image in images] == [(3, 300, 400), (3, 150, 200)]


def test_a_slide_that_is_stored_coarser_gives_the_same_objects(one, tmp_path, monkeypatch):
    monkeypatch.setattr("plaquemap.core.series._MOST_STORED_PIXELS", RGB.size / 6)
    plaquemap.run(one.parent / "slide.png", tmp_path, voxel_size=PIXEL, block_size=(1, 1, 1))
    np.testing.assert_array_equal(labels_of(tmp_path), labels_of(one)[::2, ::2])
    assert (tmp_path / "objects.csv").read_bytes() == (one / "objects.csv").read_bytes()
