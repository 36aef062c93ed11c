import itertools

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from plaquemap.formats.model_folder import load_model
from plaquemap.segmentation.normalisation import unfold
from plaquemap.segmentation.runtimes import start_openvino
from plaquemap.training.__main__ import train_from_simulation
from plaquemap.training.batches import Pool, stream_examples
from plaquemap.training.examples import SIDE, Example
from plaquemap.training.network import PlaqueNet


@pytest.fixture(scope="module")
def examples():
    return list(itertools.islice(stream_examples([], seed=123, workers=0), 6))


@pytest.fixture(scope="module")
def batch(examples):
    pool = Pool(6, "cpu")
    for example in examples:
        pool.add(example)
    return pool.draw(np.random.default_rng(0), 3e6)


def test_scenes_do_not_depend_on_how_many_processes_make_them(examples):
    for alone, shared in zip(examples[:3], stream_examples([], seed=123, workers=2), strict=False):
        assert np.array_equal(alone.voxels, shared.voxels)


def test_crops_keep_their_masks_on_the_bright_voxels(batch):
    cells, inside = batch[0].numpy(), batch[1].numpy() & 1 > 0
    assert np.median(cells[inside]) > np.median(cells[~inside]) + 30


@pytest.mark.parametrize("upright", [True, False])
def test_crops_are_whole_boxes_and_only_upright_scenes_keep_z(upright):
    pool, rng = Pool(1, "cpu"), np.random.default_rng(1)
    z, y, _ = np.indices((SIDE,) * 3, np.uint8)
    pool.add(Example(z, y, upright))
    seen = set()
    for _ in range(8):
        for crops in zip(*pool.draw(rng, 2e6), strict=True):
            ramps = [np.gradient(unfold(crop.numpy()).astype(int)) for crop in crops]
            steps = np.array([[np.unique(along).item() for along in ramp] for ramp in ramps])
            assert np.array_equal(steps @ steps.T, np.eye(2))
            seen.add(tuple(steps[0]))
    assert seen == {(1, 0, 0), (-1, 0, 0)} if upright else len(seen) == 6


def gate_loss(network, cells, targets):
    holds = (targets & 1).amax(-1).flatten().float()
    gate = network.survey(cells)[1]
    return binary_cross_entropy_with_logits(gate, holds, pos_weight=torch.tensor(10.0))


def test_training_lowers_the_loss_and_writes_a_model_that_runs(tmp_path, batch):
    trained = train_from_simulation(tmp_path / "model", steps=40, backgrounds=[], seed=0)
    torch.manual_seed(0)
    with torch.no_grad():
        assert gate_loss(trained, *batch) < 0.8 * gate_loss(PlaqueNet(), *batch)
        index, logits = trained(batch[0][:1])
    tile = batch[0][0].numpy()
    runtime = start_openvino(load_model(tmp_path / "model").network, tile.shape, exact=True)
    (marks,) = runtime.mark([tile])
    assert len(index) > 0
    assert np.array_equal(marks.index, index)
    assert np.abs(marks.logits - logits.numpy()).max() < 1e-3
