"""A store whose objects are files under one folder."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from plaquemap.core.files import atomic_path


@dataclass(frozen=True)
class FolderStore:
    """Keys are relative paths with forward slashes. Every write is atomic."""

    root: Path

    def exists(self, key: str) -> bool:
        return (self.root / key).exists()

    def names(self, prefix: str) -> list[str]:
        """What lies directly under a prefix."""
        return sorted(path.name for path in (self.root / prefix).glob("[!.]*"))

    def read(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def write(self, key: str, content: bytes) -> None:
        with self.writing(key) as path:
            path.write_bytes(content)

    @contextmanager
    def reading(self, key: str) -> Iterator[Path]:
        """A local path that holds the object or prefix, for libraries that want a file."""
        yield self.root / key

    def writing(self, key: str) -> AbstractContextManager[Path]:
        """A local path to write to. The object appears when the `with` block ends."""
        return atomic_path(self.root / key)

    def temporary_file(self) -> IO[bytes]:
        """A nameless file on the store's disk; the system's own may be small, or be memory."""
        return tempfile.TemporaryFile(dir=self.root)

    def read_arrays(self, key: str, *names: str) -> dict[str, np.ndarray]:
        """The named arrays of an object, or all of them."""
        with np.load(self.root / key, allow_pickle=False) as arrays:
            return {name: arrays[name] for name in names or arrays.files}

    def write_arrays(self, key: str, arrays: dict[str, Any]) -> None:
        with self.writing(key) as path, path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    def delete(self, key: str) -> None:
        """Remove an object, or everything under a prefix."""
        path = self.root / key
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def kvstore(self, prefix: str) -> dict[str, Any]:
        """How TensorStore reaches a prefix."""
        return {"driver": "file", "path": f"{self.root / prefix}/"}
