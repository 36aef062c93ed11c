"""The requests that plaquemap makes of an S3 server, with its errors put in our terms."""

import errno
import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import certifi
import urllib3
from minio import Minio
from minio.datatypes import Object
from minio.deleteobjects import DeleteObject
from minio.error import MinioException, S3Error

from plaquemap.core.errors import InputChangedError, InputError, OutageError
from plaquemap.core.places import BucketPath, Version
from plaquemap.store.endpoint import CHECK_KEYS, RETRIES, Endpoint

moved: Counter[str] = Counter()
"""Bytes of content that this process has `read` and `written`."""

_PART_BYTES, _MOST_PARTS = 2**25, 10_000
_BAD_NAME = {"KeyTooLongError", "XMinioInvalidObjectName", "XMinioInvalidResourceName"}
_CURES = {
    "NoSuchBucket": "Check the bucket's name, or create it.",
    "AccessDenied": CHECK_KEYS,
    "InvalidAccessKeyId": CHECK_KEYS,
    "SignatureDoesNotMatch": CHECK_KEYS,
    "AuthorizationHeaderMalformed": "Set AWS_REGION to the bucket's region.",
    "PermanentRedirect": "Set AWS_REGION to the bucket's region.",
    "XMinioStorageFull": "Free some space on it.",
}


class Client:
    """Safe to share among threads."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._url = endpoint.url
        self._http = urllib3.PoolManager(
            maxsize=16,
            timeout=urllib3.Timeout(connect=3, read=60),
            ca_certs=os.environ.get("SSL_CERT_FILE") or certifi.where(),
            retries=urllib3.Retry(
                RETRIES, backoff_factor=0.2, status_forcelist=[429, 500, 502, 503, 504]
            ),
        )
        scheme, _, address = endpoint.url.partition("://")
        self._minio = Minio(
            address,
            access_key=endpoint.access_key,
            secret_key=endpoint.secret_key,
            session_token=endpoint.session_token,
            secure=scheme == "https",
            region=endpoint.region,
            http_client=self._http,
        )

    def listing(self, folder: BucketPath, deep: bool) -> Iterator[tuple[str, Version | None]]:
        """The whole keys under a prefix. Unless `deep`, subfolders come too, with no version."""
        prefix = f"{folder.key}/".lstrip("/")
        with self._plain_errors(folder):
            for found in self._minio.list_objects(folder.bucket, prefix, recursive=deep):
                key = found.object_name or ""
                if not found.is_dir:
                    yield key, _version(found)
                elif not deep and key != prefix:  # Some tools mark a folder with an empty object.
                    yield key[:-1], None

    def version(self, file: BucketPath) -> Version | None:
        """As a listing gives it, which HEAD does not for an object that we may not read."""
        with self._plain_errors(file):
            first = next(self._minio.list_objects(file.bucket, file.key), None)
        return _version(first) if first and first.object_name == file.key else None

    def has(self, file: BucketPath) -> bool:
        try:
            with self._plain_errors(file):
                self._minio.stat_object(file.bucket, file.key)
        except FileNotFoundError:
            return False
        return True

    def get(self, file: BucketPath) -> bytes:
        with self._plain_errors(file):
            return _content(self._minio.get_object(file.bucket, file.key))

    def get_range(self, file: BucketPath, version: Version, start: int, length: int) -> bytes:
        """Part of an input, which must still be that version."""
        pin: dict[str, Any] = {"If-Match": f'"{version.etag}"'}
        with self._plain_errors(file):
            try:
                response = self._minio.get_object(file.bucket, file.key, start, length, pin)
            except S3Error as error:
                if error.code in ("PreconditionFailed", "NoSuchKey", "InvalidRange"):
                    raise InputChangedError(file) from None
                # These concern one object, so they must not pause the work on other samples.
                if error.code in ("AccessDenied", "InvalidObjectState"):
                    raise InputError(
                        f"Cannot read {file}: {error.message} Allow plaquemap's keys to read it."
                    ) from None
                raise
            return _content(response)

    def put(self, file: BucketPath, content: bytes) -> None:
        self.put_stream(file, io.BytesIO(content), len(content))

    def put_stream(self, file: BucketPath, stream: BinaryIO, size: int) -> None:
        part = max(_PART_BYTES, -(-size // _MOST_PARTS))
        with self._plain_errors(file):
            self._minio.put_object(file.bucket, file.key, stream, size, part_size=part)
        moved["written"] += size

    def create(self, file: BucketPath, content: bytes) -> bool:
        """Write an object unless there is one. Of several at once, exactly one is told True."""
        # Minio.put_object would send the condition as metadata, and overwrite.
        with self._plain_errors(file):
            url = self._minio.presigned_put_object(file.bucket, file.key)
            response = self._http.request("PUT", url, content, headers={"If-None-Match": "*"})
            if response.status not in (200, 409, 412):
                raise OutageError(
                    f"{self._url} refused {file} (HTTP {response.status}). {CHECK_KEYS}"
                )
        return response.status == 200

    def remove(self, folder: BucketPath, keys: Iterable[str]) -> None:
        """Delete objects by their whole keys, a thousand to a request."""
        with self._plain_errors(folder):
            for failure in self._minio.remove_objects(folder.bucket, map(DeleteObject, keys)):
                raise self._refusal(folder, failure.code)

    def _refusal(self, place: BucketPath, code: str | None) -> Exception:
        if code == "NoSuchKey":
            return FileNotFoundError(errno.ENOENT, "No such object", str(place))
        if code in _BAD_NAME:
            return InputError(f"{self._url} cannot keep the name {place} ({code}). Rename it.")
        cure = _CURES.get(code or "", "Check the server.")
        return OutageError(f"{self._url} refused {place} ({code}). {cure}")

    @contextmanager
    def _plain_errors(self, place: BucketPath) -> Iterator[None]:
        try:
            yield
        except S3Error as error:
            raise self._refusal(place, error.code) from None
        except (MinioException, urllib3.exceptions.HTTPError) as error:
            # Only the kind is named, since the text can hold a signed address.
            kind = type(getattr(error, "reason", None) or error).__name__
            raise OutageError(
                f"No S3 server answers at {self._url} ({kind}). "
                "Check AWS_ENDPOINT_URL, and that the server is up."
            ) from None


def _content(response: urllib3.BaseHTTPResponse) -> bytes:
    try:
        content = response.read()
    finally:
        response.close()
        response.release_conn()
    moved["read"] += len(content)
    return content


def _version(found: Object) -> Version:
    return Version(found.size or 0, found.etag or "", str(found.last_modified))
