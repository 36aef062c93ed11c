import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from plaquemap.formats.model_folder import load_model
from plaquemap.segmentation.runtimes import start_openvino
from plaquemap.training.__main__ import train_from_simulation
from plaquemap.training.examples import draw_batch, make_example
from plaquemap.training.fit import loss_gradient
from plaquemap.training.network import PlaqueNet


@pytest.fixture(scope="module")
def batch():
    rng = np.random.default_rng(123)
    return draw_batch(rng, [make_example(rng, []) for _ in range(6)])


def loss(logits, batch):
    targets = torch.from_numpy(batch.targets)
    wanted = torch.cat([targets & 1, targets >> 1 & 1], -1).float()
    weights = torch.cat([targets >> 2] * 2, -1).float()
    return binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")


def test_crops_keep_their_masks_on_the_bright_voxels(batch):
    inside = batch.targets & 1 > 0
    assert np.median(batch.voxels[inside]) > np.median(batch.voxels[~inside]) + 1.5


def test_the_shortcut_gradient_is_that_of_weighted_cross_entropy(batch):
    logits = torch.randn(*batch.targets.shape[:-1], 128, requires_grad=True)
    loss(logits, batch).backward()
    assert torch.allclose(loss_gradient(logits.detach(), batch), logits.grad, atol=1e-5)


def test_training_lowers_the_loss_and_writes_a_model_that_runs(tmp_path, batch):
    cells = torch.from_numpy(batch.voxels).float()
    trained = train_from_simulation(tmp_path / "model", steps=40, backgrounds=[], seed=0)
    torch.manual_seed(0)
    with torch.no_grad():
        logits = trained(cells)
        assert loss(logits, batch) < 0.97 * loss(PlaqueNet()(cells), batch)
    window = tuple(4 * n for n in cells.shape[1:4])
    runtime = start_openvino(load_model(tmp_path / "model").network, window, exact=True)
    assert np.abs(runtime.logits(cells[0].numpy()) - logits[0].numpy()).max() < 1e-3
