"""The messages, their published contract, and the settings of a deployment."""

import json
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

import plaquemap
from plaquemap import InputError
from plaquemap.cluster.config import Config, read_config
from plaquemap.cluster.messages import BucketEvent, Finished, Work
from plaquemap.core.geometry import Box
from proto.generate import FOLDER, contract

WORK = Work(sample="a", run="0" * 16, action="detect.detect_block", box=Box.of((1, 2, 3)))


def test_proto_is_what_the_models_generate():
    files = [*FOLDER.glob("*.json"), *FOLDER.glob("*.yaml")]
    assert {file.name: file.read_text() for file in files} == contract(), "Run `make proto`."


@given(st.text(min_size=1))
def test_any_name_survives_the_bus_and_keeps_its_lock(name):
    work = WORK.model_copy(update={"sample": name})
    again = Work.model_validate_json(work.model_copy(update={"failures": 2}).model_dump_json())
    report = Finished.model_validate_json(again.finished().model_dump_json())
    assert (report.sample, report.box) == (name, work.box)
    assert report.id == again.id == work.id
    assert work.id.isalnum()
    assert work.id != work.model_copy(update={"box": Box.of((1, 2, 4))}).id


def test_new_fields_are_ignored_and_a_new_version_is_refused():
    fields = WORK.model_dump(mode="json")
    assert Work.model_validate_json(json.dumps(fields | {"colour": "red"})) == WORK
    with pytest.raises(ValidationError, match="version"):
        Work.model_validate_json(json.dumps(fields | {"version": 2}))


def test_work_that_goes_astray_is_not_taken_for_its_report():
    with pytest.raises(ValidationError, match="kind"):
        Finished.model_validate_json(WORK.model_dump_json())


@given(st.text())
def test_an_event_gives_the_keys_of_its_own_bucket(key):
    records = [
        {"s3": {"bucket": {"name": bucket}, "object": {"key": quote_plus(key), "size": 3}}}
        for bucket in ("inbox", "other")
    ]
    event = BucketEvent.model_validate_json(json.dumps({"Records": records}))
    assert event.keys_in("inbox") == [key]


@pytest.fixture
def variables(monkeypatch):
    def set_all(**values):
        for field in Config.model_fields:
            monkeypatch.setenv(f"PLAQUEMAP_{field.upper()}", values.get(field, ""))

    return set_all


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"window": "0"}, "PLAQUEMAP_WINDOW"),
        ({"retry_seconds": "nan"}, "PLAQUEMAP_RETRY_SECONDS"),
        ({"results": "/data/results"}, "PLAQUEMAP_RESULTS.*s3://BUCKET"),
        ({"metrics_address": "9100"}, "HOST:PORT"),
        ({"triton_url": "http://triton:8001"}, "PLAQUEMAP_TRITON_URL.*HOST:PORT"),
        ({"inbox": "s3://lab", "results": "s3://lab/results/"}, "overlap"),
    ],
)
def test_a_wrong_variable_is_named(variables, values, message):
    variables(**values)
    with pytest.raises(InputError, match=message):
        read_config()


def test_one_bucket_may_hold_both_and_the_password_is_not_shown(variables):
    variables(inbox="s3://lab/in/", results="s3://lab/in2", bus_url="amqp://me:secret@host")
    assert read_config().inbox == "s3://lab/in"
    assert "secret" not in repr(read_config())


def test_commands_say_what_they_lack(variables):
    variables()
    with pytest.raises(InputError, match="PLAQUEMAP_RESULTS is not set"):
        plaquemap.status()
    with pytest.raises(InputError, match="Choose ingest"):
        plaquemap.serve("detector")
