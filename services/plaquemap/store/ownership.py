"""Making sure that an output folder or prefix is ours, and ours alone, while we write to it."""

import errno
import hashlib
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from plaquemap.core.errors import InputError
from plaquemap.core.files import PARTIAL_PREFIX
from plaquemap.core.places import BucketPath, Place, parse_place
from plaquemap.store.base import Store
from plaquemap.store.bucket import BucketStore
from plaquemap.store.endpoint import read_endpoint
from plaquemap.store.folder import FolderStore
from plaquemap.store.inputs import FILE_BROWSER_LITTER, InputPath, ObjectPath

WORK = ".plaquemap"


def claim(out: Place, command: str) -> AbstractContextManager[Store]:
    """Lock `out`, which must be new, empty, or the output of the same command."""
    if isinstance(out, BucketPath):
        return _claim_prefix(out, command)
    return claim_folder(out, command)


@contextmanager
def claim_folder(out: Path, command: str) -> Iterator[FolderStore]:
    if isinstance(place := parse_place(out), BucketPath):
        raise InputError(f"`plaquemap {command}` cannot write to {place}. Give a folder as --out.")
    try:
        _mark(out, command)
        with FileLock(out / WORK / "lock", timeout=0):
            for partial in out.rglob(f"{PARTIAL_PREFIX}*"):
                partial.unlink()
            yield FolderStore(out.resolve())
    except Timeout:
        raise _busy(out) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(
                f"The disk is full: there is no space left for {out} ({error.strerror}). "
                "Free some space and give the same command again; finished work is kept."
            ) from error
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            raise InputError(f"Cannot use {error.filename or out}: {error.strerror}.") from error
        raise


@contextmanager
def _claim_prefix(out: BucketPath, command: str) -> Iterator[BucketStore]:
    """A bucket cannot tell that a command died, so its lock names a file lock, which can."""
    store, lock = BucketStore(out), f"{WORK}/lock"
    _refuse_foreign(ObjectPath.at(out), command)
    # One for each user, since they share the temporary folder but cannot open each other's files.
    identity = f"{read_endpoint().url} {out} {os.environ.get('HOME')}"
    digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]
    local = Path(tempfile.gettempdir(), f"plaquemap-{digest}.lock")
    holder = f"{socket.gethostname()}:{local}".encode()
    try:
        with FileLock(local, timeout=0):
            if not store.create(lock, holder) and (other := store.read(lock)) != holder:
                host = other.decode(errors="replace").partition(":")[0]
                raise InputError(
                    f"A plaquemap command on {host!r:.80} is writing to {out}. Wait for it or, "
                    f"if it was killed, delete {out / lock}."
                )
            try:
                store.write(mark_key(command), b"")
                yield store
            finally:
                store.delete(lock)
    except Timeout:
        raise _busy(out) from None


def _mark(out: Path, command: str) -> None:
    mark = out / mark_key(command)
    _refuse_foreign(out, command)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def mark_key(command: str) -> str:
    """The empty object by which a command knows an output as its own."""
    return f"{WORK}/made-by-{command.replace(' ', '-')}"


def _refuse_foreign(out: InputPath, command: str) -> None:
    if out.is_file():
        raise InputError(f"{out} is a file. Give a new or empty folder as --out.")
    if not out.is_dir() or (out / mark_key(command)).exists():
        return
    if others := sorted({path.name for path in out.iterdir()} - FILE_BROWSER_LITTER - {WORK}):
        raise InputError(
            f"{out} holds files that `plaquemap {command}` did not write, such as "
            f"{others[0]}. Give a new or empty folder as --out."
        )


def _busy(out: Place) -> InputError:
    return InputError(
        f"Another plaquemap command is writing to {out}. Wait for it, or choose another --out."
    )
