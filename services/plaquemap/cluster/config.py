"""What a deployment says about itself. Each field is the variable PLAQUEMAP_<FIELD>."""

import contextlib
import os
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError

from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath, parse_place


def _bucket(location: str) -> str:
    with contextlib.suppress(InputError):
        if isinstance(place := parse_place(location), BucketPath):
            return str(place)
    raise ValueError("give s3://BUCKET or s3://BUCKET/PREFIX")


def _address(address: str) -> str:
    found = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", address)
    if not found or int(found[2]) >= 2**16:
        raise ValueError("give HOST:PORT, with no scheme or path")
    return address


_Address = Annotated[str, AfterValidator(_address)]
_Bucket = Annotated[str, AfterValidator(_bucket)]


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    bus_url: SecretStr | None = None
    """amqp://USER:PASSWORD@HOST:PORT/VHOST"""
    inbox: _Bucket | None = None
    results: _Bucket | None = None
    triton_url: _Address | None = None
    """Without it, the detect service runs the model itself."""
    metrics_address: _Address = "127.0.0.1:9100"
    window: int = Field(64, ge=1, le=10_000)
    """How many tasks of one sample are queued or running in one service."""
    samples_at_once: int = Field(4, ge=1)
    """Of one order of size. The others wait their turn."""
    listing_seconds: float = Field(60, gt=0)
    """Between listings of the whole inbox."""
    reminder_seconds: float = Field(600, gt=0)
    """Between checks for work that was asked for and is no longer queued, as after a purge."""
    retries: int = Field(3, ge=0, le=6)
    retry_seconds: float = Field(5, ge=0.01, le=600)
    """Before the first retry. Each later one waits four times as long."""

    def need(self, field: str) -> str:
        """A setting that the caller cannot do without."""
        value = getattr(self, field)
        if value is None:
            raise InputError(f"{_variable(field)} is not set. See docs/cluster.md.")
        return value.get_secret_value() if isinstance(value, SecretStr) else value

    def place(self, field: Literal["inbox", "results"]) -> BucketPath:
        place = parse_place(self.need(field))
        assert isinstance(place, BucketPath)
        return place


def read_config() -> Config:
    """From the environment, where an empty variable counts as unset."""
    values = {field: os.environ.get(_variable(field), "").strip() for field in Config.model_fields}
    try:
        config = Config.model_validate({field: text for field, text in values.items() if text})
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"{_variable(str(problem['loc'][0]))} is wrong: {reason}.") from None
    if config.inbox and config.results:
        inbox, results = config.place("inbox"), config.place("results")
        if inbox.is_relative_to(results) or results.is_relative_to(inbox):
            raise InputError("PLAQUEMAP_INBOX and PLAQUEMAP_RESULTS overlap. Give two buckets.")
    return config


def _variable(field: str) -> str:
    return f"PLAQUEMAP_{field.upper()}"
