import json
import logging
import subprocess
import sys
import urllib.error

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from plaquemap import InputError
from plaquemap.cluster.health import Probes
from plaquemap.cluster.logs import JsonFormatter
from plaquemap.cluster.metrics import MOST_NAMED_SAMPLES, SampleMetrics, WorkMetrics
from stack.process import HOST, fetch, free_port


def status_of(url):
    try:
        fetch(url)
    except urllib.error.HTTPError as error:
        return error.code
    return 200


def named_samples(registry):
    families = text_string_to_metric_families(generate_latest(registry).decode())
    (progress,) = (f for f in families if f.name == "plaquemap_sample_progress_ratio")
    return {sample.labels["sample"]: sample.value for sample in progress.samples}


def test_a_service_is_alive_before_it_is_ready():
    address = f"{HOST}:{free_port()}"
    with Probes(address) as probes:
        assert status_of(f"http://{address}/healthz") == 200
        assert status_of(f"http://{address}/readyz") == 503
        probes.ready = True
        assert status_of(f"http://{address}/readyz") == 200
        assert status_of(f"http://{address}/other") == 404
        assert b"process_cpu_seconds_total" in fetch(f"http://{address}/metrics")


def test_a_service_whose_loop_has_stopped_fails_both_probes():
    address = f"{HOST}:{free_port()}"
    with Probes(address, patience_s=0) as probes:
        probes.ready = True
        assert status_of(f"http://{address}/healthz") == 503
        assert status_of(f"http://{address}/readyz") == 503


def test_a_taken_port_names_the_variable_to_change():
    address = f"{HOST}:{free_port()}"
    with Probes(address), pytest.raises(InputError, match="PLAQUEMAP_METRICS_ADDRESS"):
        Probes(address)


def test_work_adds_up_from_zero():
    registry, labels = CollectorRegistry(), {"stage": "detect", "action": "detect.detect_block"}
    metrics = WorkMetrics("detect", registry)
    assert registry.get_sample_value("plaquemap_voxels_total", labels) == 0
    for _ in range(2):
        metrics.done("detect.detect_block", 1.5, 1000, read_bytes=70, written_bytes=3)
    assert registry.get_sample_value("plaquemap_voxels_total", labels) == 2000
    assert registry.get_sample_value("plaquemap_task_seconds_sum", labels) == 3
    read = {"stage": "detect", "direction": "read"}
    assert registry.get_sample_value("plaquemap_bytes_total", read) == 140


def test_only_the_furthest_running_samples_are_named():
    registry = CollectorRegistry()
    metrics = SampleMetrics(registry)
    metrics.show({"running": 1000}, {f"mouse {n}": n / 1000 for n in range(1000)}, {})
    assert set(named_samples(registry)) == {
        f"mouse {n}" for n in range(1000 - MOST_NAMED_SAMPLES, 1000)
    }
    odd = 'rat "7" \\ é\n{a="b"} 1'
    metrics.show({"running": 1}, {odd: 0.5}, {})
    assert named_samples(registry) == {odd: 0.5}


@given(st.text().filter(lambda text: "@" not in text))
def test_any_text_is_one_line_of_json(text):
    record = logging.makeLogRecord({"msg": text, "sample": text, "attempt": 2})
    (line,) = JsonFormatter("detect").format(record).splitlines()
    fields = json.loads(line)
    assert (fields["message"], fields["sample"], fields["attempt"]) == (text, text, 2)


def test_passwords_stay_out_of_messages_fields_warnings_and_tracebacks():
    script = """
import logging, warnings
from plaquemap.cluster.logs import log_as_json
log_as_json("stats")
url = "amqp://user:hunter@2@bus:5672/"
warnings.warn(url)
try:
    raise ValueError(url)
except ValueError:
    logging.getLogger("plaquemap.test").exception("Lost %s", url, extra={"urls": [url]})
"""
    log = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    warning, error = map(json.loads, log.splitlines())
    assert "hunter" not in log
    assert (warning["level"], error["service"]) == ("warning", "stats")
    assert error["message"] == "Lost amqp://***@bus:5672/"
    assert "ValueError" in error["traceback"]
