"""Waiting for files in the inbox, such as all of a folder of planes or a series of slides."""

from collections.abc import Iterable, Mapping

from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath, Place
from plaquemap.core.settings import Settings
from plaquemap.formats.images import FILE_SUFFIXES, is_zarr
from plaquemap.formats.images.plane_names import is_tiff
from plaquemap.formats.manifest import MANIFEST
from plaquemap.formats.slides.kinds import is_table
from plaquemap.formats.slides.rows import list_rows, places_read, sources_of
from plaquemap.store.inputs import ObjectPath, files_under, is_litter

SAMPLE_YAML = "sample.yaml"


class NotYet(Exception):
    """Its argument says what is awaited."""


def await_files(files: list[ObjectPath], what: str) -> None:
    if lacking := [file.name for file in files if not file.is_file()]:
        have = len(files) - len(lacking)
        raise NotYet(f"{have:,} of {len(files):,} {what} ({lacking[0]:.200} is missing)")


def is_planes(image: ObjectPath) -> bool:
    """What has not begun to arrive is known by its name."""
    if image.is_dir():
        return not is_zarr(image)
    single = image.name.lower().endswith((*FILE_SUFFIXES, ".zarr"))
    return not (image.is_file() or single)


def planes_in(folder: ObjectPath) -> list[ObjectPath]:
    return [file for file in folder.iterdir() if is_tiff(file.name) and file.is_file()]


def await_planes(declared: Mapping[ObjectPath, int | None], has_manifest: bool) -> None:
    found = {folder: len(planes_in(folder)) for folder in declared}
    for folder, count in declared.items():
        if count is None and not has_manifest:
            raise NotYet(
                f"{found[folder]:,} planes in {folder}, of an undeclared number: add `planes` "
                f"(for a reference, `reference_planes`) to {SAMPLE_YAML}, or add a {MANIFEST}"
            )
        if count and found[folder] > count:
            raise InputError(
                f"{folder} has {found[folder]:,} TIFF files, but {count:,} planes are declared. "
                f"Remove what is not a plane, or correct the count in {SAMPLE_YAML}."
            )
    wanted = {folder: count or found[folder] for folder, count in declared.items()}
    if short := [folder.name for folder in wanted if found[folder] < wanted[folder]]:
        have, need = sum(found.values()), sum(wanted.values())
        raise NotYet(f"{have:,} of {need:,} planes (more to come in {short[0]:.200}/)")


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
