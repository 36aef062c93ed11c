"""Whether a sample in the inbox is all there. Only what it declares can say so, never silence."""

import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from plaquemap.cluster.awaiting import (
    SAMPLE_YAML,
    NotYet,
    await_files,
    await_planes,
    await_slides,
    is_planes,
    planes_in,
)
from plaquemap.cluster.raw_arrival import (
    arrives_in_sections,
    await_count,
    files_in,
    tile_files,
    whole_sections,
)
from plaquemap.cluster.registry import Part
from plaquemap.core.errors import InputChangedError, InputError
from plaquemap.core.places import BucketPath, Place, Version, places_in
from plaquemap.core.settings import Settings
from plaquemap.formats.atlases import atlas_files
from plaquemap.formats.images import FILE_SUFFIXES, companions, is_zarr, open_image
from plaquemap.formats.manifest import MANIFEST, Listed, read_manifest
from plaquemap.formats.model_folder import model_files
from plaquemap.formats.raw_sample import is_raw
from plaquemap.formats.sample import moved_images, read_settings
from plaquemap.formats.sample_yaml import read_sample_yaml
from plaquemap.formats.slides.kinds import holds_slides
from plaquemap.store.inputs import ObjectPath, is_litter

DEFAULTS_YAML = "defaults.yaml"
SHELVES = {"atlas": "atlases", "model": "models"}
"""Where in the inbox each of these settings is looked up by name."""


@dataclass(frozen=True)
class Waiting:
    message: str


@dataclass(frozen=True)
class Bad:
    message: str


@dataclass(frozen=True)
class Ready:
    settings: Settings
    fingerprint: str
    """Changes with the settings, and when an image, atlas or model file is uploaded again."""
    part: Part | None = None
    """Set if only some thick sections are whole. The fingerprint then covers only those."""


@dataclass(frozen=True)
class StudyFile:
    """Whether it can start is for its samples' results to say."""


Arrival = Waiting | Bad | Ready | StudyFile


def judge_folder(folder: ObjectPath, inbox: ObjectPath) -> Arrival:
    """A folder that has a sample.yaml, or a manifest which lists one."""
    return _judge(lambda: _folder_sample(folder, inbox))


def judge_stack(stack: ObjectPath, defaults_folder: ObjectPath, inbox: ObjectPath) -> Arrival:
    """A single file, which is whole as soon as it can be seen."""
    return _judge(lambda: _stack_sample(stack, defaults_folder, inbox))


def spells(name: str, wanted: str) -> bool:
    """Sample.yml will do for sample.yaml."""
    return name.lower() in (wanted, wanted.replace(".yaml", ".yml"))


def named(folder: ObjectPath, wanted: str) -> list[ObjectPath]:
    return [file for file in folder.iterdir() if spells(file.name, wanted) and file.is_file()]


def _judge(look: Callable[[], Ready]) -> Arrival:
    try:
        return look()
    except InputChangedError as error:
        return Waiting(f"{error.args[0]} is being replaced")
    except (NotYet, InputError) as error:
        message = str(error).encode(errors="replace").decode()  # YAML can spell half a character.
        return Waiting(message) if isinstance(error, NotYet) else Bad(message)


def _folder_sample(folder: ObjectPath, inbox: ObjectPath) -> Ready:
    own, manifest = _only(folder, SAMPLE_YAML), _only(folder, MANIFEST)
    listed = read_manifest(manifest) if manifest else {}
    if own is None:
        _await_listed(folder, listed)
        raise NotYet(f"no {SAMPLE_YAML} yet")
    # Before any waiting, so that a mistake shows while the upload goes on.
    settings = read_settings(own, {})
    images = {folder / _inside(own, place): n for place, n in _planes_of(settings).items()}
    moved = moved_images(settings, lambda place: BucketPath.at(folder) / _inside(own, place))
    settings = settings.model_copy(update=moved)
    if images and arrives_in_sections(next(iter(images)), settings):
        return _cut_sample(folder, settings, list(images), listed, own, inbox)
    _await_listed(folder, listed)
    for image in () if listed else images:
        if image.suffix.lower() == ".zarr" or is_zarr(image):
            raise NotYet(f"{image.name} is OME-Zarr, which needs a {MANIFEST} of its files")
    if holds_slides(settings):
        settings, files = await_slides(folder, settings, bool(listed))
        _refuse_unlisted(folder, files, listed)
        return _ready(settings, files, own, inbox)
    if is_raw(settings):
        files = [file for image in images for file in tile_files(image, settings, bool(listed))]
        _refuse_unlisted(folder, files, listed)
        return _ready(settings, files, own, inbox)
    await_planes({image: n for image, n in images.items() if is_planes(image)}, bool(listed))
    files = [file for image in images for file in _image_files(image, bool(listed))]
    _refuse_unlisted(folder, files, listed)
    return _ready(settings, files, own, inbox)


def _cut_sample(
    folder: ObjectPath,
    settings: Settings,
    images: list[ObjectPath],
    listed: Mapping[str, Listed],
    own: ObjectPath,
    inbox: ObjectPath,
) -> Ready:
    promised = {folder / name: row for name, row in listed.items() if not is_litter(name)}
    numbers, files = whole_sections(images, promised, settings.lost)
    try:
        _await_listed(folder, listed)
        await_count(len(numbers), settings, bool(listed))
    except NotYet as awaited:
        if not numbers:
            raise
        part = Part(sections=numbers, awaited=str(awaited))
        return replace(_ready(settings, files, own, inbox), part=part)
    _refuse_unlisted(folder, files, listed)
    return _ready(settings, files, own, inbox)


def _stack_sample(stack: ObjectPath, defaults_folder: ObjectPath, inbox: ObjectPath) -> Ready:
    defaults = _only(defaults_folder, DEFAULTS_YAML)
    assert defaults is not None
    stated = read_sample_yaml(defaults)
    settings = read_settings(defaults, {"image": stack})
    if stated.get("image") or len(list(places_in(settings))) > 1:
        raise InputError(
            f"{defaults} names an image, but each stack under it is a sample by itself. Remove "
            f"that line, or give a sample of several files a folder with a {SAMPLE_YAML}."
        )
    if holds_slides(settings):
        return _ready(*await_slides(stack.parent, settings, False), None, inbox)
    if others := _companions(BucketPath.at(stack), stack.version()):
        raise InputError(
            f"{stack} is one file of an OME-TIFF, with {others[0]}. Give the set a folder of "
            f"its own, with a {SAMPLE_YAML} that names one of its files as `image`."
        )
    return _ready(settings, [stack], None, inbox)


def _only(folder: ObjectPath, wanted: str) -> ObjectPath | None:
    files = named(folder, wanted)
    if len(files) > 1:
        raise InputError(f"{folder} has both {files[0].name} and {files[1].name}. Keep one.")
    return files[0] if files else None


def _inside(settings_file: ObjectPath, place: Place) -> Path:
    text = str(place)
    path = Path(text if "/" in text else text.replace("\\", "/"))
    first = path.parts[0] if path.parts else ""
    if path.is_absolute() or ".." in path.parts or first == "~" or first.endswith(":"):
        raise InputError(
            f"{settings_file} names {text!r:.200}, which is outside the sample. Write paths from "
            "the sample's folder, and name a staged atlas or model without its folder."
        )
    return path


def _planes_of(settings: Settings) -> dict[Place, int | None]:
    """Each image, with how many planes it is declared to have."""
    counts: dict[Place, int | None] = {}
    if settings.reference:
        on_one_grid = None if settings.reference_voxel_size else settings.planes
        counts[settings.reference] = settings.reference_planes or on_one_grid
    elif settings.image and settings.reference_channel is not None:
        counts[settings.image] = settings.planes
    return counts | dict.fromkeys(filter(None, settings.marker_images), settings.planes)


def _await_listed(folder: ObjectPath, listed: Mapping[str, Listed]) -> None:
    """A file of another size is an earlier version, which is still to be replaced."""
    sizes = {name: row.bytes for name, row in listed.items() if not is_litter(name)}
    sizes = {name: size for name, size in sizes.items() if not spells(name, MANIFEST)}
    lacking = []
    for name, size in sizes.items():
        file = folder / name
        if not file.is_file():
            lacking.append(f"{name} is missing")
        elif size not in (None, file.version().size) and not spells(name, SAMPLE_YAML):
            lacking.append(f"{name} has {file.version().size:,} bytes, not {size:,}")
    if lacking:
        raise NotYet(f"{len(sizes) - len(lacking):,} of {len(sizes):,} files ({lacking[0]:.200})")


def _refuse_unlisted(
    folder: ObjectPath, files: Iterable[ObjectPath], listed: Mapping[str, Listed]
) -> None:
    unlisted = [name for file in files if (name := file.key_from(folder)) not in listed]
    if listed and unlisted:
        raise InputError(
            f"{folder / MANIFEST} does not list {len(unlisted):,} of the image files, such as "
            f"{unlisted[0]}. List them, or remove them from the sample."
        )


def _image_files(image: ObjectPath, has_manifest: bool) -> list[ObjectPath]:
    if has_manifest and not image.exists():
        raise InputError(f"{image} is neither there nor in {MANIFEST}. Check the path.")
    if is_planes(image):
        return planes_in(image)
    if image.is_dir() or image.suffix.lower() == ".zarr":
        return files_in(image)
    if not image.is_file():
        raise NotYet(f"no {image.name:.200} yet")
    files = [image, *map(image.with_name, _companions(BucketPath.at(image), image.version()))]
    await_files(files, f"files of {image.name}")
    return files


@functools.lru_cache(maxsize=2**16)
def _companions(file: BucketPath, version: Version) -> list[str]:
    """Kept by version, so that a listing opens only what is new."""
    if not file.name.lower().endswith(FILE_SUFFIXES):
        open_image(file)  # Says that it is in no format that can be read.
    return companions(file)


def _ready(
    settings: Settings, files: list[ObjectPath], own: ObjectPath | None, inbox: ObjectPath
) -> Ready:
    """`own` is the sample.yaml, beside which a sample may keep an atlas or a model."""
    if own:
        places = (place for place in settings.corrections.values() if isinstance(place, BucketPath))
        corrections = [own.parent / place.key_from(own.parent) for place in places]
        await_files(corrections, "corrections")
        files = files + corrections
    chosen = {"atlas": settings.atlas, "model": settings.model}
    for kind, parts_of in ("atlas", atlas_files), ("model", model_files):
        if (name := chosen[kind]) and (kind, name) != ("model", "default"):
            folder = _find(kind, name, own, inbox)
            parts = [folder / part.name for part in parts_of(folder)]
            await_files(parts, f"files of the {kind} {folder}")
            chosen[kind], files = str(folder), files + parts
    settings = settings.model_copy(update=chosen)
    digest = hashlib.sha256(settings.model_dump_json().encode())
    for file in files:
        digest.update(f"{file.key}\0{file.version()}\0".encode())
    return Ready(settings, digest.hexdigest()[:32])


def _find(kind: str, name: str, own: ObjectPath | None, inbox: ObjectPath) -> ObjectPath:
    """Never a BrainGlobe name or a folder of this computer: a dropped sample is only data."""
    is_path = "/" in name or "\\" in name or name.startswith(".")
    if own and (is_path or (own.parent / name).exists()):
        return own.parent / _inside(own, Path(name))
    shelf = inbox / SHELVES[kind]
    if is_path:
        raise InputError(
            f"The {kind} {name!r:.200} is a path. Stage it in {shelf}/, and give only its name."
        )
    staged = [folder.name for folder in shelf.iterdir()]
    if name not in staged:
        others = f" (staged: {', '.join(staged):.200})" if staged else ""
        raise NotYet(f"no {kind} in {shelf}/{name:.200}/ yet{others}")
    return shelf / name
