"""Running a network on tiles of one shape: on a GPU if there is one, or else with OpenVINO.

Triton's Python backend imports this too, where there is only numpy and the runtime.
"""

import importlib.metadata
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from plaquemap.core.errors import InputError

_CUDA = "CUDAExecutionProvider"


class Marks(NamedTuple):
    """The cells of one tile that may hold deposit. See `core.model.Model.network`."""

    index: np.ndarray  # type: ignore[assignment]
    logits: np.ndarray


class Scores(NamedTuple):
    """Of one tile of a section. See `core.stain_model.StainModel.network`."""

    scores: np.ndarray


Mark = Callable[[Iterable[np.ndarray]], Iterator[Marks]]
"""One result for each folded tile, in order, and valid until the next. It may read ahead."""


@dataclass(frozen=True)
class Runtime[Result: (Marks, Scores)]:
    name: str
    mark: Callable[[Iterable[np.ndarray]], Iterator[Result]]


def start_runtime(
    network: bytes, shape: tuple[int, ...], exact: bool, result: type[Marks | Scores] = Marks
) -> Runtime:
    """For tiles of `shape`. `exact` forbids lower precision, which can be twice as fast."""
    if any(importlib.metadata.distributions(name="onnxruntime-gpu")):
        runtime = start_onnxruntime(network, _CUDA, exact, result)
        if _CUDA in runtime.name:
            return runtime
    return start_openvino(network, shape, exact, result)


def start_openvino(
    network: bytes, shape: tuple[int, ...], exact: bool, result: type[Marks | Scores] = Marks
) -> Runtime:
    core = import_openvino().Core()
    try:
        model = core.read_model(network, b"")
        for name in result._fields:
            model.output(name)
        model.reshape([1, *shape])
        compiled = core.compile_model(model, "CPU", openvino_options(exact))
    except RuntimeError as error:
        raise InputError(
            "The model's network.onnx is damaged, or is not a plaquemap network. Restore it, or "
            "leave out --model."
        ) from error
    request = compiled.create_infer_request()

    def mark(tiles: Iterable[np.ndarray]) -> Iterator[Any]:
        for tile in tiles:
            outputs = request.infer(tile[None], share_inputs=True, share_outputs=True)
            yield result(*(outputs[name] for name in result._fields))

    return Runtime(openvino_name(compiled), mark)


def openvino_options(exact: bool) -> dict[str, object]:
    precision = {"INFERENCE_PRECISION_HINT": "f32"} if exact else {}
    # Pinned workers would all choose the same core.
    return {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False, **precision}


def openvino_name(compiled: Any) -> str:
    return f"OpenVINO {compiled.get_property('INFERENCE_PRECISION_HINT').get_type_name()}"


def start_onnxruntime(
    network: bytes, provider: str, exact: bool, result: type[Marks | Scores] = Marks
) -> Runtime:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    if provider == _CUDA:
        onnxruntime.preload_dlls()  # pip puts CUDA and cuDNN where the loader does not look.
    # A timed search for kernels would let two workers choose differently.
    options = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": int(not exact)}
    session = onnxruntime.InferenceSession(
        network, providers=[(provider, options if provider == _CUDA else {})]
    )
    name = session.get_inputs()[0].name

    def mark(tiles: Iterable[np.ndarray]) -> Iterator[Any]:
        return (result(*session.run(result._fields, {name: tile[None]})) for tile in tiles)

    return Runtime(f"ONNX Runtime {session.get_providers()[0]}", mark)


def import_openvino() -> ModuleType:
    """Importing OpenVINO also imports its model converter, which reports home. Keep that out."""
    converter = "openvino.tools.ovc"
    if "openvino" not in sys.modules:
        sys.modules[converter] = None  # type: ignore[assignment]
        try:
            importlib.import_module("openvino")
        finally:
            del sys.modules[converter]
    return sys.modules["openvino"]
