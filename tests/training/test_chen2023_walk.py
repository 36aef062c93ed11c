"""Peak response maps, against equations 2 and 3 as they are written."""

import numpy as np
import pytest
import torch
from torch import nn

from plaquemap.core.chen2023 import Chen2023
from plaquemap.core.errors import InputError
from plaquemap.formats.model_folder import load_model
from plaquemap.segmentation.chen2023.boxes import pooling_taps
from plaquemap.segmentation.chen2023.graphs import Graphs
from plaquemap.training.chen2023.hrnet import Convolution, HRNet, Skip
from plaquemap.training.chen2023.network import FasterRCNN, export_onnx


def unsettled(network):
    """With normalisation that matters, and that turns some weights' signs."""
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm3d):
            nn.init.normal_(norm.weight, 1, 1)
            nn.init.uniform_(norm.running_var, 0.2, 1)
    return network.eval().requires_grad_(False)


def test_the_walk_has_the_transition_probabilities_of_the_paper():
    torch.manual_seed(0)
    network = HRNet("keep")
    network.layers.clear()
    network.add(3, Convolution(0, (1, 3), 3))
    network.add(4, Convolution(1, (3, 4), 3, shrink=2))
    network.add(3, Skip(1), Convolution(2, (4, 3), 1, enlarge=2))
    activations = unsettled(network)(torch.rand(1, 1, 4, 4, 4))
    visits = [torch.zeros(maps.numel()) for maps in activations]
    visits[-1][activations[-1].argmax()] = 1
    for number in 3, 2, 1:
        pulls = {}
        for path in network.layers[number - 1]:
            below = activations[path.source]
            weights = torch.autograd.functional.jacobian(path, below).reshape(-1, below.numel())
            pulls[path.source] = below.flatten() * weights.relu()
        total = sum(pull.sum(1, keepdim=True) for pull in pulls.values())
        for source, pull in pulls.items():
            visits[source] += visits[number] @ (pull / total).nan_to_num()

    start = (visits[-1].view_as(activations[-1]) / activations[-1]).nan_to_num()
    walked = network.walk(start, network.ratios(activations)) * activations[0]
    assert visits[0].sum() == pytest.approx(1)
    torch.testing.assert_close(walked.flatten(), visits[0])


@pytest.mark.parametrize("output", ["fuse", "keep"])
def test_the_exported_graphs_agree_with_torch_and_lose_no_walker(output):
    torch.manual_seed(0)
    network = unsettled(FasterRCNN(Chen2023(output=output)))
    graphs, image = Graphs(export_onnx(network), exact=True), torch.rand(16, 48, 64)
    survey = graphs.survey(image.numpy())
    features, logits, _ = network.survey(network.body(image[None, None]))
    np.testing.assert_allclose(survey.logits, logits[0], rtol=1e-3, atol=1e-3)
    taps = pooling_taps(np.array([[1, 2, 3, 9, 9, 9.5]] * 3), logits.shape[2:])
    verdicts = network.classify(features, *map(torch.from_numpy, taps))
    np.testing.assert_allclose(graphs.classify(survey.features, taps), verdicts, atol=1e-3)

    seeds = np.zeros((2, *survey.logits.shape), np.float32)
    seeds[0, 1, 2, 2, 2] = seeds[1, 4, 1, 9, 13] = 1
    one, other, both = (graphs.walk(s, survey.ratios) * image.numpy() for s in (*seeds, sum(seeds)))
    assert [one.sum(), other.sum()] == pytest.approx([1, 1], abs=0.02)
    np.testing.assert_allclose(both, one + other, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize("length", [1000, None])
def test_a_damaged_network_or_one_of_another_method_is_refused(length):
    with pytest.raises(InputError, match="not the chen2023 network"):
        Graphs(load_model("default").network[:length], exact=True)
