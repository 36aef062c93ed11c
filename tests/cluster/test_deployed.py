"""One sample through the chain as it is deployed: Triton, Prometheus, and each image's packages."""

import functools
import io
import json
import math
import re
import sysconfig
import time
import venv
from collections import namedtuple
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import yaml
from minio.commonconfig import CopySource
from packaging.requirements import Requirement

import plaquemap
from docker.requirements import requirements
from plaquemap.formats.model_folder import load_model
from plaquemap.triton.repository import served_name
from stack.process import wait_until
from stack.prometheus import MONITORING, Prometheus
from stack.rabbitmq import RabbitMQ
from stack.site import INBOX, RESULTS, SERVICES, Site
from tests.blockface.donor import write_small_donor
from tests.cluster import samples
from tests.slides.drawn import save, section

PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
QUERIES = {
    f"{panel['title']} {target['refId']}": target for panel in PANELS for target in panel["targets"]
}
ZERO_IF_ALL_IS_WELL = "Failed and skipped", "Paused"
Deployed = namedtuple("Deployed", "site prometheus brain start end")


def with_dependencies(lines, extras=()):
    for requirement in map(Requirement, lines):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            package = distribution(requirement.name)
            yield package
            yield from with_dependencies(package.requires or [], requirement.extras)


def plaquemap_of_image(service, folder):
    """An environment that links to just those of our packages that the image installs.

    Nor does it have this machine's programs.
    """
    venv.create(folder, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    packages = {package.name: package for package in with_dependencies(requirements(service))}
    for package in distribution("plaquemap"), *packages.values():
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            link = site_packages / name
            if not link.exists():
                link.symlink_to(package.locate_file(name))
    return "env", f"PATH={folder}/bin", "python", "-m", "plaquemap"


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployed")
    with (
        # Prometheus sees every queue of a broker, so other tests' leftovers would raise alerts.
        RabbitMQ(folder / "rabbitmq") as rabbitmq,
        Site(folder / "site", rabbitmq, triton=True) as site,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in site.variables.items():
            patch.setenv(name, value)
        grant_only_documented_rights(site)
        images = {name: plaquemap_of_image(name, folder / name) for name in SERVICES}
        for name, program in images.items():
            site.serve(name, wait=False, program=program)
        brain = samples.simulated_brain(folder / "brain")
        for service in site.services:
            service.start()
        with Prometheus(site, interval="500ms") as prometheus:
            await_scrapes(prometheus, site)
            started = time.time()
            drop_with_own_model(brain, site)
            # Detect waits for the model, so even the quickest run is seen in the middle.
            await_series(prometheus, 'rabbitmq_detailed_queue_messages{queue=~".*detect"} > 0')
            await_series(prometheus, "plaquemap_sample_progress_ratio > 0")
            site.follow_models(images["detect"])
            samples.wait_for("mouse", "done", seconds=400)
            await_scrapes(prometheus, site)
            yield Deployed(site, prometheus, brain, started, time.time())


def grant_only_documented_rights(site):
    host = site.variables["PLAQUEMAP_BUS_URL"].rpartition("/")[2]
    rights = dict.fromkeys(("configure", "write", "read"), r"^plaquemap\.")
    site.rabbitmq.manage(f"permissions/{host}/plaquemap", "PUT", rights)


def drop_with_own_model(brain, site):
    """The default network under another card, which Triton has not seen."""
    model = load_model("default")
    card = model.card.model_copy(update={"trained_on": "Something else"})
    (brain.folder / "own").mkdir()
    (brain.folder / "own/model.json").write_text(card.model_dump_json())
    (brain.folder / "own/network.onnx").write_bytes(model.network)
    settings = brain.folder / "sample.yaml"
    settings.write_text(yaml.safe_dump(yaml.safe_load(settings.read_text()) | {"model": "./own"}))
    brain.drop(site, "mouse")


def await_scrapes(prometheus, site):
    fresh, targets = f"up == 1 and timestamp(up) > {time.time() + 1}", len(site.services) + 3
    await_series(prometheus, f"count({fresh}) == {targets}")


def await_series(prometheus, query):
    wait_until(lambda: prometheus.ask("query", query=query)["result"], query)


def test_a_samples_own_model_is_in_triton_while_it_runs(deployed):
    site, brain = deployed.site, deployed.brain
    for table in "objects.csv", "regions.csv":
        assert samples.read(site, f"mouse/{table}") == (brain.expected / table).read_bytes()
    record = json.loads(samples.read(site, "mouse/run.json"))
    assert record["model_sha256"] == load_model(brain.folder / "own").sha256
    assert [name.split(",")[0] for name in record["runtimes"]["plaque"]] == ["Triton"]
    assert record["versions"]["simpleitk"] == distribution("simpleitk").version
    query = "count by (model) (max_over_time(nv_inference_count[1h]) > 0)"
    (used,) = deployed.prometheus.ask("query", query=query)["result"]
    assert used["metric"]["model"] == served_name(record["model_sha256"], exact=False)
    wait_until(lambda: len(list(site.triton.repository.iterdir())) == 2, "its removal")


@pytest.mark.parametrize("name", QUERIES)
def test_every_query_of_the_dashboard_has_data(deployed, name):
    _, prometheus, _, start, end = deployed
    query = QUERIES[name]["expr"].replace("$__rate_interval", "10s").replace("$__range", "1h")
    if QUERIES[name].get("instant"):
        start = end
    found = prometheus.ask("query_range", query=query, start=start, end=end, step=1)["result"]
    values = [float(value) for series in found for _, value in series["values"]]
    assert any(map(math.isfinite, values))
    assert any(value > 0 for value in values) or name.startswith(ZERO_IF_ALL_IS_WELL)
    for label in re.findall(r"{{(\w+)}}", QUERIES[name]["legendFormat"]):
        assert all(label in series["metric"] for series in found)


def test_each_pass_counts_every_voxel_once(deployed):
    site, prometheus, *_, end = deployed
    record = json.loads(samples.read(site, "mouse/run.json"))
    for action in "ingest.copy_box", "detect.detect_block", "postprocess.label_block":
        query = f'plaquemap_voxels_total{{action="{action}"}}'
        (series,) = prometheus.ask("query", query=query, time=end)["result"]
        assert float(series["value"][1]) == math.prod(record["working_grid"]["shape"])


def test_the_alerts_watch_series_that_exist_and_none_is_raised(deployed):
    ask = functools.partial(deployed.prometheus.ask, "query", time=deployed.end)
    (group,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    for rule in group["rules"]:
        selectors = re.findall(r"\b(?:up|(?:plaquemap|rabbitmq|minio)_\w+)(?:{.*?})?", rule["expr"])
        assert selectors
        for selector in selectors:
            assert ask(query=selector)["result"], selector
    # Whether this machine's disk is nearly full is no fault of the run.
    query = 'ALERTS{alertname!="StoreNearlyFull"}'
    # RabbitMQ's figures lag by seconds, so an alert may be pending just after the run.
    wait_until(lambda: deployed.prometheus.ask("query", query=query)["result"] == [], "calm", 30)
    assert ask(query='ALERTS{alertstate="firing"}')["result"] == []


def test_a_study_is_compared_in_the_stats_service_once_its_samples_are_done(deployed, tmp_path):
    site, brain = deployed.site, deployed.brain
    rows = [f"m{n};{'wt' if n < 3 else 'ko'};{f'm{n}' if n else '../mouse'}" for n in range(6)]
    (tmp_path / "Study.csv").write_text("\n".join(["sample;group;path", *rows]))
    (tmp_path / "study.yaml").write_text("control: ko")
    site.minio.upload(tmp_path, INBOX, "trial")
    samples.wait_for("trial/Study.csv", "waiting", "1 of 6 samples are done (trial/m1: not in")
    for key in "coverage.nii.gz", "load.nii.gz", "objects.parquet", "regions.csv", "run.json":
        for n in range(1, 6):
            site.minio.client.copy_object(
                RESULTS, f"trial/m{n}/{key}", CopySource(RESULTS, f"mouse/{key}")
            )
    samples.wait_for("trial/Study.csv", "done", "wt vs ko")
    animals = pd.read_csv(io.BytesIO(samples.read(site, "trial/Study.csv/animals.csv")))
    regions = pd.read_csv(brain.expected / "regions.csv", index_col=["acronym", "hemisphere"])
    expected = regions.loc[("root", "both"), "load_percent"]
    assert animals["load_percent"].tolist() == pytest.approx([expected] * 6, rel=0.02)
    (stats,) = (service for service in site.services if service.name == "stats")
    wait_until(lambda: samples.logged(stats, action="stats.compare", outcome="done"), "its log")


def test_submitted_slides_give_the_embedded_tables_through_triton(deployed, tmp_path):
    site, size = deployed.site, {"voxel_size": (5, 5), "precision": "fp32"}
    save(tmp_path / "in/a.png", section(0)[0])
    tifffile.imwrite(tmp_path / "in/b.tif", section(1)[0], tile=(128, 128), compression="jpeg")
    save(tmp_path / "masks/a.png", np.tile(np.arange(40) < 20, (30, 1)))
    table = tmp_path / "in/slides.csv"
    table.write_text("image,marker,damage\na.png,AT8,../masks/a.png\nb.tif,MC1\n")
    assert plaquemap.submit(table, **size).files == 4
    expected = plaquemap.run(table, tmp_path / "out", workers=1, **size).out
    samples.wait_for("slides", "done")
    for key in "objects.csv", "sections.csv", "heatmaps/AT8_a.tif":
        assert samples.read(site, f"slides/{key}") == (expected / key).read_bytes()
    record = json.loads(samples.read(site, "slides/run.json"))
    assert [name.split(",")[0] for name in record["runtimes"]["MC1"]] == ["Triton"]


def test_a_submitted_donor_is_placed_in_its_mri_and_compared_with_pet(deployed, tmp_path):
    truth = write_small_donor(tmp_path)
    plaquemap.submit(tmp_path / "sample.yaml", name="donor")
    samples.wait_for("donor", "done", seconds=400)
    pet = pd.read_csv(io.BytesIO(samples.read(deployed.site, "donor/pet_correlation.csv")))
    assert 0.6 < pet.set_index("by").r["voxel"] < truth.pet_r


def test_services_stop_cleanly_and_have_logged_json_without_passwords(deployed):
    site, *_ = deployed
    bus_password = site.variables["PLAQUEMAP_BUS_URL"].split(":")[2].partition("@")[0]
    for service in site.services:
        assert service.stop() == 0
        log = service.log.read_text()
        assert {json.loads(line)["service"] for line in log.splitlines()} == {service.name}
        assert bus_password not in log
        assert site.service_keys["AWS_SECRET_ACCESS_KEY"] not in log
