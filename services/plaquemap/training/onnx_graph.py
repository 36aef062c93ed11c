"""Writing a network as ONNX."""

import io
import warnings
from collections.abc import Sequence

import torch


def to_onnx(
    network: torch.nn.Module,
    example: tuple[torch.Tensor, ...],
    inputs: Sequence[str],
    outputs: Sequence[str],
    free_axes: dict[str, dict[int, str]],
) -> bytes:
    graph = io.BytesIO()
    # The exporter's remarks about itself are of no use to somebody who trains a model.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Constant folding|You are using the legacy|The feature")
        torch.onnx.export(
            network,
            example,
            graph,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=free_axes,
            opset_version=17,
            dynamo=False,
        )
    return graph.getvalue()
