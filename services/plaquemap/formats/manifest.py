"""The list of a sample's files, by which a whole upload is told from one that has stalled."""

import csv
import io
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from plaquemap.core.errors import InputError
from plaquemap.formats.delimited import MAX_LONG_TABLE_BYTES, Table, read_delimited
from plaquemap.store.inputs import InputPath

MANIFEST = "manifest.csv"
_ALIASES = {"file": "path", "filename": "path", "file_name": "path", "size": "bytes"}


class Listed(NamedTuple):
    bytes: int | None = None
    source_modified: str = ""
    """Only `submit` writes it, to know its own uploads again."""


def read_manifest(path: InputPath) -> dict[str, Listed]:
    """By path from the manifest's folder, with forward slashes."""
    table = read_delimited(path, ["path"], _ALIASES, MAX_LONG_TABLE_BYTES)
    blank = [""] * len(table.lines)
    files: dict[str, Listed] = {}
    for row, modified in enumerate(table.columns.get("source_modified", blank)):
        listed = Listed(_size(table, row), modified)
        if files.setdefault(_path(table, row), listed) != listed:
            raise table.mistake("path", row, "is listed twice, differently. Keep one row")
    if not files:
        raise InputError(f"{path} lists no files. Write one path to a line, below the header.")
    return files


def format_manifest(files: Mapping[str, Listed]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["path", *Listed._fields])
    # After ./ no name starts with a space, or reads as a formula.
    writer.writerows([f"./{name}", *listed] for name, listed in files.items())
    return text.getvalue().encode()


def _path(table: Table, row: int) -> str:
    text = table.columns["path"][row]
    path = PurePosixPath(text if "/" in text else text.replace("\\", "/"))
    if not path.parts or path.is_absolute() or ".." in path.parts or path.parts[0].endswith(":"):
        raise table.mistake("path", row, "is not inside the sample. Write it like planes/z1.tif")
    return str(path)


def _size(table: Table, row: int) -> int | None:
    text = table.columns["bytes"][row] if "bytes" in table.columns else ""
    if text and not (text.isascii() and text.isdigit() and len(text) < 20):
        raise table.mistake("bytes", row, "is not a count of bytes. Use digits only, or no size")
    return int(text) if text else None
