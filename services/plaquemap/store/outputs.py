"""Keeping inputs safe from what is written."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plaquemap.core.errors import InputError
from plaquemap.core.files import atomic_path
from plaquemap.core.places import Place, lies_in


def refuse_inputs_inside(out: Place, *inputs: Place | None) -> None:
    """An earlier result in `out` could be replaced while it serves as input, and vice versa."""
    for path in filter(None, inputs):
        if lies_in(path, out) or lies_in(out, path):
            raise InputError(f"The input {path} and --out {out} overlap. Choose another --out.")


@contextmanager
def new_file(out: Path) -> Iterator[Path]:
    """A path to write to, which becomes `out` unless that would replace different content."""
    try:
        with atomic_path(out) as path:
            yield path
            if out.exists() and not filecmp.cmp(path, out, shallow=False):
                raise InputError(f"{out} exists. Delete it, or choose another --out.")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}.") from error
