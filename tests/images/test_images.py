"""The built images, under buildah. `make test-images` builds them first; CI leaves this out."""

import json
import os
import subprocess

import psutil
import pytest

from stack.process import wait_until
from stack.rabbitmq import RabbitMQ
from stack.site import SERVICES, Site
from tests.cluster import samples


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


@pytest.fixture(scope="module")
def containers():
    made = {}
    try:
        for name in SERVICES:
            made[name] = buildah("from", "--pull-never", f"localhost/plaquemap-{name}")
        yield made
    finally:
        for container in made.values():
            buildah("rm", container)


@pytest.mark.parametrize("name", SERVICES)
def test_an_image_runs_as_a_user_who_cannot_change_it(containers, name):
    # Kubernetes can only enforce runAsNonRoot on a number.
    user = json.loads(buildah("inspect", containers[name]))["OCIv1"]["config"]["User"]
    assert user.partition(":")[0] == buildah("run", containers[name], "id", "-u") != "0"
    writable = "find", "/opt/plaquemap", "-writable", "-not", "-type", "l"
    assert buildah("run", containers[name], *writable) == ""


def test_the_seven_containers_take_a_sample_to_its_tables(containers, tmp_path, monkeypatch):
    brain = samples.simulated_brain(tmp_path / "brain")
    with RabbitMQ(tmp_path / "rabbitmq") as rabbitmq, Site(tmp_path / "site", rabbitmq) as site:
        for variable, value in site.variables.items():
            monkeypatch.setenv(variable, value)
        # Other BLAS kernels than the embedded run's would round differently.
        kernels = (variable for variable in os.environ if variable.startswith("OPENBLAS_"))
        variables = *site.variables, *kernels, "PLAQUEMAP_METRICS_ADDRESS"
        passed_on = " ".join(f'--env={variable}="${variable}"' for variable in variables)
        run = f'exec buildah run --network=host {passed_on} "$0" -- plaquemap "$@"'
        for name, container in containers.items():
            site.serve(name, program=["sh", "-c", run, container])
        brain.drop(site, "mouse")
        samples.wait_for("mouse", "done", seconds=400)
        for table in "objects.csv", "regions.csv":
            assert samples.read(site, f"mouse/{table}") == (brain.expected / table).read_bytes()
        for service in site.services:
            # buildah does not pass the signal on.
            inside = psutil.Process(service.pid).children(recursive=True)
            next(process for process in inside if process.name() == "plaquemap").terminate()
            wait_until(lambda service=service: not service.running, f"{service.name} to drain")
            assert samples.logged(service, message="Stopped")
