"""A store whose objects are files under one folder."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from plaquemap.core.files import PARTIAL_PREFIX, atomic_path
from plaquemap.store.base import Store


@dataclass(frozen=True)
class FolderStore(Store):
    root: Path

    def under(self, prefix: str) -> Self:
        return type(self)(self.root / prefix)

    def exists(self, key: str) -> bool:
        return (self.root / key).exists()

    def has(self, key: str) -> bool:
        return (self.root / key).is_file()

    def names(self, prefix: str) -> list[str]:
        return sorted(path.name for path in (self.root / prefix).glob("[!.]*"))

    def keys(self, prefix: str) -> Iterator[str]:
        for path in (self.root / prefix).rglob("*"):
            if path.is_file() and not path.name.startswith(PARTIAL_PREFIX):
                yield path.relative_to(self.root).as_posix()

    def read(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def write(self, key: str, content: bytes) -> None:
        with self.writing(key) as path:
            path.write_bytes(content)

    @contextmanager
    def reading(self, key: str) -> Iterator[Path]:
        yield self.root / key

    def writing(self, key: str) -> AbstractContextManager[Path]:
        return atomic_path(self.root / key)

    def temporary_file(self) -> IO[bytes]:
        """On the store's disk: the system's own may be small, or be memory."""
        return tempfile.TemporaryFile(dir=self.root)

    def delete(self, key: str) -> None:
        path = self.root / key
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def kvstore(self, prefix: str) -> dict[str, Any]:
        return {"driver": "file", "path": f"{self.root / prefix}/"}

    def _open(self, key: str) -> IO[bytes]:
        return (self.root / key).open("rb")
