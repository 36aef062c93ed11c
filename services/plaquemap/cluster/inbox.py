"""Finding the samples in the watched bucket."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from plaquemap.cluster.arrival import (
    DEFAULTS_YAML,
    SAMPLE_YAML,
    SHELVES,
    Arrival,
    Bad,
    Ready,
    StudyFile,
    Waiting,
    judge_folder,
    judge_stack,
    named,
    spells,
)
from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath, PlaceLike, Version, parse_place
from plaquemap.formats.images import NIFTI_SUFFIXES, is_zarr
from plaquemap.formats.images.plane_names import TIFF_SUFFIXES, is_tiff, name_pattern
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.images.tiff_layout import holds_one_plane
from plaquemap.formats.images.tiff_pages import TiffPages
from plaquemap.formats.manifest import MANIFEST, read_manifest
from plaquemap.formats.slides import SCANNER_SUFFIXES
from plaquemap.store.inputs import ObjectPath, files_under, is_litter

__all__ = ["Arrival", "Bad", "Inbox", "Ready", "StudyFile", "Waiting", "check_name"]

MAX_NAME_BYTES = 500
"""Half of S3's limit on a key, which the sample's results must fit in too."""
# Whoever drops one that cannot be read must be told so.
_OTHER_IMAGES = (".czi", ".lif", ".nd2", ".ims", ".lsm", ".oib", ".oir", ".vsi", ".nrrd", ".h5")
_IMAGES = (*TIFF_SUFFIXES, *NIFTI_SUFFIXES, *SCANNER_SUFFIXES, *_OTHER_IMAGES)
_STUDY = re.compile(r"(?!~\$)(.*[\W_])?study([\W_\d].*)?\.(csv|xlsx)", re.IGNORECASE)
"""Not ~$study.xlsx, which Excel keeps beside an open workbook."""

_Found = Iterator[tuple[BucketPath, Arrival]]


class Inbox:
    """A sample's name is the path in the inbox of its folder, or of its one file."""

    def __init__(self, location: PlaceLike) -> None:
        root = parse_place(location)
        if not isinstance(root, BucketPath):
            raise InputError(f"The inbox must be s3://BUCKET or s3://BUCKET/PREFIX, not {root}.")
        self.root = root

    def scan(self, around: Iterable[str] | None = None) -> dict[str, Arrival]:
        """The samples that objects with these whole keys could concern, or all of them.

        Only settings, manifests and the headers of new stacks are read. A mistake in a sample is
        its `Bad`, and is never raised.
        """
        found: dict[str, Arrival] = {}
        for place, arrival in _Scan(self.root, around).samples():
            name = place.key_from(self.root)
            try:
                check_name(name)
                found[name] = arrival
            except InputError as error:
                found[name] = Bad(str(error))
        return found

    def look_at(self, name: str) -> Arrival | None:
        """One sample, without judging those beside it. None if there is no such sample."""
        return self.scan([(self.root / name).key]).get(name)


def check_name(name: str) -> None:
    parts = name.split("/")
    if not all(part and not is_litter(part) and part[0] != "." for part in parts):
        problem = "No part of it may be empty or hidden."
    elif parts[0] in SHELVES.values():
        problem = f"{parts[0]}/ is kept for staging."
    elif any(ord(c) < 32 or 0xD800 <= ord(c) < 0xE000 for c in name):
        problem = "It has a control character, or is not Unicode."
    elif len(name.encode()) > MAX_NAME_BYTES:
        problem = f"It is longer than {MAX_NAME_BYTES} bytes."
    else:
        return
    raise InputError(f"A sample cannot be named {name!r:.100}. {problem} Choose another name.")


class _Scan:
    """One walk down from the top of the inbox, which leaves aside what no key concerns."""

    def __init__(self, inbox: BucketPath, keys: Iterable[str] | None) -> None:
        self._inbox = ObjectPath.at(inbox)
        self._touched: set[str] = set()
        self._touched_whole = {inbox.key} if keys is None else set()
        for key in keys or ():
            place = BucketPath(inbox.bucket) / key
            if any(spells(place.name, name) for name in (SAMPLE_YAML, DEFAULTS_YAML, MANIFEST)):
                self._touched_whole.add(place.parent.key)
            while place.key and place.key not in self._touched:
                self._touched.add(place.key)
                place = place.parent
        if any((inbox / shelf).key in self._touched for shelf in SHELVES.values()):
            self._touched_whole.add(inbox.key)

    def samples(self) -> _Found:
        for stray in named(self._inbox, SAMPLE_YAML):
            yield stray, Bad(f"{stray} is in no folder. Give each sample a folder of its own.")
        defaults = self._inbox if named(self._inbox, DEFAULTS_YAML) else None
        yield from self._loose_images(self._inbox, defaults)
        yield from _studies(self._inbox)
        yield from self._below(self._inbox, defaults)

    def _concerns(self, place: BucketPath) -> bool:
        parts = place.key.split("/")
        above = ("/".join(parts[:depth]) for depth in range(len(parts)))
        return place.key in self._touched or not self._touched_whole.isdisjoint(above)

    def _below(self, folder: ObjectPath, defaults: ObjectPath | None) -> _Found:
        """`defaults` is the nearest folder so far that has a defaults.yaml."""
        for child in filter(_is_shown, folder.iterdir()):
            is_shelf = child.key_from(self._inbox) in SHELVES.values()
            if not (child.is_file() or is_shelf) and self._concerns(child):
                # With listings of its own, so that memory follows the sample and not the inbox.
                yield from self._visit(ObjectPath.at(child), defaults)

    def _visit(self, folder: ObjectPath, defaults: ObjectPath | None) -> _Found:
        defaults = folder if named(folder, DEFAULTS_YAML) else defaults
        if named(folder, SAMPLE_YAML) or _lists_settings(folder):
            folder = folder.listed_whole()
            if not (inner := _inner_sample(folder)):
                yield folder, judge_folder(folder, self._inbox)
                return
            # Its results would enclose theirs. They go on, since it is the likelier mistake.
            cure = f"Remove one {SAMPLE_YAML}, or move the inner sample out."
            yield folder, Bad(f"{folder} holds another sample, {inner}. {cure}")
        elif is_zarr(folder):
            advice = f"put a {SAMPLE_YAML} that names it and a {MANIFEST} in the folder above"
            yield folder, Waiting(f"OME-Zarr has many files: {advice}")
            return
        else:
            yield from self._loose_images(folder, defaults)
            yield from _studies(folder)
        yield from self._below(folder, defaults)

    def _loose_images(self, folder: ObjectPath, defaults: ObjectPath | None) -> _Found:
        series = defaultdict(list)
        for file in filter(_is_shown, folder.iterdir()):
            if file.name.lower().endswith(_IMAGES) and file.is_file():
                series[name_pattern(file.name)].append(file)
        unclaimed = []
        for files in series.values():
            # Planes may come hours before their sample.yaml, and are not each a sample meanwhile.
            if defaults is None or _are_planes(files):
                unclaimed += files
            else:
                for file in filter(self._concerns, files):
                    yield file, judge_stack(file, defaults, self._inbox)
        if unclaimed:
            wanted = SAMPLE_YAML if defaults else f"{SAMPLE_YAML} or {DEFAULTS_YAML}"
            message = f"no {wanted} yet for {unclaimed[0].name}"
            message += f" and {len(unclaimed) - 1:,} more" if unclaimed[1:] else ""
            yield unclaimed[0] if folder == self._inbox else folder, Waiting(message)


def _studies(folder: ObjectPath) -> _Found:
    for file in filter(_is_shown, folder.iterdir()):
        if _STUDY.fullmatch(file.name) and file.is_file():
            yield file, StudyFile()


def _is_shown(path: ObjectPath) -> bool:
    return not (path.name.startswith(".") or is_litter(path.name))


def _lists_settings(folder: ObjectPath) -> bool:
    """Without a sample.yaml in it, a manifest.csv may be anybody's table."""
    try:
        listed = (name for file in named(folder, MANIFEST) for name in read_manifest(file))
        return any(spells(name, SAMPLE_YAML) for name in listed)
    except InputError:
        return False


def _inner_sample(folder: ObjectPath) -> ObjectPath | None:
    folders = (file.parent for file in files_under(folder) if spells(file.name, SAMPLE_YAML))
    return next((f for f in folders if f != folder and not is_litter(f.key_from(folder))), None)


def _are_planes(series: list[ObjectPath]) -> bool:
    """Two are asked, so that one odd file does not speak for the stacks that are named like it."""
    return all(_is_plane(BucketPath.at(file), file.version()) for file in series[:2])


@functools.lru_cache(maxsize=2**16)
def _is_plane(file: BucketPath, version: Version) -> bool:
    """Kept by version, so that a listing opens only what is new."""
    try:
        with naming_damage(file):
            return is_tiff(file.name) and holds_one_plane(TiffPages(ObjectPath.at(file)))
    except InputError:
        return False  # As a sample, it will be told what is wrong with it.
