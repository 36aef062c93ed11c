import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from plaquemap import InputError
from plaquemap.formats import model_folder
from plaquemap.segmentation.normalisation import fold
from plaquemap.segmentation.runtimes import start_onnxruntime, start_openvino
from plaquemap.training.network import PlaqueNet

WINDOW = (32, 48, 64)
NETWORK = model_folder.load_model("default").network


@pytest.fixture(scope="module")
def tile():
    inside = np.linalg.norm(np.moveaxis(np.indices(WINDOW), 0, -1) - (16, 20, 30), axis=-1) < 7
    noise = np.random.default_rng(0).normal(size=WINDOW)
    return fold(np.arcsinh(noise + 15 * inside).astype(np.float32)), fold(inside)


def test_both_runtimes_give_what_the_shipped_weights_give_in_torch(tile):
    network = PlaqueNet()
    network.load_state_dict(load_file(model_folder.DEFAULT_MODEL / model_folder.WEIGHTS_FILE))
    expected = network(torch.from_numpy(tile[0][None]))[0].detach().numpy()
    for runtime in (
        start_openvino(NETWORK, WINDOW, exact=True),
        start_onnxruntime(NETWORK, "CPUExecutionProvider", exact=True),
    ):
        assert np.abs(runtime.logits(tile[0]) - expected).max() < 0.01


@pytest.mark.parametrize("exact", [True, False])
def test_either_precision_outlines_a_ball(tile, exact):
    marked = start_openvino(NETWORK, WINDOW, exact).logits(tile[0])[..., :64] > 0
    assert (marked != tile[1]).sum() < 0.15 * tile[1].sum()


def test_the_shipped_model_is_under_five_megabytes():
    assert sum(path.stat().st_size for path in model_folder.DEFAULT_MODEL.iterdir()) < 5e6


def test_a_damaged_network_is_named():
    with pytest.raises(InputError, match=r"network\.onnx is damaged"):
        start_openvino(NETWORK[:1000], WINDOW, exact=True)


@pytest.mark.parametrize("card", ['{"format_version": 2}', "not json", '{"voxel_um": 0}'])
def test_a_card_that_cannot_be_trusted_is_refused(tmp_path, card):
    (tmp_path / "network.onnx").write_bytes(NETWORK)
    (tmp_path / "model.json").write_text(card)
    with pytest.raises(InputError, match="not a model card"):
        model_folder.load_model(tmp_path)
