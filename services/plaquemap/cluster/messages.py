"""What travels on the bus. `make proto` publishes it in proto/."""

import hashlib
from typing import Literal, get_args
from urllib.parse import unquote_plus

from pydantic import BaseModel, ConfigDict, Field

from plaquemap.core.geometry import Box
from plaquemap.core.messages import Action

Service = Literal["ingest", "preprocess", "detect", "postprocess", "register", "stats"]
SERVICES: tuple[Service, ...] = get_args(Service)
Chore = Literal[
    "ingest.prepare",
    "ingest.close",
    "preprocess.close",
    "register.close",
    "postprocess.close",
    "stats.close",
    "ingest.seal",
    "stats.compare",
]
"""What the embedded runner does itself before, between and after the tasks, and a study."""


class Ticket(BaseModel):
    """Names one piece of work."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    version: Literal[1] = 1
    sample: str = Field(min_length=1, max_length=1024)
    """The sample's name, which is its prefix in the results bucket."""
    run: str = Field(pattern=r"^[0-9a-f]{16}$")
    """New each time that the sample is started. Work of any other run is dropped."""
    action: Action | Chore
    """The part before the dot is the service."""
    step: str = ""
    """The prefix, within the sample's, of the step's chunks and receipts."""
    box: Box | None = None
    """The chunk, for work that is done in pieces."""

    @property
    def service(self) -> str:
        return self.action.partition(".")[0]

    @property
    def id(self) -> str:
        """The same for every attempt and every copy."""
        return digest(self.model_dump_json(include=set(Ticket.model_fields)).encode())


class Work(Ticket):
    """Asks a service for one piece of work, which is safe to ask for twice."""

    kind: Literal["work"] = "work"
    urgent: bool = False
    """Whether it is published with a high priority."""
    failures: int = Field(default=0, ge=0)
    """How many attempts have ended in an error of their own."""
    postponements: int = Field(default=0, ge=0)
    """How often it was put back because it was locked or interrupted."""
    verdict: str = ""
    """On a dead letter, what the sample's owner is told. The broker's own have none."""

    @property
    def title(self) -> str:
        return f"The task {self.action}" + (f" on {self.box.name}" if self.box else "")

    def finished(self) -> Finished:
        return Finished(**{field: getattr(self, field) for field in Ticket.model_fields})


class Finished(Ticket):
    """Tells the coordinator that a piece of work's output and receipt are stored."""

    kind: Literal["finished"] = "finished"


class _Object(BaseModel):
    key: str


class _Bucket(BaseModel):
    name: str


class _Entity(BaseModel):
    bucket: _Bucket
    object: _Object


class _Record(BaseModel):
    s3: _Entity


class BucketEvent(BaseModel):
    """The part that is read of an S3 event notification. Keys are URL-encoded."""

    records: list[_Record] = Field(alias="Records")

    def keys_in(self, bucket: str) -> list[str]:
        entities = (record.s3 for record in self.records)
        return [unquote_plus(each.object.key) for each in entities if each.bucket.name == bucket]


def digest(content: bytes) -> str:
    """A name that is safe for a queue or an object, whatever a user's text holds."""
    return hashlib.sha256(content).hexdigest()[:32]
