"""Running a network in Triton, over gRPC."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import numpy as np
from tritonclient.grpc import (
    InferenceServerClient,
    InferenceServerException,
    InferInput,
    InferResult,
)

from plaquemap.core.errors import InputError, OutageError
from plaquemap.core.stain_model import StainModel
from plaquemap.segmentation.runtimes import Marks, Runtime
from plaquemap.segmentation.stains.segmenter import Segmenter
from plaquemap.triton.memory import tile_buffer
from plaquemap.triton.repository import served_name

IN_FLIGHT = 3
_REQUEST_BYTES, _MOST_TILES = 2**24, 8
_ANSWER_S, _INFERENCE_S = 10, 600
# What was there a moment ago is NOT_FOUND after a restart. A model that stays away is reported.
_GONE = "UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "NOT_FOUND"


@contextmanager
def triton_runtime(
    address: str, sha256: str, tile: tuple[int, ...], exact: bool, patience_s: float = 60
) -> Iterator[Runtime]:
    """The model of that hash and no other, for folded tiles of that shape.

    Nothing outlives the `with` block, so a restart of Triton leaves nothing to repair, and its
    replicas share the work. A new sample's model has `patience_s` to be loaded.
    """
    with _served(address, served_name(sha256, exact), tile, patience_s) as model:
        yield Runtime(model.describe(exact), model.mark)


@contextmanager
def triton_segmenter(
    address: str, model: StainModel, exact: bool, patience_s: float = 60
) -> Iterator[Segmenter]:
    """As `triton_runtime`, for a network that segments sections."""
    window = model.card.window, model.card.window, 3
    with _served(address, served_name(model.sha256, exact), window, patience_s) as served:
        yield Segmenter(served.describe(exact), served.score)


@contextmanager
def _served(address: str, name: str, tile: tuple[int, ...], patience_s: float) -> Iterator[_Model]:
    with InferenceServerClient(address) as client, _plain_errors(address):
        _await_model(client, name, patience_s)
        yield _Model(client, name, tile)


class _Model:
    def __init__(self, client: InferenceServerClient, name: str, tile: tuple[int, ...]) -> None:
        self._client, self._name, self._tile = client, name, tile
        config = client.get_model_config(name, client_timeout=_ANSWER_S).config
        self._input = config.input[0].name
        self._in_python = config.backend == "python"
        self._batch = min(max(_REQUEST_BYTES // math.prod(tile), 1), _MOST_TILES)

    def describe(self, exact: bool) -> str:
        if not self._in_python:
            return f"Triton, ONNX Runtime {'fp32' if exact else 'tf32'}"
        # Only the server knows which precision its processor is fastest in.
        answer = self._send(np.empty((0, *self._tile), np.uint8), None, 0).result()
        return f"Triton, {answer.as_numpy('runtime')[0].decode()}"

    def mark(self, tiles: Iterable[np.ndarray]) -> Iterator[Marks]:
        for answer, count in self._answers(tiles):
            yield from split(answer.as_numpy("index"), answer.as_numpy("logits"), self._tile, count)

    def score(self, windows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for answer, count in self._answers(windows):
            yield from answer.as_numpy("scores")[:count]

    def _answers(self, tiles: Iterable[np.ndarray]) -> Iterator[tuple[InferResult, int]]:
        """Each batch's answer, and how many of its tiles were asked for."""
        remaining = iter(tiles)
        pending: deque[tuple[Future[InferResult], int]] = deque()
        with tile_buffer(self._client, (IN_FLIGHT, self._batch, *self._tile)) as (slots, region):
            for place, slot in itertools.cycle(enumerate(slots)):
                count = 0
                for count, tile in enumerate(itertools.islice(remaining, self._batch), 1):
                    slot[count - 1] = tile
                if not count:
                    break
                # cuDNN chooses kernels by the batch's size, which must not follow the block's.
                batch = slot[:count] if self._in_python else slot
                pending.append((self._send(batch, region, place * slot.nbytes), count))
                if len(pending) == IN_FLIGHT:
                    answer, asked = pending.popleft()
                    yield answer.result(), asked
            for answer, asked in pending:
                yield answer.result(), asked

    def _send(self, batch: np.ndarray, region: str | None, offset: int) -> Future[InferResult]:
        cells, answer = InferInput(self._input, batch.shape, "UINT8"), Future[InferResult]()
        if region:
            cells.set_shared_memory(region, batch.nbytes, offset)
        else:
            cells.set_data_from_numpy(batch)

        def settle(result: InferResult, error: InferenceServerException | None) -> None:
            answer.set_exception(error) if error else answer.set_result(result)

        self._client.async_infer(self._name, [cells], settle, client_timeout=_INFERENCE_S)
        return answer


def split(
    index: np.ndarray, logits: np.ndarray, tile: tuple[int, ...], count: int
) -> Iterator[Marks]:
    """The marks of each of a batch's first `count` tiles."""
    starts = math.prod(tile[:3]) * np.arange(count + 1)
    rows = np.searchsorted(index, starts)
    for start, first, end in zip(starts, rows, rows[1:], strict=False):
        yield Marks(index[first:end] - start, logits[first:end])


def _await_model(client: InferenceServerClient, name: str, patience_s: float) -> None:
    deadline = time.monotonic() + patience_s
    while not client.is_model_ready(name, client_timeout=_ANSWER_S):
        if time.monotonic() > deadline:
            models = client.get_model_repository_index(client_timeout=_ANSWER_S).models
            reason = next((model.reason for model in models if model.name == name), "")
            raise InputError(
                f"Triton does not serve this sample's model, {name} "
                f"({reason or 'it is not in the repository':.500}). Write it there with "
                "`plaquemap triton-models`, and retry the sample."
            )
        time.sleep(0.5)


@contextmanager
def _plain_errors(address: str) -> Iterator[None]:
    try:
        yield
    except InferenceServerException as error:
        code = str(error.status()).removeprefix("StatusCode.")
        if code in _GONE:
            raise OutageError(
                f"Triton at {address} failed ({error.message():.300}). Check that it is up, and "
                "that this is its gRPC port."
            ) from error
        if code == "UNIMPLEMENTED":  # How our Python backend refuses a damaged network.
            raise InputError(error.message()) from error
        raise
