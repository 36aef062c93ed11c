"""The model.py of Triton's Python backend, which runs a network just as the embedded run does.

It runs in Triton's own environment, which has Python 3.12, OpenVINO, numpy 1 and plaquemap's
source only. pyproject.toml lists the modules that must stay valid there.
"""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from plaquemap.core.errors import InputError
from plaquemap.segmentation.runtimes import Marks, Runtime, Scores, start_runtime

_SHAPES_KEPT = 8


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        if int(np.__version__.split(".")[0]) >= 2:
            raise RuntimeError("This backend gives wrong values under numpy 2. Install 'numpy<2'.")
        network = Path(__file__).with_name("model.onnx").read_bytes()
        exact = json.loads(arguments["model_config"])["parameters"]["exact"]["string_value"] == "1"
        start = functools.partial(start_runtime, network, exact=exact)
        self._runtime = functools.lru_cache(_SHAPES_KEPT)(start)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._answer(request) for request in requests]

    def _answer(self, request: Any) -> Any:
        (tensor,) = request.inputs()
        tiles = tensor.as_numpy()
        result, gather = (Scores, _scores) if tensor.name() == "pixels" else (Marks, _marks)
        try:
            runtime = self._runtime(tiles.shape[1:], result=result)
        except InputError as error:
            refusal = triton.TritonError(str(error), triton.TritonError.UNSUPPORTED)
            return triton.InferenceResponse(error=refusal)
        outputs = gather(runtime, tiles) | {"runtime": np.array([runtime.name], object)}
        return triton.InferenceResponse([triton.Tensor(*output) for output in outputs.items()])


def _marks(runtime: Runtime[Marks], tiles: np.ndarray) -> dict[str, np.ndarray]:
    cells = np.prod(tiles.shape[1:4])
    index, logits = [np.empty(0, np.int64)], [np.empty((0, 128), np.float32)]
    for n, marks in enumerate(runtime.mark(tiles)):
        index.append(marks.index + n * cells)
        logits.append(marks.logits.copy())
    return {"index": np.concatenate(index), "logits": np.concatenate(logits)}


def _scores(runtime: Runtime[Scores], tiles: np.ndarray) -> dict[str, np.ndarray]:
    scores = [result.scores.copy() for result in runtime.mark(tiles)]
    return {"scores": np.concatenate(scores)} if scores else {}
