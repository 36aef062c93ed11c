"""A 3D Faster R-CNN on the HRNet (section 2.5), and its export with the walk back through it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv3d, conv_transpose3d

from plaquemap.core.chen2023 import Chen2023
from plaquemap.segmentation.chen2023.boxes import BINS
from plaquemap.segmentation.chen2023.graphs import ports
from plaquemap.training.chen2023.hrnet import Convolution, HRNet, normalised
from plaquemap.training.onnx_graph import to_onnx

_PROPOSAL_WIDTH, _CLASSIFIER_WIDTH = 32, 128


class FasterRCNN(nn.Module):
    def __init__(self, settings: Chen2023) -> None:
        super().__init__()
        self.body = HRNet(settings.output)
        width, anchors = self.body.widths[-1], len(settings.anchors)
        # The proposal network's hidden layer joins the body, as the walker goes through it too.
        hidden = Convolution(len(self.body.layers), (width, _PROPOSAL_WIDTH), 3)
        self.body.add(_PROPOSAL_WIDTH, hidden)
        self.scorer = nn.Conv3d(_PROPOSAL_WIDTH, anchors, 1)
        self.mover = nn.Conv3d(_PROPOSAL_WIDTH, 6 * anchors, 1)
        self.classifier = nn.Sequential(
            nn.Linear(BINS**3 * width, _CLASSIFIER_WIDTH),
            nn.ReLU(),
            nn.Linear(_CLASSIFIER_WIDTH, _CLASSIFIER_WIDTH),
            nn.ReLU(),
            nn.Linear(_CLASSIFIER_WIDTH, 1 + 6),
        )
        nn.init.zeros_(self.mover.weight)

    def survey(self, activations: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """A row of features for each cell of each image; the anchors' logits; their deltas."""
        features, hidden = activations[-2:]
        return (
            features.permute(0, 2, 3, 4, 1).flatten(0, 3),
            self.scorer(hidden),
            self.mover(hidden),
        )

    def classify(self, features: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        """Pool each region by its taps, and give its logit and six deltas."""
        width = self.body.widths[-2]
        taps = features.index_select(0, index.flatten()).view(-1, BINS**3, 8, width)
        return self.classifier((taps * weights[..., None]).sum(2).flatten(1))

    def ratios(self, activations: list[Tensor]) -> list[Tensor]:
        excitation = conv3d(activations[-1], self.scorer.weight.relu())
        return [*self.body.ratios(activations), normalised(1.0, excitation)]

    def walk(self, seeds: Tensor, ratios: list[Tensor]) -> Tensor:
        visits = conv_transpose3d(seeds * ratios[-1], self.scorer.weight.relu())
        return self.body.walk(visits, ratios[:-1])

    def forward(
        self, image: Tensor, table: Tensor, index: Tensor, weights: Tensor, *walked: Tensor
    ) -> tuple[Tensor, ...]:
        """The three graphs that are exported, side by side. See `graphs.ports`."""
        activations = self.body(image)
        return (
            *self.survey(activations),
            *self.ratios(activations),
            self.classify(table, index, weights),
            self.walk(walked[0], list(walked[1:])),
        )


@torch.no_grad()
def export_onnx(network: FasterRCNN) -> bytes:
    image = torch.ones(1, 1, 32, 32, 32)
    activations = network.eval().body(image)
    (features, logits, _), ratios = network.survey(activations), network.ratios(activations)
    taps = torch.zeros(2, BINS**3, 8)
    survey, classify, walk = ports(range(len(ratios)))
    inputs, outputs = ([*survey[side], *classify[side], *walk[side]] for side in (0, 1))
    free = {
        name: {axis: f"{name}_{axis}" for axis in ([0] if name in classify[0] else [2, 3, 4])}
        for name in inputs
    }
    example = image, features, taps.long(), taps, logits, *ratios
    return to_onnx(network, example, inputs, outputs, free)
