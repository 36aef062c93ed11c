"""MinIO on a loopback port."""

import secrets
from pathlib import Path

from minio import Minio

from stack.process import HOST, Process, answers, free_port
from stack.programs import programs

REGION = "us-east-1"
EVENTS_EXCHANGE = "plaquemap.events"


class MinIO(Process):
    def __init__(self, folder: Path, events_url: str | None = None) -> None:
        """With `events_url`, buckets can have their events sent to that RabbitMQ."""
        self.address = f"{HOST}:{free_port()}"
        self.url = f"http://{self.address}"
        self.user, self.password = "admin", secrets.token_hex(16)
        self.client = Minio(self.address, self.user, self.password, secure=False, region=REGION)
        environment = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": self.user,
            "MINIO_ROOT_PASSWORD": self.password,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        super().__init__(
            [programs("minio") / "minio", "server", folder / "data", "--address", self.address],
            folder / "minio.log",
            environment | (_events(events_url, folder / "events") if events_url else {}),
        )

    @property
    def variables(self) -> dict[str, str]:
        """What a client needs in its environment to do anything here."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.user,
            "AWS_SECRET_ACCESS_KEY": self.password,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_bucket(self) -> str:
        name = f"bucket-{secrets.token_hex(6)}"
        self.client.make_bucket(name)
        return name

    def upload(self, path: Path, bucket: str, key: str) -> None:
        """Copy a file to `key`, or a folder's files to below it."""
        if path.is_file():
            self.client.fput_object(bucket, key, str(path))
        for file in sorted(filter(Path.is_file, path.rglob("*"))):
            self.client.fput_object(bucket, f"{key}/{file.relative_to(path)}", str(file))

    def ready(self) -> bool:
        return answers(f"{self.url}/minio/health/cluster")


def _events(url: str, spool: Path) -> dict[str, str]:
    settings = {
        "ENABLE": "on",
        "URL": url,
        "EXCHANGE": EVENTS_EXCHANGE,
        "EXCHANGE_TYPE": "fanout",
        "DURABLE": "on",
        "DELIVERY_MODE": "2",
        "PUBLISHING_CONFIRMS": "on",
        "QUEUE_DIR": str(spool),
    }
    return {f"MINIO_NOTIFY_AMQP_{name}_PRIMARY": value for name, value in settings.items()}
