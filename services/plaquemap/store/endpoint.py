"""Which S3 server to use, and with what keys. Only the environment is asked."""

import functools
import os
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from plaquemap.core.errors import InputError, OutageError
from plaquemap.core.places import BucketPath

if TYPE_CHECKING:
    from plaquemap.store.client import Client

RETRIES = 3
"""Enough for a dropped connection. Waiting for the end of an outage is the runner's business."""
CHECK_KEYS = "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and what they are allowed."


@dataclass(frozen=True)
class Endpoint:
    url: str
    region: str
    access_key: str
    secret_key: str = field(repr=False)
    session_token: str | None = field(repr=False)


def read_endpoint() -> Endpoint:
    given = os.environ.get
    access_key, secret_key = given("AWS_ACCESS_KEY_ID"), given("AWS_SECRET_ACCESS_KEY")
    if not (access_key and secret_key):
        raise InputError(
            "s3:// needs keys. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and "
            "AWS_ENDPOINT_URL unless the bucket is Amazon's."
        )
    region = given("AWS_REGION") or given("AWS_DEFAULT_REGION") or "us-east-1"
    if not re.fullmatch(r"[A-Za-z0-9]([\w-]{0,61}[A-Za-z0-9])?", region):
        raise InputError("AWS_REGION is not the name of a region. Write it like eu-west-1.")
    url = (given("AWS_ENDPOINT_URL") or f"https://s3.{region}.amazonaws.com").rstrip("/")
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?", url):
        # The value is not repeated, since it may hold a password.
        raise InputError("Write AWS_ENDPOINT_URL as http://HOST:PORT or https://HOST, and no more.")
    return Endpoint(url, region, access_key, secret_key, given("AWS_SESSION_TOKEN") or None)


def connect() -> Client:
    return _client(read_endpoint())


@functools.lru_cache(maxsize=4)
def _client(endpoint: Endpoint) -> Client:
    if not find_spec("minio"):
        raise InputError("s3:// needs the s3 extra. Install it: pip install 'plaquemap[s3]'")
    from plaquemap.store.client import Client

    return Client(endpoint)


def s3_kvstore(prefix: BucketPath) -> dict[str, Any]:
    """How TensorStore reaches a prefix. Left to itself, it would ask a metadata server for keys."""
    endpoint = read_endpoint()
    return {
        "driver": "s3",
        "bucket": prefix.bucket,
        "path": f"{prefix.key}/".lstrip("/"),
        "endpoint": endpoint.url,
        "aws_region": endpoint.region,
        "aws_credentials": {"type": "environment"},
        "s3_request_retries": {"max_retries": RETRIES, "initial_delay": "0.2s", "max_delay": "1s"},
    }


def raise_if_outage(error: Exception) -> None:
    """TensorStore reports an absent server and a damaged chunk alike as ValueError."""
    text = str(error)
    if isinstance(error, ValueError) and re.search(r"\[(curl_code|http_response_code)=", text):
        reason = text.partition(" [")[0]
        cure = CHECK_KEYS if reason.startswith("PERMISSION_DENIED") else "Check the server."
        raise OutageError(f"A request to the S3 server failed ({reason:.300}). {cure}") from error
