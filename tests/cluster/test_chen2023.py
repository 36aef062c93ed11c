"""A chen2023 model on a cluster that has a Triton."""

import json

import tifffile
import torch

from benchmarks.accuracy import MODEL_UM, planted
from plaquemap.core.chen2023 import Chen2023
from plaquemap.core.model import Model, ModelCard
from plaquemap.formats.model_folder import write_model
from plaquemap.store.folder import FolderStore
from plaquemap.training.chen2023.network import FasterRCNN, export_onnx
from stack.site import Site
from tests.cluster import samples


def test_the_detect_service_runs_it_and_gives_the_embedded_bytes(rabbitmq, tmp_path, monkeypatch):
    # Untrained, it finds boxes everywhere, which is all that this needs.
    torch.manual_seed(0)
    card = ModelCard(method="chen2023", chen2023=Chen2023(), least_score=0.1)
    model = Model(card, export_onnx(FasterRCNN(card.chen2023)))
    write_model(FolderStore(tmp_path / "sample/own"), model, b"")
    tifffile.imwrite(tmp_path / "sample/image.tif", planted(0, (16, 32, 250), 0.03, MODEL_UM).image)
    sample = samples.specimen(
        tmp_path, image="image.tif", model="./own", voxel_size=MODEL_UM, block_size=(1, 1, 1)
    )
    assert len((sample.expected / "objects.csv").read_text().splitlines()) > 5

    with Site(tmp_path / "site", rabbitmq, triton=True) as site:
        for name, value in site.variables.items():
            monkeypatch.setenv(name, value)
        site.serve_all()
        sample.drop(site, "mouse")
        samples.wait_for("mouse", "done")
        samples.assert_same(site, "mouse", sample)
        (runtime,) = json.loads(samples.read(site, "mouse/run.json"))["runtimes"]["plaque"]
    assert runtime.startswith("OpenVINO")
