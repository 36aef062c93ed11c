"""Where a file is: on a disk, or in a bucket."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, PlainSerializer, PlainValidator, WithJsonSchema

from plaquemap.core.errors import InputError

SCHEME = "s3://"


@dataclass(frozen=True)
class BucketPath:
    """An object or a prefix. As in the `aws` command, the key is plain text with no escapes."""

    bucket: str
    key: str = ""
    """With no slash at either end."""

    @classmethod
    def at(cls, other: BucketPath) -> Self:
        """The same place, and nothing else that a subclass has learnt about it."""
        return cls(other.bucket, other.key)

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.key}".removesuffix("/")

    def __truediv__(self, relative: str | Path) -> Self:
        """Leaves out `.` and follows `..`, since a bucket has no links."""
        parts: list[str] = []
        for part in f"{self.key}/{relative}".split("/"):
            if part == "..":
                del parts[-1:]
            elif part not in ("", "."):
                parts.append(part)
        return replace(self, key="/".join(parts))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2] or self.bucket

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> Self:
        return self / ".."

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def key_from(self, folder: BucketPath) -> str:
        """The path from a folder that holds it, which is empty for that folder itself."""
        return self.key[len(folder.key) :].lstrip("/")

    def absolute(self) -> Self:
        return self

    def resolve(self) -> Self:
        return self

    def is_relative_to(self, other: object) -> bool:
        return isinstance(other, BucketPath) and f"{self}/".startswith(f"{other}/")


class Version(NamedTuple):
    """What a listing tells of an object."""

    size: int
    etag: str
    modified: str


Place = Path | BucketPath
PlaceLike = str | os.PathLike[str] | BucketPath


def parse_place(given: PlaceLike) -> Place:
    """Text that starts with s3:// is in a bucket, and anything else is on a disk."""
    if isinstance(given, BucketPath):
        return BucketPath.at(given)
    text = os.fspath(given)
    # Path("s3://a") keeps only one of the slashes.
    found = re.fullmatch(r"s3:/+([^/]*)(.*)", text, re.IGNORECASE | re.DOTALL)
    if not found:
        return Path(text)
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", found[1]) or ".." in found[1]:
        raise InputError(
            f"{text!r:.200} names no bucket. Write s3://BUCKET/PATH, where BUCKET is 3 to 63 of "
            "a-z, 0-9, dots and hyphens."
        )
    return BucketPath(found[1]) / found[2]


def lies_in(inner: Place, outer: Place) -> bool:
    """Whether `inner` is `outer` or under it, with links followed."""
    if isinstance(inner, BucketPath):
        return inner.is_relative_to(outer)
    return isinstance(outer, Path) and inner.resolve().is_relative_to(outer.resolve())


def _validate(given: Any) -> Place:
    if not isinstance(given, str | os.PathLike | BucketPath):
        raise ValueError("give a path")
    return parse_place(given)


PlaceField = Annotated[
    Place,
    PlainValidator(_validate),
    PlainSerializer(str, when_used="json"),
    WithJsonSchema({"type": "string", "description": "A path, or s3://BUCKET/KEY"}),
]
"""A `Place` in a pydantic model, which is text in JSON."""


def places_in(value: Any) -> Iterator[Place]:
    """Every place in a model, a tuple or a dict, at any depth."""
    if isinstance(value, Path | BucketPath):
        yield value
    elif isinstance(value, BaseModel | dict):
        yield from places_in(tuple(dict(value).values()))
    elif isinstance(value, tuple):
        for part in value:
            yield from places_in(part)


def with_places_moved(value: Any, move: Callable[[Place], Place]) -> Any:
    """A copy of such a value."""
    if isinstance(value, Path | BucketPath):
        return move(value)
    if isinstance(value, BaseModel):
        return value.model_copy(update=with_places_moved(dict(value), move))
    if isinstance(value, dict):
        return {key: with_places_moved(part, move) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(with_places_moved(part, move) for part in value)
    return value
