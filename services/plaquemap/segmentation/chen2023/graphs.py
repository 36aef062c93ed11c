"""The three graphs of a chen2023 model's network.onnx, run by OpenVINO."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.segmentation.runtimes import import_openvino, openvino_name, openvino_options

RATIO = "ratio"
"""The first graph gives `ratio_out_N` for each layer N, which the last takes as `ratio_in_N`."""


@dataclass(frozen=True)
class Survey:
    """What the backbone and the proposal network make of one image."""

    features: np.ndarray
    """A row for each cell."""
    logits: np.ndarray
    """(anchor, z, y, x)."""
    deltas: np.ndarray
    ratios: list[np.ndarray]
    """All that the walk back needs to know of the forward pass."""


class Graphs:
    def __init__(self, network: bytes, exact: bool) -> None:
        openvino = import_openvino()
        core = openvino.Core()

        def start(inputs: list[str], outputs: list[str]) -> Any:
            part = openvino.Model(
                [model.output(name).get_node() for name in outputs],
                [],
                [model.input(name).get_node() for name in inputs],
            )
            return core.compile_model(part, "CPU", openvino_options(exact))

        try:
            model = core.read_model(network, b"")
            layers = range(sum(port.any_name.startswith(RATIO) for port in model.inputs))
            self._survey, self._classify, self._walk = (start(*pair) for pair in ports(layers))
        except RuntimeError as error:
            raise InputError(
                "The model's network.onnx is damaged, or is not the chen2023 network that its "
                "card names. Restore it, or leave out --model."
            ) from error
        self.name = openvino_name(self._survey)

    def survey(self, image: np.ndarray) -> Survey:
        features, logits, deltas, *ratios = self._survey([image[None, None]]).to_tuple()
        return Survey(features, logits[0], deltas[0], ratios)

    def classify(self, features: np.ndarray, taps: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """For each pooled region, its logit and then its six deltas."""
        return self._classify([features, *taps], share_inputs=True)[0]

    def walk(self, seeds: np.ndarray, ratios: list[np.ndarray]) -> np.ndarray:
        """Times the image, how likely walkers from `seeds` in the score map end in each voxel."""
        return self._walk([seeds[None], *ratios], share_inputs=True)[0][0, 0]


def ports(layers: range) -> list[tuple[list[str], list[str]]]:
    """The names of each graph's inputs and outputs."""
    return [
        (["image"], ["features", "logits", "deltas", *(f"{RATIO}_out_{n}" for n in layers)]),
        (["table", "tap_index", "tap_weights"], ["verdicts"]),
        (["seeds", *(f"{RATIO}_in_{n}" for n in layers)], ["visits"]),
    ]
