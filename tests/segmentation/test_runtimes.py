import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file

from plaquemap import InputError
from plaquemap.formats import model_folder
from plaquemap.segmentation.normalisation import encode, fold
from plaquemap.segmentation.runtimes import start_onnxruntime, start_openvino
from plaquemap.training.network import PlaqueNet

WINDOW, CELLS = (32, 48, 64), (8, 12, 16, 64)
NETWORK = model_folder.load_model("default").network


@pytest.fixture(scope="module")
def tile():
    inside = np.linalg.norm(np.moveaxis(np.indices(WINDOW), 0, -1) - (16, 20, 30), axis=-1) < 7
    noise = np.random.default_rng(0).normal(size=WINDOW)
    return fold(encode(noise + 15 * inside)), fold(inside)


def test_both_runtimes_give_what_the_shipped_weights_give_in_torch(tile):
    """At a real tile's size, where a runtime that did index sums in floats would go wrong."""
    cells = np.tile(tile[0], (6, 4, 3, 1))
    network = PlaqueNet()
    network.load_state_dict(load_file(model_folder.DEFAULT_MODEL / model_folder.WEIGHTS_FILE))
    with torch.no_grad():
        index, logits = network(torch.from_numpy(cells[None]))
    for runtime in (
        start_openvino(NETWORK, cells.shape, exact=True),
        start_onnxruntime(NETWORK, "CPUExecutionProvider", exact=True),
    ):
        (marks,) = runtime.mark([cells])
        assert np.array_equal(marks.index, index)
        assert np.abs(marks.logits - logits.numpy()).max() < 0.01


@pytest.mark.parametrize("exact", [True, False])
def test_either_precision_outlines_a_ball_from_a_few_cells(tile, exact):
    cells, inside = np.tile(tile[0], (6, 4, 3, 1)), np.tile(tile[1], (6, 4, 3, 1)).reshape(-1, 64)
    (marks,) = start_openvino(NETWORK, cells.shape, exact).mark([cells])
    marked = np.zeros_like(inside)
    marked[marks.index] = marks.logits[:, :64] > 0
    assert (marked != inside).sum() < 0.15 * inside.sum()
    assert len(marks.index) < 2 * inside.any(axis=1).sum()


def test_an_empty_tile_has_no_marks_in_either_runtime():
    for runtime in (
        start_openvino(NETWORK, CELLS, exact=False),
        start_onnxruntime(NETWORK, "CPUExecutionProvider", exact=False),
    ):
        (marks,) = runtime.mark([encode(np.zeros(CELLS))])
        assert (marks.index.shape, marks.logits.shape) == ((0,), (0, 128))


def test_memory_does_not_grow_with_tiles_that_mark_different_numbers_of_cells():
    rng = np.random.default_rng(0)
    tiles = np.full((150, *CELLS), encode(np.zeros(1)))
    for count, tile in enumerate(tiles, 1):
        spots = rng.choice(tile.size // 64, count, replace=False)
        tile.reshape(-1, 64)[spots] = encode(np.full(1, 40.0))
    runtime, process = start_openvino(NETWORK, CELLS, exact=False), psutil.Process()
    seen = [(len(marks.index), process.memory_info().rss) for marks in runtime.mark(tiles)]
    assert len({count for count, _ in seen}) > 80
    assert seen[-1][1] - seen[0][1] < 30e6


def test_the_shipped_model_is_under_five_megabytes():
    assert sum(path.stat().st_size for path in model_folder.DEFAULT_MODEL.iterdir()) < 5e6


def test_a_damaged_network_is_named():
    with pytest.raises(InputError, match=r"network\.onnx is damaged"):
        start_openvino(NETWORK[:1000], CELLS, exact=True)


@pytest.mark.parametrize("card", ['{"format_version": 3}', "not json", '{"voxel_um": 0}'])
def test_a_card_that_cannot_be_trusted_is_refused(tmp_path, card):
    (tmp_path / "network.onnx").write_bytes(NETWORK)
    (tmp_path / "model.json").write_text(card)
    with pytest.raises(InputError, match="not a model card"):
        model_folder.load_model(tmp_path)
