"""Learning a stain from masks, boxes and scribbles, and explaining a network."""

import json

import numpy as np
import pytest
import tifffile
import torch
from roifile import ROI_TYPE, ImagejRoi
from scipy import ndimage
from sklearn.ensemble import RandomForestRegressor

import plaquemap
from plaquemap.cli.main import main
from plaquemap.core.errors import InputError
from plaquemap.core.stain_model import StainCard, StainModel, Threshold
from plaquemap.formats.labelled.sections import read_sections
from plaquemap.segmentation.stains.features import FEATURES
from plaquemap.segmentation.stains.forest import Forest
from plaquemap.segmentation.stains.segmenter import start_segmenter
from plaquemap.training.stains.fit import cyclical_rate, turn_and_shear
from plaquemap.training.stains.introspection import probabilities
from plaquemap.training.stains.networks import IHCNet, export
from plaquemap.training.stains.outlines import outline_boxes
from plaquemap.training.stains.weighted_forest import nodes_of
from tests.stains.stained import SIZE, UM, dice, save, scene, write_folder

PIXEL = UM, UM


def test_the_default_learns_a_much_fainter_stain_from_masks(tmp_path):
    data, test = (write_folder(tmp_path / n, s, 0.2) for n, s in [("a", [1, 2, 3]), ("b", [4])])
    result = plaquemap.train(data, tmp_path / "model", voxel_size=PIXEL, steps=30)
    assert len(result.card.data.held_out) == 1 and abs(result.card.scores.load_bias) < 0.02
    before, after = (plaquemap.evaluate(m, test, voxel_size=PIXEL) for m in ("default", result.out))
    assert after.overall.dice > max(0.8, before.overall.dice + 0.2)
    assert "made with 3 of these" in plaquemap.evaluate(result.out, data, voxel_size=PIXEL).notes[0]
    written = (result.out / "model.json").stat().st_mtime_ns
    assert plaquemap.train(data, result.out, voxel_size=PIXEL, steps=30) == result
    assert (result.out / "model.json").stat().st_mtime_ns == written
    with pytest.raises(InputError, match="made by the method default"):
        plaquemap.train(
            data, tmp_path / "x", method="ihcnet", start_from=result.out, voxel_size=PIXEL
        )


def test_the_forest_learns_from_scribbles_on_one_image(tmp_path):
    image, true = scene(1)
    strokes = np.zeros(true.shape, np.uint8)
    strokes[::10] = np.where(true, 1, 2)[::10]
    save(tmp_path / "data/images/one.png", image)
    save(tmp_path / "data/scribbles/one.png", strokes)
    words = ["train", str(tmp_path / "data"), "--out", str(tmp_path / "model"), *SIZE]
    assert main([*words, "--method", "forest"]) == 0
    assert {path.name for path in (tmp_path / "model").glob("[!.]*")} == {
        "model.json",
        "forest.npy",
    }
    write_folder(tmp_path / "test", [1])
    scores = plaquemap.evaluate(tmp_path / "model", tmp_path / "test", voxel_size=PIXEL).overall
    assert scores.dice > 0.85 and abs(scores.volume_bias) < 0.15


def test_the_stored_forest_votes_as_scikit_learn_and_damage_is_noticed():
    features = np.random.default_rng(0).normal(size=(400, FEATURES)).astype(np.float32)
    deposit = features[:, :3].sum(axis=1) > 0
    grown = RandomForestRegressor(5, min_samples_leaf=3, random_state=0)
    nodes = nodes_of(grown.fit(features[:200], deposit[:200]).estimators_)
    content = Forest(nodes).to_bytes()
    scores = Forest.from_bytes(content).score(features.T)
    assert scores == pytest.approx(grown.predict(features) * 255, abs=0.51)
    nodes["above"][0] = 0
    for damaged in b"", content[:-5], Forest(nodes).to_bytes(), Forest(nodes[:0]).to_bytes():
        with pytest.raises(InputError, match="damaged"):
            Forest.from_bytes(damaged)


def test_ihcnet_has_the_authors_layers_and_is_served_as_it_was_trained():
    torch.manual_seed(0)
    network, window = IHCNet(), scene(1, 204)[0]
    assert sum(weight.numel() for weight in network.parameters()) == 1_126_658
    network.head.weight.data *= 40
    card = StainCard(method="ihcnet", thresholds=[Threshold(pixel_um=UM, probability=0.5)])
    (scores,) = start_segmenter(StainModel(card, export(network)[0]), True).score([window])
    expected = probabilities(network, window)[2:-2, 2:-2] * 255
    assert np.ptp(expected) > 20 and abs(scores - expected).max() < 1
    rates = [cyclical_rate(step, 80) for step in range(80)]
    assert rates[0] == rates[20] == min(rates) and rates[10] == max(rates) > 10 * rates[0]


def test_labels_turn_and_shear_with_their_pixels():
    share = torch.tensor(scene(1)[1][None]).float()
    batch = share[..., None].expand(-1, -1, -1, 3) * 255, share, torch.ones_like(share)
    pixels, moved, known = turn_and_shear(batch, 90, np.random.default_rng(0))
    assert torch.allclose(pixels[..., 0] / 255, moved, atol=1e-4) and known.min() > 0.99
    assert not torch.allclose(moved, share[:, 35:125, 35:125], atol=0.5)


def test_stain_that_nobody_boxed_is_not_taught_as_background(tmp_path):
    image, true = scene(3)
    pieces = ndimage.find_objects(ndimage.label(true)[0])[::2]
    rows = [f"A.png;{x.start};{y.start};{x.stop};{y.stop}" for y, x in pieces]
    save(tmp_path / "images/a.png", image)
    (tmp_path / "boxes.csv").write_text("\n".join(["Plaques", "Image;X0;Y0;X1;Y1", *rows]))
    kind, boxed = read_sections(tmp_path, PIXEL)
    (section,), inside = outline_boxes(boxed), boxed[0].share
    assert kind == "boxes" and dice(section.share, true & inside) > 0.8
    assert section.known[true & ~inside].mean() < 0.02 < 0.7 < section.known[~true].mean()


def test_shapes_from_three_editors_give_the_same_box(tmp_path):
    image = np.full((40, 50, 3), 220, np.uint8)
    image[10:20, 25:45] = 90
    for name in "abc":
        save(tmp_path / f"images/{name}.png", image)
    (labels := tmp_path / "labels").mkdir()
    ImagejRoi(roitype=ROI_TYPE.RECT, top=10, bottom=20, left=25, right=45).tofile(labels / "a.roi")
    ring = [[25, 10], [45, 10], [45, 20], [25, 20]]
    (labels / "b.png.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    rows = [f"0,rectangle,{y - 0.5},{x - 0.5}" for x, y in ring]
    (labels / "c.csv").write_text("\n".join(["index,shape-type,axis-0,axis-1", *rows]))
    assert [
        (s.share == (image[..., 0] == 90)).all() for s in read_sections(tmp_path, PIXEL)[1]
    ] == [True] * 3


@pytest.mark.parametrize(
    ("kind", "labels", "message"),
    [
        ("masks", lambda true: ~true, "no darker than the rest"),
        ("masks", lambda true: true[:100], "has 100 × 160"),
        ("masks", lambda true: true & False, "No deposit"),
        ("scribbles", lambda true: true.astype(np.uint8), "No background"),
        ("scribbles", lambda true: true.astype(np.uint8) * 255, "value 255"),
    ],
)
def test_senseless_labels_are_refused_before_any_work(tmp_path, kind, labels, message):
    image, true = scene(1)
    save(tmp_path / "data/images/a.png", image)
    save(tmp_path / "data" / kind / "a.png", labels(true))
    with pytest.raises(InputError, match=message):
        plaquemap.train(tmp_path / "data", tmp_path / "model", voxel_size=PIXEL)
    assert not (tmp_path / "model").exists()


def test_explain_points_at_deposit_and_notices_a_patch_over_it(tmp_path):
    image, true = scene(1, 256)
    ids = ndimage.label(true)[0]
    largest = ids == np.bincount(ids[true]).argmax()
    path, mask = save(tmp_path / "slide.png", image), save(tmp_path / "chosen.png", largest)
    figures = plaquemap.explain(path, tmp_path / "out", voxel_size=PIXEL, pixels=mask).figures
    assert figures["chosen_pixels"] == largest.sum()
    assert figures["covered_after"] < 0.1 < 0.8 < figures["covered_before"]
    assert figures["uncovered_after"] > 0.8
    heat, rest = (
        tifffile.imread(tmp_path / f"out/original/grad_cam_{kind}.tif")
        for kind in ("deposit", "background")
    )
    assert heat[largest].mean() > 5 * heat[~true].mean() and rest[~true].mean() > rest[true].mean()
    with pytest.raises(InputError, match="within the image"):
        plaquemap.explain(path, tmp_path / "out", voxel_size=PIXEL, at=(9, 900))
