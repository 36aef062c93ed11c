"""Reading inputs alike from a disk and from a bucket.

An `ObjectPath` answers as a `Path` does, from listings that it makes once and shares with the paths
derived from it. It reads the version of an object that was listed, or raises InputChangedError.
"""

import errno
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Self, cast, overload

from plaquemap.core.places import BucketPath, PlaceLike, Version, parse_place
from plaquemap.store.endpoint import connect, s3_kvstore
from plaquemap.store.object_file import ObjectFile

FILE_BROWSER_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", "__MACOSX", "@eaDir"}
_ZARR_METADATA = {".zattrs", ".zarray", ".zgroup", ".zmetadata"}
_HEADER_BLOCK_BYTES, _STREAM_BLOCK_BYTES = 2**13, 2**22


@dataclass
class _Seen:
    versions: dict[str, Version] = field(default_factory=dict)
    folders: dict[str, set[str]] = field(default_factory=dict)
    """The names in each folder that has been listed."""


@dataclass(frozen=True)
class ObjectPath(BucketPath):
    _seen: _Seen = field(default_factory=_Seen, compare=False, repr=False)

    def exists(self) -> bool:
        return self.is_dir() or self.is_file()

    def is_dir(self) -> bool:
        return bool(self._names())

    def is_file(self) -> bool:
        seen = self._seen
        unknown = self.key and self.key not in seen.versions and self.parent.key not in seen.folders
        if unknown and (version := connect().version(self)):
            seen.versions[self.key] = version
        return self.key in seen.versions

    def iterdir(self) -> Iterator[Self]:
        return (self / name for name in sorted(self._names()))

    def version(self) -> Version:
        if not self.is_file():
            raise FileNotFoundError(errno.ENOENT, "No such object", str(self))
        return self._seen.versions[self.key]

    def read_bytes(self) -> bytes:
        version = self.version()
        return connect().get_range(self, version, 0, version.size) if version.size else b""

    def listed_whole(self) -> Self:
        """The same folder as it is now, with all below it listed in one go."""
        seen = _Seen(folders={self.key: set()})
        for key, version in connect().listing(self, deep=True):
            if version and self._is_plain(key):
                seen.versions[key] = version
                while key != self.key:
                    key, _, name = key.rpartition("/")
                    seen.folders.setdefault(key, set()).add(name)
        return replace(self, _seen=seen)

    def _names(self) -> set[str]:
        seen = self._seen
        if self.key not in seen.folders:
            found = list(connect().listing(self, deep=False)) if self._may_be_folder() else []
            found = [(key, version) for key, version in found if self._is_plain(key)]
            seen.folders[self.key] = {key.rpartition("/")[2] for key, _ in found}
            for key, version in found:
                if version:
                    seen.versions.setdefault(key, version)
        return seen.folders[self.key]

    def _may_be_folder(self) -> bool:
        siblings = self._seen.folders.get(self.parent.key)
        absent = self.key and siblings is not None and self.name not in siblings
        return not absent and self.key not in self._seen.versions

    def _is_plain(self, key: str) -> bool:
        """S3 allows keys such as a//b and a/../b, which no path can name."""
        return key != self.key and {"", ".", ".."}.isdisjoint(key.split("/"))


InputPath = Path | ObjectPath


def reach(place: PlaceLike) -> InputPath:
    if isinstance(place, ObjectPath):
        return place
    parsed = parse_place(place)
    return ObjectPath.at(parsed) if isinstance(parsed, BucketPath) else parsed


def size_of(file: InputPath) -> int:
    return file.stat().st_size if isinstance(file, Path) else file.version().size


def is_litter(relative_path: str) -> bool:
    """Whether it is hidden, or was left by a file browser, so that a copy may well lack it."""
    parts = set(relative_path.split("/")) - _ZARR_METADATA
    return any(part.startswith(".") or part in FILE_BROWSER_LITTER for part in parts)


@overload
def files_under(folder: Path) -> Iterator[Path]: ...
@overload
def files_under(folder: ObjectPath) -> Iterator[ObjectPath]: ...
def files_under(folder: InputPath) -> Iterator[InputPath]:
    """Each folder's own files by name, and then those of its subfolders."""
    if isinstance(folder, Path):
        for parent, folders, names in os.walk(folder):
            folders.sort()
            yield from (Path(parent, name) for name in sorted(names))
        return
    children = list(folder.iterdir())
    yield from (child for child in children if child.is_file())
    for child in children:
        if not child.is_file():
            yield from files_under(child)


def open_binary(file: InputPath, in_order: bool = False) -> IO[bytes]:
    """Use it within `naming_damage`. `in_order` says that it will be read in many small steps."""
    if isinstance(file, Path):
        # Python's own buffer is 128 KiB, which a read of each page's header would fill.
        return file.open("rb", buffering=-1 if in_order else _HEADER_BLOCK_BYTES)
    version = file.version()
    fetch = functools.partial(connect().get_range, BucketPath.at(file), version)
    block_bytes = _STREAM_BLOCK_BYTES if in_order else _HEADER_BLOCK_BYTES
    return cast(IO[bytes], ObjectFile(fetch, version.size, block_bytes))


def open_whole(file: InputPath) -> IO[bytes]:
    """For a file that will all be read. A small object then takes one request."""
    return open_binary(file, in_order=size_of(file) <= _STREAM_BLOCK_BYTES)


def kvstore_of(folder: InputPath) -> dict[str, Any]:
    """How TensorStore reaches a folder. It reads whichever versions are there at the time."""
    if isinstance(folder, Path):
        return {"driver": "file", "path": f"{folder}/"}
    return s3_kvstore(folder)
