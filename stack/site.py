"""One installation of plaquemap: a virtual host, two buckets, and services that use them."""

import secrets
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from minio import MinioAdmin
from minio.credentials import StaticProvider
from minio.notificationconfig import NotificationConfig, QueueConfig

from stack.minio import REGION, MinIO
from stack.process import HOST, Process, answers, free_port
from stack.programs import CHECKOUT
from stack.rabbitmq import RabbitMQ
from stack.triton import Triton

SERVICES = "coordinator", "ingest", "preprocess", "detect", "postprocess", "register", "stats"
INBOX, RESULTS = "inbox", "results"
_POLICY = CHECKOUT / "k8s/components/minio/services-policy.json"


class Service(Process):
    """One replica of `plaquemap serve`."""

    def __init__(self, name: str, log: Path, variables: Mapping[str, str]) -> None:
        self.name, self.address = name, f"{HOST}:{free_port()}"
        command = [sys.executable, "-m", "plaquemap", "serve", name]
        super().__init__(command, log, {**variables, "PLAQUEMAP_METRICS_ADDRESS": self.address})

    def ready(self) -> bool:
        return answers(f"http://{self.address}/readyz")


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
        self.services: list[Service] = []
        self.variables = {
            **self.minio.variables,
            "PLAQUEMAP_BUS_URL": bus_url,
            "PLAQUEMAP_INBOX": f"s3://{INBOX}",
            "PLAQUEMAP_RESULTS": f"s3://{RESULTS}",
            **({"PLAQUEMAP_TRITON_URL": self.triton.address} if self.triton else {}),
            **(variables or {}),
        }
        """An operator's environment."""
        self.service_keys = {
            "AWS_ACCESS_KEY_ID": "plaquemap",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        """What services get instead of the operator's keys. They cannot change the inbox."""
        self._started = ExitStack()

    def serve(self, name: str, wait: bool = True) -> Service:
        """Start one more replica."""
        log = self.folder / f"{name}-{len(self.services)}.log"
        service = Service(name, log, self.variables | self.service_keys)
        self.services.append(service)
        self._started.callback(service.kill)
        return service.start(wait)

    def serve_all(self) -> dict[str, Service]:
        starting = [self.serve(name, wait=False) for name in SERVICES]
        return {service.name: service.start() for service in starting}

    def __enter__(self) -> Self:
        with ExitStack() as started:
            started.enter_context(self.minio)
            if self.triton:
                started.enter_context(self.triton)
            self._make_buckets()
            self._admit_services()
            self._started = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def _make_buckets(self) -> None:
        client = self.minio.client
        for bucket in INBOX, RESULTS:
            if not client.bucket_exists(bucket):
                client.make_bucket(bucket)
        events = QueueConfig(
            events=["s3:ObjectCreated:*", "s3:ObjectRemoved:*"],
            queue="arn:minio:sqs::PRIMARY:amqp",
        )
        client.set_bucket_notification(INBOX, NotificationConfig(queue_config_list=[events]))

    def _admit_services(self) -> None:
        root = StaticProvider(self.minio.user, self.minio.password)
        admin = MinioAdmin(
            endpoint=self.minio.address, credentials=root, region=REGION, secure=False
        )
        user, password = self.service_keys.values()
        admin.user_add(user, password)
        admin.policy_add(user, _POLICY)
        admin.policy_set(user, user=user)
