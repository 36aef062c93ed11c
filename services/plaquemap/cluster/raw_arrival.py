"""Which of a sample's thick sections are whole, while the rest are still being imaged."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from plaquemap.cluster.awaiting import SAMPLE_YAML, NotYet
from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath, Version
from plaquemap.core.settings import Settings
from plaquemap.formats.images import companions
from plaquemap.formats.manifest import MANIFEST, Listed, read_manifest
from plaquemap.formats.raw_sample import in_sections, raw_images
from plaquemap.formats.slides.kinds import holds_slides
from plaquemap.formats.thick_sections import section_entries, section_number
from plaquemap.formats.visor import RAW_IMAGES, is_vsr
from plaquemap.formats.visor.metadata import SELECTED, Wavelengths, read_take, selected_takes
from plaquemap.formats.visor.stack import Frames
from plaquemap.formats.visor.transforms import TRANSFORMS
from plaquemap.store.inputs import ObjectPath, files_under, is_litter


@dataclass(frozen=True)
class _Sections:
    whole: dict[int, list[ObjectPath]]
    """The files of each, by its number."""
    shared: list[ObjectPath]
    """The files that bear on all of them."""


def arrives_in_sections(image: ObjectPath, settings: Settings) -> bool:
    if is_vsr(image) or (settings.thick_sections or 0) > 1:
        return True
    return (
        not settings.thick_sections and in_sections(image, settings) and not holds_slides(settings)
    )


def whole_sections(
    images: list[ObjectPath], listed: Mapping[ObjectPath, Listed], lost: Collection[int]
) -> tuple[list[int], list[ObjectPath]]:
    """The numbers of those that are whole in every image, and the files that they are read from.

    `listed` is what the sample's own manifest promises, if it has one.
    """
    found = [(_slices if is_vsr(image) else _entries)(image, listed) for image in images]
    numbers = [n for n in found[0].whole if n not in lost and all(n in f.whole for f in found)]
    own = [file for each in found for number in numbers for file in each.whole[number]]
    return numbers, own + [file for each in found for file in each.shared]


def await_count(whole: int, settings: Settings, has_manifest: bool) -> None:
    if settings.thick_sections is None and not has_manifest:
        raise NotYet(
            f"{whole:,} whole sections, of an undeclared number: add `thick_sections` to "
            f"{SAMPLE_YAML}, or add a {MANIFEST}"
        )
    if whole < (settings.thick_sections or 0):
        image = settings.marker_images[0]
        need = SELECTED if image and is_vsr(image) else f"a {MANIFEST} of its folder"
        hint = "" if whole or has_manifest else f" (a section counts once it is in {need})"
        raise NotYet(f"{whole:,} of {settings.thick_sections:,} sections{hint}")


def tile_files(image: ObjectPath, settings: Settings, has_manifest: bool) -> list[ObjectPath]:
    """Of tiles that are not in sections. A list of them says nothing of the planes in each."""
    if not has_manifest and (image.is_dir() or image.suffix.lower() not in (".czi", ".nd2")):
        raise NotYet(f"{image.name:.200} holds tiles, which need a {MANIFEST} of their files")
    parts = [part for part in raw_images(image, settings) if isinstance(part, ObjectPath)]
    return [file for part in parts for file in ([part] if part.is_file() else files_in(part))]


def files_in(image: ObjectPath) -> list[ObjectPath]:
    return [file for file in files_under(image) if not is_litter(file.key_from(image))]


def _are_there(listed: Mapping[ObjectPath, Listed]) -> bool:
    return all(f.is_file() and row.bytes in (None, f.version().size) for f, row in listed.items())


def _slices(vsr: ObjectPath, listed: Mapping[ObjectPath, Listed]) -> _Sections:
    """A slice says by its metadata which files it has."""
    selected = vsr / RAW_IMAGES / SELECTED
    promised = {f: row for f, row in listed.items() if f.is_relative_to(vsr / TRANSFORMS)}
    # Without it, a slice's first take would pass for all of the slice.
    if not (selected.is_file() and _are_there(promised)):
        return _Sections({}, [])
    whole = {}
    for number, takes in selected_takes(vsr).items():
        expected = [
            _take_files(selected.with_name(take.name), chosen) for take, chosen in takes.items()
        ]
        files = [file for take in expected for file in take]
        if all(expected) and _are_there({f: listed.get(f, Listed()) for f in files}):
            whole[number] = files
    return _Sections(whole, files_in(vsr / TRANSFORMS))


def _take_files(folder: ObjectPath, wavelengths: Wavelengths) -> list[ObjectPath]:
    """Empty until its metadata has arrived."""
    metadata = [file for file in files_in(folder) if file.name == "zarr.json"]
    if folder / "zarr.json" not in metadata:
        return []
    versions = tuple(file.version() for file in metadata)
    keys = _promised_keys(BucketPath.at(folder), wavelengths, versions)
    return [folder / key for key in keys]


@functools.lru_cache(maxsize=2**12)
def _promised_keys(
    place: BucketPath, wavelengths: Wavelengths, versions: tuple[Version, ...]
) -> list[str]:
    """Kept by version, so that a listing opens only what is new."""
    folder = ObjectPath.at(place)
    take = read_take(folder, wavelengths)
    files = [folder / "zarr.json", take.array / "zarr.json"]
    if not files[1].is_file():
        return []
    for stack in take.stacks:
        for laser in take.lasers:
            files += Frames(take.array, laser.index, stack.index).files()
    return [str(file).removeprefix(f"{folder}/") for file in files]


def _entries(image: ObjectPath, listed: Mapping[ObjectPath, Listed]) -> _Sections:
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
    return _Sections(whole, [])


def _own_promise(entry: ObjectPath) -> dict[ObjectPath, Listed]:
    if entry.is_file():
        return dict.fromkeys([entry, *map(entry.with_name, companions(entry))], Listed())
    rows = read_manifest(entry / MANIFEST) if (entry / MANIFEST).is_file() else {}
    return {entry / n: row for n, row in rows.items() if not is_litter(n) and n != MANIFEST}
