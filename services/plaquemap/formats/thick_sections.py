"""A folder with one numbered entry for each thick section: its tiles, or a stitched image."""

import re

from plaquemap.core.errors import InputError
from plaquemap.formats.images import FILE_SUFFIXES
from plaquemap.store.inputs import InputPath, is_litter

_LAST_NUMBER = re.compile(r"(\d+)\D*$")
_NAMED_NUMBER = re.compile(r"(?:section|slice)[\s_-]*(\d+)", re.IGNORECASE)
_HIGHEST = 9999


def holds_sections(folder: InputPath) -> bool:
    """Whether its subfolders say so by their names, as section_1 and section_2 do."""
    entries = folder.iterdir() if folder.is_dir() else ()
    return sum(bool(_NAMED_NUMBER.match(path.name)) and path.is_dir() for path in entries) > 1


def section_number(name: str) -> int | None:
    """The number after `section` or `slice`, or else the last one in the name."""
    stem = re.sub(r"(?i)\.nd2$", "", name)
    found = _NAMED_NUMBER.search(stem) or _LAST_NUMBER.search(stem)
    return int(found[1]) if found and not is_litter(name) else None


def section_entries(folder: InputPath) -> dict[int, InputPath]:
    """By rising number."""
    entries: dict[int, InputPath] = {}
    paths: list[InputPath] = list(folder.iterdir()) if folder.is_dir() else []
    for path in sorted(paths, key=str):
        number = section_number(path.name)
        if number is None or not (path.name.lower().endswith(FILE_SUFFIXES) or path.is_dir()):
            continue
        if number in entries or number > _HIGHEST:
            also = f", as {entries[number].name} is" if number in entries else ""
            raise InputError(
                f"{path} would be section {number}{also}. Name the sections section_1, section_2 "
                "and so on, in the order of cutting."
            )
        entries[number] = path
    return dict(sorted(entries.items()))
