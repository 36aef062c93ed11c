"""What all image readers share: checks, the choice of channel and the fingerprint."""

import hashlib
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from plaquemap.core.errors import InputError, OutageError
from plaquemap.core.geometry import Box, Shape, Vector
from plaquemap.core.places import Place
from plaquemap.store.endpoint import raise_if_outage
from plaquemap.store.inputs import (
    InputPath,
    ObjectPath,
)
from plaquemap.store.object_file import FetchFailure

MAX_UNIT_BYTES = 2**31


class Reader(ABC):
    """An `ImageSource` that can also vouch for its files. Use one per thread."""

    shape: Shape
    dtype: np.dtype
    read_unit: Shape
    voxel_um: Vector | None = None
    orientation: str | None = None
    slow_axis: int = 0
    channel: int
    channels: int
    rgb: bool = False
    """Whether the channels are a camera's red, green and blue."""
    format: str

    def __init__(self, path: InputPath, channel: int | None) -> None:
        self.path = path
        with naming_damage(path):
            self._open(channel)
        if min(*self.shape, *self.read_unit) < 1:
            raise damaged(path, "its header gives a size of 0 or less")
        if self.dtype.kind not in "uif":
            raise InputError(
                f"{path} holds voxels of type {self.dtype}. "
                "Save it as a grey 8-bit, 16-bit or floating-point image."
            )
        if math.prod(self.read_unit) * self.dtype.itemsize > MAX_UNIT_BYTES:
            raise InputError(
                f"{path} is stored in pieces of {spell_shape(self.read_unit)} voxels, over the "
                "limit of 2 GiB each. Save it with smaller strips, tiles or chunks."
            )

    @property
    def pinned(self) -> bool:
        """Whether a read fails, once its file is no longer the one that `fingerprint` covers."""
        return isinstance(self.path, ObjectPath)

    def read(self, box: Box) -> np.ndarray:
        if box.clipped(Box.of(self.shape)) != box or 0 in box.shape:
            raise ValueError(f"{box} is empty or not inside an image of shape {self.shape}")
        with naming_damage(self.path):
            voxels = self._read(box)
        if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
            first = np.unravel_index(np.isfinite(voxels).argmin(), voxels.shape)
            z, y, x = np.add(first, box.start)
            value = "NaN" if np.isnan(voxels[first]) else "an infinite value"
            raise InputError(
                f"{self._file_of(z)} holds {value} at z={z}, y={y}, x={x} (counted from 0). "
                "Replace such voxels, with 0 where nothing was imaged."
            )
        return voxels

    def fingerprint(self) -> str:
        """Changes when any file is replaced, added or removed. No file is opened."""
        with naming_damage(self.path):
            return fingerprint_of(self.files(), self.pinned)

    def files(self) -> Iterable[InputPath]:
        """All that the image is read from."""
        return [self.path]

    def verify(self) -> None:
        """Raise InputError for any damage that shows without reading pixels."""
        return

    def coarsest_with(self, side: int) -> Reader:
        """The smallest stored copy of the image with about `side` voxels on its longest axis."""
        return self

    @abstractmethod
    def _open(self, channel: int | None) -> None:
        """Set the attributes."""

    @abstractmethod
    def _read(self, box: Box) -> np.ndarray: ...

    def _file_of(self, z: int) -> InputPath:
        return self.path

    def _choose(self, channel: int | None, channels: int) -> None:
        if channel is None and channels > 1:
            raise InputError(
                f"{self.path} has {channels} channels. Choose one from 0 to {channels - 1} with "
                "--channel (for a reference, --reference-channel)."
            )
        self.channel, self.channels = channel or 0, channels
        if not 0 <= self.channel < channels:
            has = f"channels 0 to {channels - 1}" if channels > 1 else "only channel 0"
            raise InputError(f"{self.path} has {has}, so there is no channel {channel}.")


def fingerprint_of(files: Iterable[InputPath], pinned: bool = True) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(os.fsencode(file.name + _stamp(file, pinned)))
    return digest.hexdigest()[:32]


def _stamp(file: InputPath, pinned: bool) -> str:
    if isinstance(file, ObjectPath):
        size, etag, modified = file.version()
        # An object that is replaced and then restored has its ETag again, so unpinned reads
        # of the one in between would go unnoticed.
        return f"/{size}/{etag}/" if pinned else f"/{size}/{etag}/{modified}/"
    status = file.stat()
    # Copying tools can carry the modification time over, but never the change time.
    return f"/{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}/"


@contextmanager
def naming_damage(path: Place) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into an InputError that names it."""
    try:
        yield
    except InputError, OutageError, MemoryError:
        raise
    except FetchFailure as failure:
        raise failure.__cause__ or failure from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"Cannot read {error.filename or path}: {error.strerror or error}. "
            "Restore the file or its permissions."
        ) from error
    # Decoders share no base class: ValueError, RuntimeError, EOFError, zlib.error, struct.error...
    except Exception as error:
        raise_if_outage(error)
        raise damaged(path, f"{type(error).__name__}: {error!s:.200}") from error


def damaged(path: Place, evidence: str) -> InputError:
    return InputError(f"{path} is truncated or damaged ({evidence}). Copy or export it again.")


def refuse_time_series(path: InputPath, time_points: int) -> None:
    if time_points > 1:
        raise InputError(f"{path} holds {time_points} time points. Save one of them as a z stack.")


def spell_shape(shape: Iterable[float]) -> str:
    return " × ".join(map(str, shape))
