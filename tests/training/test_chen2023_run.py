"""A chen2023 model, from planted balls' boxes to the tables of a run."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

import plaquemap
from plaquemap.api.train import train_on
from plaquemap.core.chen2023 import Chen2023
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box
from plaquemap.core.labelled import LabelledBlock, boxes_of
from plaquemap.formats.labelled.runs import read_run_labels
from plaquemap.formats.model_folder import load_model
from plaquemap.measurement.evaluation import pool, tally
from plaquemap.segmentation.chen2023.detector import Detector, share_passes, smooth
from plaquemap.segmentation.chen2023.graphs import Graphs
from plaquemap.training.chen2023.crops import Crops, scale_to
from plaquemap.training.views import view_of
from plaquemap.triton.repository import Repository

VOXEL_UM = (4.0, 4.0, 4.0)


def balls(seed, shape, spacing=22):
    """A block with a ball near each point of a lattice, and their ids."""
    rng, ids = np.random.default_rng(seed), np.zeros(shape, np.uint32)
    places = np.mgrid[tuple(slice(10, n - 8, spacing) for n in shape)].reshape(3, -1).T
    offsets = np.indices((13, 13, 13)).reshape(3, -1).T - 6
    for number, place in enumerate(places + rng.integers(-2, 3, places.shape), 1):
        inside = np.linalg.norm(offsets, axis=1) <= rng.uniform(3.5, 6)
        ids[tuple((place + offsets[inside]).T)] = number
    image = rng.normal(500 + 300 * ndimage.gaussian_filter(1.0 * (ids > 0), 0.7), 20)
    return LabelledBlock(str(seed), str(seed), image.astype("u2"), VOXEL_UM, boxes_of(ids)), ids


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    blocks = [balls(seed, (48, 64, 64))[0] for seed in range(3)]
    return train_on(blocks, tmp_path_factory.mktemp("chen") / "m", method="chen2023", steps=60).out


def run(image, model, out, **settings):
    tifffile.imwrite(file := out.with_suffix(".tif"), image, photometric="minisblack")
    return plaquemap.run(file, out, model=str(model), voxel_size=VOXEL_UM, workers=1, **settings)


def test_it_outlines_what_it_never_saw_and_cutting_does_not_show(model, tmp_path):
    block, ids = balls(7, (90, 20, 230))
    assert ids[75].any() and ids[..., 121].any()
    whole = run(block.image, model, tmp_path / "whole")
    scores = pool([tally(read_run_labels(whole.out).data, ids, VOXEL_UM)])
    assert scores.one_to_one_f1 > 0.95
    assert scores.dice > 0.7
    cut = run(block.image, model, tmp_path / "cut", block_size=(16, 16, 16))
    pd.testing.assert_frame_equal(cut.objects(), whole.objects(), check_exact=True)


def test_empty_tissue_stays_empty(model, tmp_path):
    image = np.random.default_rng(0).normal(500, 20, (40, 70, 70)).astype("u2")
    assert run(image, model, tmp_path / "out").objects().empty


def test_sharing_a_pass_hardly_changes_a_response(model):
    loaded, (block, _) = load_model(model), balls(8, (32, 96, 96), spacing=25)
    intensity = smooth((block.image.astype("f4") - 500) / 20, loaded.card.chen2023)
    detector = Detector(Graphs(loaded.network, True), loaded.card.chen2023, intensity)
    found = detector.detect(loaded.card.least_score)
    assert len(share_passes([one.box for one in found])) <= len(found) / 2
    for one, shared in zip(found, detector.respond(found), strict=True):
        (alone,) = detector.respond([one])
        assert np.abs(shared - alone).max() < 0.05 * alone.max()


def test_triton_is_not_given_it(model, tmp_path):
    with pytest.raises(InputError, match="runs them itself"):
        plaquemap.triton_models(model, out=tmp_path / "served")
    assert Repository(tmp_path, "python", 1).add([load_model(model)]) == []


def test_a_card_without_the_methods_settings_is_refused(model, tmp_path):
    card = shutil.copytree(model, tmp_path / "model") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"chen2023": None}))
    with pytest.raises(InputError, match="not a model card"):
        load_model(card.parent)


@pytest.mark.parametrize(
    ("sides", "voxel_um", "scale"),
    [((13, 13, 13), (4, 4, 4), (1, 1, 1)), ((2, 26, 26), (8 / 6.5, 8, 8), (0.5, 1, 1))],
)
def test_grid_anchors_and_blur_follow_the_boxes(sides, voxel_um, scale):
    block = LabelledBlock("a", "a", np.zeros((30,) * 3), VOXEL_UM, np.array([[0, 0, 0, *sides]]))
    chosen_um, settings = scale_to([block], "fuse")
    assert chosen_um == pytest.approx(voxel_um, abs=1e-3)
    np.testing.assert_allclose(settings.sigma, 2 * np.array(scale))
    np.testing.assert_allclose(settings.anchors[::5], np.outer([6, 28], scale))


def test_specks_are_refused_before_their_blocks_are_enlarged():
    block = LabelledBlock("a", "a", np.zeros((9,) * 3), VOXEL_UM, np.array([[0, 0, 0, 2, 2, 2]]))
    with pytest.raises(InputError, match="34 times the voxels"):
        scale_to([block], "fuse")


def test_a_crops_boxes_stay_on_their_objects():
    view = view_of(balls(0, (30, 90, 70), spacing=27)[0], VOXEL_UM)
    crops, rng = Crops([view], Chen2023(scale=(0.3,) * 3)), np.random.default_rng(0)
    for _ in range(10):
        for (image,), boxes in zip(*crops.draw(rng), strict=True):
            boxed = np.zeros(image.shape, bool)
            for box in boxes.astype(int):
                boxed[(within := Box(box[:3], box[3:]).slices)] = True
                assert image[within].max() > 1.7
            assert boxed[image > 2.2].mean() > 0.95
