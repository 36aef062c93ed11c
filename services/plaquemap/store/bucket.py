"""A store whose objects lie under one prefix of an S3 bucket."""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from plaquemap.core.places import BucketPath
from plaquemap.store.base import Store
from plaquemap.store.endpoint import connect, s3_kvstore


@dataclass(frozen=True)
class BucketStore(Store):
    """Holds no connection and no keys, so it can be handed to another process.

    Any method may raise OutageError.
    """

    root: BucketPath

    def under(self, prefix: str) -> Self:
        return type(self)(self.root / prefix)

    def exists(self, key: str) -> bool:
        place = self.root / key
        return (bool(place.key) and self.has(key)) or any(connect().listing(place, deep=False))

    def has(self, key: str) -> bool:
        return connect().has(self.root / key)

    def names(self, prefix: str) -> list[str]:
        found = connect().listing(self.root / prefix, deep=False)
        names = {key.rpartition("/")[2] for key, _ in found}
        return sorted(name for name in names if not name.startswith("."))

    def keys(self, prefix: str) -> Iterator[str]:
        for key, _ in connect().listing(self.root / prefix, deep=True):
            yield key.removeprefix(f"{self.root.key}/")

    def read(self, key: str) -> bytes:
        return connect().get(self.root / key)

    def write(self, key: str, content: bytes) -> None:
        connect().put(self.root / key, content)

    def create(self, key: str, content: bytes) -> bool:
        """Write an object unless there is one. Of several at once, exactly one is told True."""
        return connect().create(self.root / key, content)

    @contextmanager
    def reading(self, key: str) -> Iterator[Path]:
        with self._local(key) as path:
            path.write_bytes(self.read(key))
            yield path

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        with self._local(key) as path:
            yield path
            with path.open("rb") as file:
                connect().put_stream(self.root / key, file, path.stat().st_size)

    def temporary_file(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def delete(self, key: str) -> None:
        place = self.root / key
        below = (found for found, _ in connect().listing(place, deep=True))
        connect().remove(place, itertools.chain(filter(None, [place.key]), below))

    def kvstore(self, prefix: str) -> dict[str, Any]:
        return s3_kvstore(self.root / prefix)

    @contextmanager
    def _local(self, key: str) -> Iterator[Path]:
        """With the key's name, since libraries go by the suffix."""
        with tempfile.TemporaryDirectory(prefix="plaquemap-") as folder:
            yield Path(folder, (self.root / key).name)


def bytes_moved() -> tuple[int, int]:
    """How much this process has read from buckets so far, and written to them."""
    from plaquemap.store.client import moved

    totals = moved.copy()
    if tensorstore := sys.modules.get("tensorstore"):  # Slow to import, and idle until it is.
        prefix = "/tensorstore/kvstore/s3/bytes_"
        for metric in tensorstore.experimental_collect_matching_metrics(prefix):
            totals[metric["name"].removeprefix(prefix)] += metric["values"][0]["value"]
    return totals["read"], totals["written"]
