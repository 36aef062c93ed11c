"""What a deployment says about itself. Each field is the variable PLAQUEMAP_<FIELD>."""

import os
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError

from plaquemap.core.errors import InputError


def _bucket(location: str) -> str:
    if not location.startswith("s3://") or not location[5:].partition("/")[0]:
        raise ValueError("give s3://BUCKET or s3://BUCKET/PREFIX")
    return location.rstrip("/")


def _address(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 2**16):
        raise ValueError("give HOST:PORT")
    return address


_Bucket = Annotated[str, AfterValidator(_bucket)]


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    bus_url: SecretStr | None = None
    """amqp://USER:PASSWORD@HOST:PORT/VHOST"""
    inbox: _Bucket | None = None
    results: _Bucket | None = None
    triton_url: str | None = None
    """Without it, the detect service runs the model itself."""
    metrics_address: Annotated[str, AfterValidator(_address)] = "127.0.0.1:9100"
    window: int = Field(64, ge=1, le=10_000)
    """How many tasks of one sample are queued or running in one service."""
    samples_at_once: int = Field(4, ge=1)
    """Of one order of size. The others wait their turn."""
    listing_seconds: float = Field(60, gt=0)
    """Between listings of the whole inbox."""
    retries: int = Field(3, ge=0, le=6)
    retry_seconds: float = Field(5, ge=0.01, le=600)
    """Before the first retry. Each later one waits four times as long."""

    def need(self, field: str) -> str:
        """A setting that the caller cannot do without."""
        value = getattr(self, field)
        if value is None:
            raise InputError(f"{_variable(field)} is not set. See docs/cluster.md.")
        return value.get_secret_value() if isinstance(value, SecretStr) else value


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
        outer, inner = sorted((f"{config.inbox}/", f"{config.results}/"))
        if inner.startswith(outer):
            raise InputError("PLAQUEMAP_INBOX and PLAQUEMAP_RESULTS overlap. Give two buckets.")
    return config


def _variable(field: str) -> str:
    return f"PLAQUEMAP_{field.upper()}"
