"""Memory that Triton reads tiles from directly, if it is on this host."""

import fcntl
import math
import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
from tritonclient.grpc import InferenceServerClient, InferenceServerException

FOLDER, PREFIX = Path("/dev/shm"), "plaquemap-tiles-"
_TIMEOUT_S = 10


@contextmanager
def tile_buffer(
    client: InferenceServerClient, shape: tuple[int, ...]
) -> Iterator[tuple[np.ndarray, str | None]]:
    """An array of bytes, and Triton's name for it unless it cannot be shared."""
    with ExitStack() as cleanup:
        try:
            buffer = cleanup.enter_context(_shared(client, shape))
        except (OSError, InferenceServerException):  # No room, or Triton is on another host.
            buffer = None
        yield buffer or (np.zeros(shape, np.uint8), None)


@contextmanager
def _shared(
    client: InferenceServerClient, shape: tuple[int, ...]
) -> Iterator[tuple[np.ndarray, str]]:
    _free_abandoned(client)
    size = math.prod(shape)
    with tempfile.NamedTemporaryFile(prefix=PREFIX, dir=FOLDER, delete=False) as file:
        name = Path(file.name).name
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.truncate(size)
            client.register_system_shared_memory(name, f"/{name}", size, client_timeout=_TIMEOUT_S)
            # Writing to a page for which there is no room would kill the process.
            os.posix_fallocate(file.fileno(), 0, size)
            yield np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8).reshape(shape), name
        finally:
            _free(client, name)
            fcntl.flock(file, fcntl.LOCK_UN)  # The mapping would keep it beyond the file's closing.


def _free_abandoned(client: InferenceServerClient) -> None:
    """A killed process leaves its memory behind, but not its lock."""
    for path in FOLDER.glob(f"{PREFIX}*"):
        with suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _free(client, path.name)


def _free(client: InferenceServerClient, name: str) -> None:
    """If Triton is away or still reading, the file stays, so that a later call tries again."""
    with suppress(InferenceServerException):
        client.unregister_system_shared_memory(name, client_timeout=_TIMEOUT_S)
        (FOLDER / name).unlink(missing_ok=True)
