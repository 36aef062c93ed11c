"""Memory that Triton reads tiles from directly, if it is on this host."""

import fcntl
import math
import mmap
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
from tritonclient.grpc import InferenceServerClient, InferenceServerException

FOLDER, PREFIX = Path("/dev/shm"), "plaquemap-tiles-"
_TIMEOUT_S = 10
# Triton may hold on to the memory for a moment after its last answer, and says so with INTERNAL.
_PAUSES_S = 0, 0.01, 0.1, 0.5


@contextmanager
def tile_buffer(
    client: InferenceServerClient, shape: tuple[int, ...]
) -> Iterator[tuple[np.ndarray, str | None]]:
    """An array of bytes, and Triton's name for it unless it cannot be shared."""
    with ExitStack() as cleanup:
        try:
            buffer = cleanup.enter_context(_shared(client, shape))
        except OSError, InferenceServerException:  # No room, or Triton is on another host.
            buffer = None
        yield buffer or (np.zeros(shape, np.uint8), None)


@contextmanager
def _shared(
    client: InferenceServerClient, shape: tuple[int, ...]
) -> Iterator[tuple[np.ndarray, str]]:
    size = math.prod(shape)
    with tempfile.NamedTemporaryFile(prefix=PREFIX, dir=FOLDER, delete=False) as file:
        name = Path(file.name).name
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.truncate(size)
            client.register_system_shared_memory(name, f"/{name}", size, client_timeout=_TIMEOUT_S)
            _free_abandoned(client)
            # Writing to a page for which there is no room would kill the process.
            os.posix_fallocate(file.fileno(), 0, size)
            yield np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8).reshape(shape), name
        finally:
            _free(client, name)
            fcntl.flock(file, fcntl.LOCK_UN)  # The mapping would keep it beyond the file's closing.


def _free_abandoned(client: InferenceServerClient) -> None:
    """A killed process leaves its file and Triton's mapping of it behind, but not its lock."""
    mapped = client.get_system_shared_memory_status(client_timeout=_TIMEOUT_S).regions
    for name in {*mapped, *(path.name for path in FOLDER.iterdir())}:
        if re.fullmatch(rf"{PREFIX}\w+", name):
            # The client of another Triton on this host may have removed the file already.
            with suppress(OSError), (FOLDER / name).open("ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _free(client, name)


def _free(client: InferenceServerClient, name: str) -> None:
    """If Triton is away or still reading, the file stays, so that a later call tries again."""
    for pause_s in _PAUSES_S:
        time.sleep(pause_s)
        try:
            client.unregister_system_shared_memory(name, client_timeout=_TIMEOUT_S)
        except InferenceServerException as error:
            if error.status() != "StatusCode.INTERNAL":
                return
        else:
            (FOLDER / name).unlink(missing_ok=True)
            return
