"""The client and the model repository, against a real Triton with the Python backend."""

import functools
import importlib
import itertools
import os
import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from tritonclient.grpc import InferenceServerClient, model_config_pb2

import plaquemap
from plaquemap.cli.main import main
from plaquemap.core.errors import InputError, OutageError
from plaquemap.formats.model_folder import DEFAULT_MODEL, load_model, load_stain_model
from plaquemap.segmentation.normalisation import CELL, encode, fold
from plaquemap.segmentation.runtimes import start_onnxruntime, start_openvino
from plaquemap.segmentation.stains.segmenter import score_image, start_segmenter
from plaquemap.simulate.tau import stain
from plaquemap.triton import client, memory
from plaquemap.triton.client import triton_runtime, triton_segmenter
from plaquemap.triton.repository import Repository, served_name
from stack.process import wait_until
from stack.triton import Triton

MODEL = load_model("default")
TILE = 8, 12, 16, 64


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Triton(tmp_path_factory.mktemp("triton")) as server:
        yield server


@pytest.fixture
def triton(server):
    return server.start()


@pytest.fixture
def onnx_session(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    return importlib.import_module("onnxruntime").InferenceSession


@functools.cache
def tiles(count):
    """Each has a bright ball in a place of its own, but every fifth is blank."""
    rng, shape = np.random.default_rng(0), np.multiply(TILE[:3], CELL)
    made = []
    for number in range(count):
        offsets = np.indices(shape) - rng.integers(6, shape - 6)[:, None, None, None]
        ball = 30 * np.exp(-(((offsets**2).sum(axis=0) / 16) ** 2)) * bool(number % 5)
        made.append(fold(encode(rng.normal(ball))))
    return made


def marked(runtime, count):
    return [(m.index.tolist(), m.logits.tobytes()) for m in runtime.mark(tiles(count))]


def regions(triton):
    with InferenceServerClient(triton.address) as connection:
        return set(connection.get_system_shared_memory_status().regions)


def variant(folder, network=MODEL.network):
    folder.mkdir()
    card = MODEL.card.model_copy(update={"trained_on": folder.name})
    (folder / "model.json").write_text(card.model_dump_json())
    (folder / "network.onnx").write_bytes(network)
    return folder


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("shared", [False, True])
def test_triton_gives_the_bytes_of_the_embedded_runtime(
    triton, exact, shared, monkeypatch, tmp_path
):
    if not shared:  # As from another host, whose memory Triton cannot open.
        monkeypatch.setattr(memory, "FOLDER", tmp_path)
    own = start_openvino(MODEL.network, TILE, exact)
    expected = marked(own, 35)
    assert len({str(index) for index, _ in expected}) > 25
    with triton_runtime(triton.address, MODEL.sha256, TILE, exact) as runtime:
        assert runtime.name == f"Triton, {own.name}"
        for count in 0, 1, 35:
            assert marked(runtime, count) == expected[:count]
        marks = runtime.mark(tiles(2))
        next(marks)
        assert len(regions(triton)) == shared
        list(marks)
    assert not regions(triton)
    assert not list(tmp_path.iterdir())


def test_tiles_go_in_batches_and_only_so_far_ahead(triton):
    def requests():
        with InferenceServerClient(triton.address) as connection:
            found = connection.get_inference_statistics(served_name(MODEL.sha256, False))
        return found.model_stats[0].execution_count

    supply = iter([np.zeros(TILE, np.uint8)] * 80)
    with triton_runtime(triton.address, MODEL.sha256, TILE, False) as runtime:
        marks = runtime.mark(supply)
        before = requests()
        for taken, _ in enumerate(marks):
            assert 80 - supply.__length_hint__() - taken <= client.IN_FLIGHT * 8
    wait_until(lambda: requests() >= before + 10, "the statistics")
    assert requests() <= before + 11  # The request for the runtime's name may be counted late.


def test_filling_the_last_batch_as_for_a_gpu_changes_no_result(triton):
    with InferenceServerClient(triton.address) as connection:
        model = client._Model(connection, served_name(MODEL.sha256, True), TILE)
        expected = marked(model, 35)
        model._in_python = False
        assert marked(model, 35) == expected


def test_a_killed_clients_memory_is_freed_by_the_next(triton):
    script = f"""
import itertools, os, numpy
from plaquemap.triton.client import triton_runtime, triton_segmenter
with triton_runtime({triton.address!r}, {MODEL.sha256!r}, {TILE}, False) as runtime:
    for _ in runtime.mark(itertools.repeat(numpy.zeros({TILE}, "u1"))):
        os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    (left,) = regions(triton)
    with triton_runtime(triton.address, MODEL.sha256, TILE, False) as runtime:
        marked(runtime, 1)  # Once this is answered, Triton is done with the killed one's requests.
        marked(runtime, 1)
    assert not regions(triton)
    assert not (memory.FOLDER / left).exists()


def test_a_model_written_later_is_served_under_its_own_hash_only(triton, tmp_path):
    network = onnx.load_from_string(MODEL.network)
    for tensor in network.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 5:
            weights = onnx.numpy_helper.to_array(tensor) * np.float32(1.01)
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))
    other = load_model(variant(tmp_path / "other", network.SerializeToString()))
    with (
        pytest.raises(InputError, match=r"not in the repository.*triton-models"),
        triton_runtime(triton.address, other.sha256, TILE, True, patience_s=0),
    ):
        pass
    plaquemap.triton_models(tmp_path / "other", out=triton.repository, backend="python")
    results = []
    for model in other, MODEL:
        with triton_runtime(triton.address, model.sha256, TILE, True) as runtime:
            results.append(marked(runtime, 3))
        assert results[-1] == marked(start_openvino(model.network, TILE, True), 3)
    assert results[0] != results[1]
    assert triton.log.read_text().count(f'"loading: {served_name(other.sha256, True)}') == 1


def test_a_damaged_network_is_the_samples_fault_and_harms_no_other(triton, tmp_path):
    folder = variant(tmp_path / "damaged", MODEL.network[:1000])
    plaquemap.triton_models(folder, out=triton.repository, backend="python")
    with (
        pytest.raises(InputError, match="is damaged"),
        triton_runtime(triton.address, load_model(folder).sha256, TILE, False),
    ):
        pass
    with triton_runtime(triton.address, MODEL.sha256, TILE, False) as runtime:
        assert len(marked(runtime, 2)) == 2
    Repository(triton.repository, "python", 1).remove_all_but(
        [served_name(MODEL.sha256, exact) for exact in (False, True)]
    )


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_triton_that_ends_or_is_down_is_an_outage_and_no_more(triton, ending):
    def until_ended():
        yield from tiles(35)
        held.extend(regions(triton))
        os.kill(triton.pid, ending)
        yield from itertools.cycle(tiles(35))

    held = []
    for _ in "while it works", "while it is down":
        with (
            pytest.raises(OutageError, match="Triton"),
            triton_runtime(triton.address, MODEL.sha256, TILE, False) as runtime,
        ):
            list(runtime.mark(until_ended()))
        triton.kill()
    triton.start()
    with triton_runtime(triton.address, MODEL.sha256, TILE, False) as runtime:
        assert marked(runtime, 3) == marked(start_openvino(MODEL.network, TILE, False), 3)
    assert [(memory.FOLDER / name).exists() for name in held] == [False]


def test_the_onnx_runtime_repository_describes_its_network(onnx_session, tmp_path):
    """That backend exists only in NVIDIA's image, so its library stands in here."""
    assert main(["triton-models", "--out", str(tmp_path)]) == 0
    for exact in False, True:
        folder = tmp_path / served_name(MODEL.sha256, exact)
        text = (folder / "config.pbtxt").read_text()
        config = text_format.Parse(text, model_config_pb2.ModelConfig())
        (cuda,) = config.optimization.execution_accelerators.gpu_execution_accelerator
        assert (config.backend, cuda.parameters["use_tf32"]) == ("onnxruntime", "01"[not exact])
    session = onnx_session(folder / "1/model.onnx")
    types = {
        "tensor(uint8)": "TYPE_UINT8",
        "tensor(int64)": "TYPE_INT64",
        "tensor(float)": "TYPE_FP32",
    }
    actual = [
        (t.name, types[t.type], [side if isinstance(side, int) else -1 for side in t.shape])
        for t in (*session.get_inputs(), *session.get_outputs())
    ]
    assert actual == [
        (t.name, model_config_pb2.DataType.Name(t.data_type), list(t.dims))
        for t in (*config.input, *config.output)
    ]
    # Those of the ONNX Runtime in the image that the manifests name.
    network = onnx.load(folder / "1/model.onnx")
    assert network.ir_version <= 10
    assert all(opset.version <= 21 for opset in network.opset_import)


def test_a_batch_in_onnx_runtime_splits_into_the_tiles_own_marks(onnx_session):
    alone = start_onnxruntime(MODEL.network, "CPUExecutionProvider", True).mark(tiles(6))
    session = onnx_session(MODEL.network)
    # The last two only fill the batch.
    index, logits = session.run(["index", "logits"], {"cells": np.stack(tiles(8))})
    for own, part in zip(alone, client.split(index, logits, TILE, 6), strict=True):
        assert own.index.tolist() == part.index.tolist()
        np.testing.assert_allclose(part.logits, own.logits, atol=1e-3)


def test_writing_again_touches_only_what_differs(tmp_path):
    def inodes():
        return {path: path.stat().st_ino for path in tmp_path.rglob("*")}

    theirs = tmp_path / "plaquemap-of-a-colleague"
    theirs.mkdir()
    name, _ = plaquemap.triton_models(out=tmp_path).names
    before = inodes()
    plaquemap.triton_models(DEFAULT_MODEL, out=tmp_path)
    assert inodes() == before
    plaquemap.triton_models(out=tmp_path, backend="python")
    assert (tmp_path / name / "1/model.py").is_file()
    Repository(tmp_path, "python", 1).remove_all_but([name])
    assert set(tmp_path.iterdir()) == {theirs, tmp_path / name}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--out new --backend tensorrt", "Choose onnxruntime or python"),
        ("--out new --instances 0", "at least 1"),
        ("default nowhere --out new", "nowhere is not a model"),
        ("--out new --follow", "PLAQUEMAP_RESULTS is not set"),
        ("--out file", "Give another --out"),
        ("--out s3://bucket/models", "on a disk"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PLAQUEMAP_RESULTS", raising=False)
    (tmp_path / "file").touch()
    assert main(["triton-models", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]


def test_triton_scores_sections_as_the_embedded_runtime_does(triton):
    model, rng = load_stain_model("default"), np.random.default_rng(0)
    image = np.tile(stain(np.full((150, 1000, 3), 210), 1.22, rng)[0], (7, 1, 1))
    expected = score_image(image, model.card, start_segmenter(model))
    assert 0.001 < (expected > 127).mean() < 0.5
    plaquemap.triton_models("default-sections", out=triton.repository, backend="python")
    with triton_segmenter(triton.address, model, False) as segmenter:
        assert segmenter.name.startswith("Triton, OpenVINO")
        assert np.array_equal(score_image(image, model.card, segmenter), expected)
