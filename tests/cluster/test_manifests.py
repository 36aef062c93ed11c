"""The manifests before a real API server. No pod runs."""

import json
import subprocess

import pytest
import yaml
from cloudcoil.models.keda import v1alpha1 as keda

from plaquemap.cluster.config import Config, read_config
from stack.kubernetes import ApiServer
from stack.programs import CHECKOUT
from stack.site import SERVICES

OVERLAYS = CHECKOUT / "k8s/overlays"
DRY_RUN = "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f-"


def stand_in_definition(kind):
    """Takes any fields. KEDA's own schema is applied in the test of scaling."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.keda.sh"},
        "spec": {
            "group": "keda.sh",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as server:
        server.kubectl("apply", "-f", str(CHECKOUT / "k8s/base/namespace.yaml")).check_returncode()
        for kind in "ScaledObject", "TriggerAuthentication":
            definition = json.dumps(stand_in_definition(kind))
            server.kubectl("apply", "-f-", stdin=definition).check_returncode()
        server.kubectl("wait", "--for=condition=established", "crd", "--all").check_returncode()
        yield server


@pytest.fixture(scope="module", params=sorted(path.name for path in OVERLAYS.iterdir()))
def objects(request, server):
    built = server.kubectl("kustomize", str(OVERLAYS / request.param))
    assert (built.returncode, built.stderr) == (0, "")
    return list(yaml.safe_load_all(built.stdout))


def of_kind(objects, kind):
    return {found["metadata"]["name"]: found for found in objects if found["kind"] == kind}


def pods(objects):
    return [found["spec"]["template"] for found in objects if "template" in found.get("spec", {})]


def containers(objects):
    return [container for pod in pods(objects) for container in pod["spec"]["containers"]]


def test_the_server_takes_every_object_without_a_warning(server, objects):
    applied = server.kubectl(*DRY_RUN, stdin=yaml.safe_dump_all(objects))
    assert (applied.returncode, applied.stderr) == (0, "")
    assert applied.stdout.count("(server dry run)") == len(objects)


def test_the_namespace_refuses_what_is_not_restricted(server):
    built = server.kubectl("kustomize", str(OVERLAYS / "cpu")).stdout
    detect = of_kind(list(yaml.safe_load_all(built)), "Deployment")["detect"]
    del detect["spec"]["template"]["spec"]["securityContext"]
    applied = server.kubectl(*DRY_RUN, stdin=json.dumps(detect))
    assert applied.returncode == 1
    assert 'violate PodSecurity "restricted' in applied.stderr


def test_every_container_has_requests_and_limits(objects):
    for container in containers(objects):
        for bound in "requests", "limits":
            assert {"cpu", "memory"} <= set(container["resources"][bound]), container["name"]


def test_passwords_come_only_from_a_secret_that_the_operator_makes(objects):
    def make_secrets():
        lines = subprocess.check_output(CHECKOUT / "k8s/make-secrets.sh", text=True).splitlines()
        return dict(line.split("=", 1) for line in lines)

    first, second = make_secrets(), make_secrets()
    assert [name for name in first if first[name] == second[name]] == ["SERVICES_ACCESS_KEY"]
    assert not of_kind(objects, "Secret")
    for variable in (v for container in containers(objects) for v in container.get("env", [])):
        if "value" in variable:
            assert not any(word in variable["name"] for word in ("PASS", "SECRET", "URL"))
        else:
            assert variable["valueFrom"]["secretKeyRef"]["key"] in first


def test_the_services_understand_their_settings(objects, monkeypatch):
    maps = of_kind(objects, "ConfigMap")
    (settings,) = (maps[name]["data"] for name in maps if name.startswith("plaquemap-"))
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
        if name.startswith("PLAQUEMAP_"):
            assert name.removeprefix("PLAQUEMAP_").lower() in Config.model_fields
    assert read_config().need("inbox") == settings["PLAQUEMAP_INBOX"]


def test_every_address_leads_to_a_pod(objects):
    for name, service in of_kind(objects, "Service").items():
        selector = service["spec"]["selector"].items()
        assert any(selector <= pod["metadata"]["labels"].items() for pod in pods(objects)), name


def test_each_stage_scales_on_its_own_queue_in_fields_that_keda_knows(objects):
    scaled = of_kind(objects, "ScaledObject")
    assert set(scaled) == set(SERVICES) - {"coordinator"}
    for name, found in scaled.items():
        assert found["spec"]["scaleTargetRef"]["name"] == name in of_kind(objects, "Deployment")
        assert found["spec"]["triggers"][0]["metadata"]["queueName"] == f"plaquemap.{name}"
    assert scaled["ingest"]["spec"]["minReplicaCount"] >= 1
    for found in *scaled.values(), *of_kind(objects, "TriggerAuthentication").values():
        known = getattr(keda, found["kind"]).model_validate(found)
        assert known.spec.model_dump(by_alias=True, exclude_unset=True) == found["spec"]
