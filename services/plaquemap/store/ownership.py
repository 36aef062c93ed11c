"""Making sure that an output folder is ours, and ours alone, while we write to it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from plaquemap.core.errors import InputError
from plaquemap.core.files import PARTIAL_PREFIX
from plaquemap.store.folder import FolderStore

WORK = ".plaquemap"
_FILE_BROWSER_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


@contextmanager
def claim_folder(out: Path, command: str) -> Iterator[FolderStore]:
    """Lock `out`, which must be new, empty, or the output of the same command."""
    try:
        _mark(out, command)
        with FileLock(out / WORK / "lock", timeout=0):
            for partial in out.rglob(f"{PARTIAL_PREFIX}*"):
                partial.unlink()
            yield FolderStore(out.resolve())
    except Timeout:
        raise InputError(
            f"Another plaquemap command is writing to {out}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(
                f"The disk is full: there is no space left for {out} ({error.strerror}). "
                "Free some space and give the same command again; finished work is kept."
            ) from error
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            raise InputError(f"Cannot use {error.filename or out}: {error.strerror}.") from error
        raise


def _mark(out: Path, command: str) -> None:
    mark = out / WORK / f"made-by-{command.replace(' ', '-')}"
    if out.is_file():
        raise InputError(f"{out} is a file. Give a new or empty folder as --out.")
    if out.is_dir() and not mark.exists():
        others = sorted({path.name for path in out.iterdir()} - _FILE_BROWSER_LITTER - {WORK})
        if others:
            raise InputError(
                f"{out} holds files that `plaquemap {command}` did not write, such as "
                f"{others[0]}. Give a new or empty folder as --out."
            )
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
