"""Running a network on tiles of one shape: on a GPU if there is one, or else with OpenVINO."""

import importlib.metadata
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Shape
from plaquemap.segmentation.normalisation import CELL

_CUDA = "CUDAExecutionProvider"


@dataclass(frozen=True)
class Runtime:
    name: str
    logits: Callable[[np.ndarray], np.ndarray]
    """From one folded tile. The result is only valid until the next call."""


def start_runtime(network: bytes, window: Shape, exact: bool) -> Runtime:
    """`exact` forbids the lower precision that some processors are twice as fast in."""
    if any(importlib.metadata.distributions(name="onnxruntime-gpu")):
        runtime = start_onnxruntime(network, _CUDA, exact)
        if _CUDA in runtime.name:
            return runtime
    return start_openvino(network, window, exact)


def start_openvino(network: bytes, window: Shape, exact: bool) -> Runtime:
    core = _import_openvino().Core()
    # Pinned workers would all choose the same core.
    options = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}
    precision = {"INFERENCE_PRECISION_HINT": "f32"} if exact else {}
    try:
        model = core.read_model(network, b"")
        model.reshape([1, *(side // CELL for side in window), CELL**3])
        compiled = core.compile_model(model, "CPU", options | precision)
    except RuntimeError as error:
        raise InputError(
            "The model's network.onnx is damaged, or is not a plaquemap network. Restore it, or "
            "leave out --model."
        ) from error
    request = compiled.create_infer_request()

    def logits(cells: np.ndarray) -> np.ndarray:
        return request.infer(cells[None], share_inputs=True, share_outputs=True)[0][0]

    used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    return Runtime(f"OpenVINO {used}", logits)


def start_onnxruntime(network: bytes, provider: str, exact: bool) -> Runtime:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    # A timed search for kernels would let two workers choose differently.
    options = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": int(not exact)}
    session = onnxruntime.InferenceSession(
        network, providers=[(provider, options if provider == _CUDA else {})]
    )
    return Runtime(
        f"ONNX Runtime {session.get_providers()[0]}",
        lambda cells: session.run(None, {"cells": cells[None]})[0][0],
    )


def _import_openvino() -> ModuleType:
    """Importing OpenVINO also imports its model converter, which reports home. Keep that out."""
    converter = "openvino.tools.ovc"
    if "openvino" not in sys.modules:
        sys.modules[converter] = None  # type: ignore[assignment]
        try:
            importlib.import_module("openvino")
        finally:
            del sys.modules[converter]
    return sys.modules["openvino"]
