"""Real servers on loopback ports. Each is installed and started when a test first asks for it."""

import pytest

from stack.minio import MinIO
from stack.rabbitmq import RabbitMQ
from stack.site import Site


@pytest.fixture(scope="session")
def _rabbitmq(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as server:
        yield server


@pytest.fixture(scope="session")
def _minio(tmp_path_factory):
    with MinIO(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def rabbitmq(_rabbitmq):
    """Running, even if an earlier test left it dead."""
    return _rabbitmq.start()


@pytest.fixture
def minio(_minio, monkeypatch):
    """Running, with its keys in this process's environment."""
    for name, value in _minio.variables.items():
        monkeypatch.setenv(name, value)
    return _minio.start()


@pytest.fixture
def site(rabbitmq, tmp_path, monkeypatch):
    """Empty buckets and queues with no service yet, and this process set up as their operator."""
    with Site(tmp_path / "site", rabbitmq) as started:
        for name, value in started.variables.items():
            monkeypatch.setenv(name, value)
        yield started
