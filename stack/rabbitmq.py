"""RabbitMQ on loopback ports."""

import base64
import json
import secrets
import urllib.request
from pathlib import Path
from typing import Any

from stack.process import HOST, Process, answers, fetch, free_port
from stack.programs import COMPONENTS, programs

_USER = "plaquemap"
_SHARED_SETTINGS = COMPONENTS / "rabbitmq/plaquemap.conf"


class RabbitMQ(Process):
    def __init__(self, folder: Path, settings: str = "") -> None:
        """`settings` are further lines of rabbitmq.conf."""
        self._password = secrets.token_hex(16)
        self._port, self._management_port, self.metrics_port = (free_port() for _ in range(3))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "plugins").write_text("[rabbitmq_prometheus,rabbitmq_management].\n")
        (folder / "conf.d").mkdir(exist_ok=True)
        (folder / "conf.d/10-plaquemap.conf").write_text(_SHARED_SETTINGS.read_text())
        (folder / "conf.d/20-local.conf").write_text(self._local_settings() + settings)
        binaries, mapper_port = programs("rabbitmq"), str(free_port())
        environment = _environment(folder) | {"ERL_EPMD_PORT": mapper_port}
        # Erlang would otherwise start its port mapper as a daemon that nobody stops.
        mapper = Process(
            [binaries / "epmd", "-address", HOST, "-port", mapper_port], folder / "epmd.log"
        )
        log = folder / "rabbitmq.log"
        super().__init__([binaries / "rabbitmq-server"], log, environment, mapper)
        self.environment["PATH"] = f"{binaries}:{self.environment['PATH']}"

    def new_url(self) -> str:
        """The address of a new virtual host, which has no queues yet."""
        name = secrets.token_hex(6)
        self.manage(f"vhosts/{name}", "PUT", {})
        everything = dict.fromkeys(("configure", "write", "read"), ".*")
        self.manage(f"permissions/{name}/{_USER}", "PUT", everything)
        return f"amqp://{_USER}:{self._password}@{HOST}:{self._port}/{name}"

    def manage(self, path: str, method: str = "GET", body: object = None) -> Any:
        """One call of the management API."""
        login = base64.b64encode(f"{_USER}:{self._password}".encode()).decode()
        request = urllib.request.Request(
            f"http://{HOST}:{self._management_port}/api/{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Basic {login}", "Content-Type": "application/json"},
            method=method,
        )
        return json.loads(fetch(request) or "null")

    def ready(self) -> bool:
        if not answers(f"http://{HOST}:{self.metrics_port}/metrics"):
            return False
        try:
            self.manage(f"health/checks/port-listener/{self._port}")
        except OSError:
            return False
        return True

    def _local_settings(self) -> str:
        return (
            f"listeners.tcp.1 = {HOST}:{self._port}\n"
            f"distribution.listener.interface = {HOST}\n"
            f"management.tcp.ip = {HOST}\nmanagement.tcp.port = {self._management_port}\n"
            f"prometheus.tcp.ip = {HOST}\nprometheus.tcp.port = {self.metrics_port}\n"
            f"default_user = {_USER}\ndefault_pass = {self._password}\n"
        )


def _environment(folder: Path) -> dict[str, str]:
    loopback = "-kernel inet_dist_use_interface {127,0,0,1}"
    no_spinning = "+sbwt none +sbwtdcpu none +sbwtdio none"
    return {
        "HOME": str(folder),
        "RABBITMQ_NODENAME": "plaquemap@localhost",
        "RABBITMQ_CONFIG_FILES": str(folder / "conf.d"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder),
        "RABBITMQ_LOGS": "-",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"{loopback} {no_spinning}",
        "ERL_EPMD_ADDRESS": HOST,
        "ERL_FLAGS": loopback,
    }
