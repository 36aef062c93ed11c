"""Which of a sample's thick sections are whole, while the rest are still being imaged."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath, Version
from plaquemap.formats.images import companions
from plaquemap.formats.manifest import MANIFEST, Listed, read_manifest
from plaquemap.formats.thick_sections import section_entries, section_number
from plaquemap.formats.visor import RAW_IMAGES, is_vsr
from plaquemap.formats.visor.metadata import SELECTED, read_take, selected_takes
from plaquemap.formats.visor.stack import Frames
from plaquemap.formats.visor.transforms import TRANSFORMS
from plaquemap.store.inputs import ObjectPath, files_under, is_litter


@dataclass(frozen=True)
class Sections:
    whole: dict[int, list[ObjectPath]]
    """The files of each, by its number."""
    shared: list[ObjectPath]
    """The files that bear on all of them."""


def arrived_sections(image: ObjectPath, listed: Mapping[ObjectPath, Listed]) -> Sections:
    """`listed` is what the sample's own manifest promises, if it has one."""
    return _slices(image, listed) if is_vsr(image) else _entries(image, listed)


def files_in(image: ObjectPath) -> list[ObjectPath]:
    return [file for file in files_under(image) if not is_litter(file.key_from(image))]


def _are_there(listed: Mapping[ObjectPath, Listed]) -> bool:
    return all(f.is_file() and row.bytes in (None, f.version().size) for f, row in listed.items())


def _slices(vsr: ObjectPath, listed: Mapping[ObjectPath, Listed]) -> Sections:
    """A slice says by its metadata which files it has."""
    selected = vsr / RAW_IMAGES / SELECTED
    promised = {f: row for f, row in listed.items() if f.is_relative_to(vsr / TRANSFORMS)}
    # Without it, a slice's first take would pass for all of the slice.
    if not (selected.is_file() and _are_there(promised)):
        return Sections({}, [])
    whole = {}
    for number, takes in selected_takes(vsr).items():
        expected = [_take_files(folder, chosen) for folder, chosen in takes.items()]
        files = [file for take in expected for file in take]
        if all(expected) and _are_there({f: listed.get(f, Listed()) for f in files}):
            whole[number] = files
    return Sections(whole, files_in(vsr / TRANSFORMS))


def _take_files(folder: ObjectPath, wavelengths: list[str] | None) -> list[ObjectPath]:
    """Empty until its metadata has arrived."""
    metadata = [file for file in files_in(folder) if file.name == "zarr.json"]
    if folder / "zarr.json" not in metadata:
        return []
    versions = tuple(file.version() for file in metadata)
    keys = _promised_keys(BucketPath.at(folder), wavelengths and tuple(wavelengths), versions)
    return [folder / key for key in keys]


@functools.lru_cache(maxsize=2**12)
def _promised_keys(
    place: BucketPath, wavelengths: tuple[str, ...] | None, versions: tuple[Version, ...]
) -> list[str]:
    """Kept by version, so that a listing opens only what is new."""
    folder = ObjectPath.at(place)
    take = read_take(folder, wavelengths and list(wavelengths))
    files = [folder / "zarr.json", take.array / "zarr.json"]
    if not files[1].is_file():
        return []
    for stack in take.stacks:
        for laser in take.lasers:
            files += Frames(take.array, laser.index, stack.index).files()
    return [str(file).removeprefix(f"{folder}/") for file in files]


def _entries(image: ObjectPath, listed: Mapping[ObjectPath, Listed]) -> Sections:
    """A section is one file, or a folder whose files a manifest lists."""
    promised: dict[int | None, dict[ObjectPath, Listed]] = {}
    for file, row in listed.items():
        if file.is_relative_to(image):
            number = section_number(file.key_from(image).partition("/")[0])
            promised.setdefault(number, {})[file] = row
    whole = {}
    for number, entry in section_entries(image).items():
        assert isinstance(entry, ObjectPath)
        expected = promised.get(number) if listed else _own_promise(entry)
        if expected and _are_there(expected):
            present = [entry] if entry.is_file() else files_in(entry)
            if unlisted := [f for f in present if f not in expected and f.name != MANIFEST]:
                raise InputError(f"No {MANIFEST} lists {unlisted[0]}. List it, or remove it.")
            whole[number] = list(expected)
    return Sections(whole, [])


def _own_promise(entry: ObjectPath) -> dict[ObjectPath, Listed]:
    if entry.is_file():
        return dict.fromkeys([entry, *map(entry.with_name, companions(entry))], Listed())
    rows = read_manifest(entry / MANIFEST) if (entry / MANIFEST).is_file() else {}
    return {entry / n: row for n, row in rows.items() if not is_litter(n) and n != MANIFEST}
