"""Waiting for files in the inbox, and for all those of a series of slides."""

from collections.abc import Iterable

from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath, Place
from plaquemap.core.settings import Settings
from plaquemap.formats.manifest import MANIFEST
from plaquemap.formats.slides.kinds import is_table
from plaquemap.formats.slides.rows import list_rows, places_read, sources_of
from plaquemap.store.inputs import ObjectPath, files_under, is_litter


class NotYet(Exception):
    """Its argument says what is awaited."""


def await_files(files: list[ObjectPath], what: str) -> None:
    if lacking := [file.name for file in files if not file.is_file()]:
        have = len(files) - len(lacking)
        raise NotYet(f"{have:,} of {len(files):,} {what} ({lacking[0]:.200} is missing)")


def await_slides(
    folder: ObjectPath, settings: Settings, has_manifest: bool
) -> tuple[Settings, list[ObjectPath]]:
    """Settings that name each slide, so that no table can be swapped later; and their files."""
    sources = _arrived(folder, sources_of(settings), has_manifest)
    rows, _ = list_rows(settings)
    files = list(filter(is_table, sources))
    for place in _arrived(folder, places_read(rows, settings), has_manifest):
        parts = [place] if place.is_file() else files_under(place)
        files += [file for file in parts if not is_litter(file.key_from(folder))]
    return settings.model_copy(update={"slides": rows, "image": None, "markers": {}}), files


def _arrived(folder: ObjectPath, places: Iterable[Place], has_manifest: bool) -> list[ObjectPath]:
    paths = []
    for place in places:
        if not (isinstance(place, BucketPath) and place.is_relative_to(folder)):
            raise InputError(
                f"The slides of {folder} name {str(place)!r:.200}, which is outside the sample. "
                "Write paths from the table's folder."
            )
        paths.append(path := folder / place.key_from(folder))
        if has_manifest and not path.exists():
            raise InputError(f"{path} is neither there nor in {MANIFEST}. Check the path.")
        if not has_manifest and not path.is_file() and path.is_dir():
            raise NotYet(f"{path.name:.200}/ is a folder, which needs a {MANIFEST} of its files")
    await_files([path for path in paths if not has_manifest], "files")
    return paths
