"""MinIO on a loopback port."""

import secrets
import subprocess
from collections.abc import Mapping
from pathlib import Path

from minio import Minio

from stack.process import HOST, Process, answers, free_port
from stack.programs import COMPONENTS, programs

REGION = "us-east-1"


class MinIO(Process):
    def __init__(self, folder: Path, events_url: str | None = None) -> None:
        """With `events_url`, buckets can have their events sent to that RabbitMQ."""
        self.address = f"{HOST}:{free_port()}"
        self.url = f"http://{self.address}"
        self.user, self.password = "admin", secrets.token_hex(16)
        self.client = Minio(self.address, self.user, self.password, secure=False, region=REGION)
        environment = _deployed("settings.env")
        environment |= {"HOME": str(folder), "MINIO_ROOT_PASSWORD": self.password}
        if events_url:
            environment |= _deployed("events.env") | {
                "MINIO_NOTIFY_AMQP_URL_PRIMARY": events_url,
                "MINIO_NOTIFY_AMQP_QUEUE_DIR_PRIMARY": str(folder / "events"),
            }
        command = [str(programs("minio") / "minio"), "server", str(folder / "data")]
        super().__init__([*command, "--address", self.address], folder / "minio.log", environment)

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

    def set_up(self, keys: Mapping[str, str]) -> None:
        """Run the deployment's own script, which makes the buckets and the accounts of `keys`."""
        path = f"{programs('minio')}:{self.environment['PATH']}"
        environment = {**self.environment, **keys, "MINIO_ADDRESS": self.address, "PATH": path}
        script = COMPONENTS / "minio/set-up.sh"
        subprocess.run(["sh", script], env=environment, stdout=subprocess.DEVNULL, check=True)

    def ready(self) -> bool:
        return answers(f"{self.url}/minio/health/cluster")


def _deployed(name: str) -> dict[str, str]:
    lines = (COMPONENTS / "minio" / name).read_text().splitlines()
    return dict(line.split("=", 1) for line in lines)
