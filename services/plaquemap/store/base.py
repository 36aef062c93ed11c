"""What a stage may ask of the place where a run keeps its objects."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from plaquemap.core.places import Place


class Store(ABC):
    """Keys are relative paths with forward slashes, and a prefix is a whole number of their parts.

    Every write is atomic. Reading an absent key raises FileNotFoundError. Stores are hashable, and
    equal if they have one root.
    """

    root: Place

    @abstractmethod
    def under(self, prefix: str) -> Self:
        """The store of what lies under a prefix."""

    @abstractmethod
    def exists(self, key: str) -> bool:
        """Whether there is such an object, or such a prefix."""

    @abstractmethod
    def has(self, key: str) -> bool:
        """Whether there is such an object. In a bucket, this is cheaper than `exists`."""

    @abstractmethod
    def names(self, prefix: str) -> list[str]:
        """What lies directly under a prefix and is not hidden, sorted."""

    @abstractmethod
    def keys(self, prefix: str) -> Iterator[str]:
        """The whole key of every object at any depth under a prefix, in no set order."""

    @abstractmethod
    def read(self, key: str) -> bytes: ...

    @abstractmethod
    def write(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def reading(self, key: str) -> AbstractContextManager[Path]:
        """A local path that holds the object, for libraries that want a file."""

    @abstractmethod
    def writing(self, key: str) -> AbstractContextManager[Path]:
        """A local path to write to. The object appears when the `with` block ends."""

    @abstractmethod
    def temporary_file(self) -> IO[bytes]:
        """A nameless file for what does not fit in memory."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove an object, or everything under a prefix. Neither need exist."""

    @abstractmethod
    def kvstore(self, prefix: str) -> dict[str, Any]:
        """How TensorStore reaches a prefix."""

    def read_arrays(self, key: str, *names: str) -> dict[str, np.ndarray]:
        """The named arrays of an object, or all of them."""
        with self._open(key) as file, np.load(file, allow_pickle=False) as arrays:
            return {name: arrays[name] for name in names or arrays.files}

    def write_arrays(self, key: str, arrays: dict[str, Any]) -> None:
        with self.writing(key) as path, path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    def _open(self, key: str) -> IO[bytes]:
        return io.BytesIO(self.read(key))
