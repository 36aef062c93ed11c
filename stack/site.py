"""One installation of plaquemap: a virtual host, two buckets, and services that use them."""

import secrets
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from stack.minio import MinIO
from stack.process import HOST, Process, answers, free_port
from stack.rabbitmq import RabbitMQ
from stack.triton import Triton

SERVICES = "coordinator", "ingest", "preprocess", "detect", "postprocess", "register", "stats"
INBOX, RESULTS = "inbox", "results"
PLAQUEMAP = sys.executable, "-m", "plaquemap"


class Service(Process):
    """One replica of `plaquemap serve`."""

    def __init__(
        self, name: str, log: Path, variables: Mapping[str, str], program: Sequence[str]
    ) -> None:
        self.name, self.address = name, f"{HOST}:{free_port()}"
        variables = {**variables, "PLAQUEMAP_METRICS_ADDRESS": self.address}
        super().__init__([*program, "serve", name], log, variables)

    def ready(self) -> bool:
        return answers(f"http://{self.address}/readyz")

    def kill(self) -> None:
        # What would have removed these is killed too.
        semaphores = list(Path("/dev/shm").glob(f"sem.loky-{self.pid}-*")) if self.running else []
        super().kill()
        for semaphore in semaphores:
            semaphore.unlink(missing_ok=True)


class Site:
    """Everything that it starts is killed at the end of the `with` block. RabbitMQ is borrowed."""

    def __init__(
        self,
        folder: Path,
        rabbitmq: RabbitMQ,
        triton: bool = False,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.folder, self.rabbitmq = folder, rabbitmq
        bus_url = rabbitmq.new_url()
        self.minio = MinIO(folder / "minio", bus_url)
        self.triton = Triton(folder / "triton") if triton else None
        self.servers: list[Process] = [self.minio, self.triton] if self.triton else [self.minio]
        self.services: list[Service] = []
        self.variables = {
            **self.minio.variables,
            "AWS_ACCESS_KEY_ID": "operator",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "PLAQUEMAP_BUS_URL": bus_url,
            "PLAQUEMAP_INBOX": f"s3://{INBOX}",
            "PLAQUEMAP_RESULTS": f"s3://{RESULTS}",
            **({"PLAQUEMAP_TRITON_URL": self.triton.address} if self.triton else {}),
            **(variables or {}),
        }
        """An operator's environment."""
        self.service_keys = {
            "AWS_ACCESS_KEY_ID": "services",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        """What services get instead of the operator's keys. They cannot change the inbox."""
        self._started = ExitStack()

    def serve(self, name: str, wait: bool = True, program: Sequence[str] = PLAQUEMAP) -> Service:
        """Start one more replica."""
        log = self.folder / f"{name}-{len(self.services)}.log"
        service = Service(name, log, self.variables | self.service_keys, program)
        self.services.append(service)
        self._started.callback(service.kill)
        return service.start(wait)

    def serve_all(self) -> dict[str, Service]:
        starting = [self.serve(name, wait=False) for name in SERVICES]
        return {service.name: service.start() for service in starting}

    def follow_models(self, program: Sequence[str] = PLAQUEMAP) -> Process:
        """Start what keeps the running samples' models in Triton's repository."""
        assert self.triton is not None
        flags = f"--out={self.triton.repository}", "--backend=python", "--follow"
        log, variables = self.folder / "triton-models.log", self.variables | self.service_keys
        follower = Process([*program, "triton-models", *flags], log, variables)
        return self._started.enter_context(follower)

    def __enter__(self) -> Self:
        with ExitStack() as started:
            for server in self.servers:
                started.enter_context(server)
            self.minio.set_up(
                {
                    "SERVICES_ACCESS_KEY": self.service_keys["AWS_ACCESS_KEY_ID"],
                    "SERVICES_SECRET_KEY": self.service_keys["AWS_SECRET_ACCESS_KEY"],
                    "OPERATOR_SECRET_KEY": self.variables["AWS_SECRET_ACCESS_KEY"],
                }
            )
            self._started = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()
