"""Putting a sample in the inbox so that it never looks whole before it is."""

import os
import re
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm
from tqdm.utils import CallbackIOWrapper

from plaquemap.cluster.arrival import SAMPLE_YAML, SHELVES, named
from plaquemap.core.errors import InputError
from plaquemap.core.places import BucketPath
from plaquemap.formats.atlases import atlas_files, load_atlas, write_atlas
from plaquemap.formats.manifest import MANIFEST, Listed, format_manifest, read_manifest
from plaquemap.formats.model_folder import model_files
from plaquemap.store.endpoint import connect
from plaquemap.store.inputs import ObjectPath, files_under, reach

_FILES_AT_ONCE = 4


class Upload:
    """Making one only reads the bucket, and raises if `send` would replace what it must not."""

    def __init__(self, folder: BucketPath, files: Mapping[str, Path], replace: bool) -> None:
        """`files` go by their paths in `folder`."""
        self._folder, self._files = ObjectPath.at(folder).listed_whole(), files
        self._listed = {name: _listed(path) for name, path in files.items()}
        self._earlier = self._earlier_files()
        self._outdated = [n for n, row in self._earlier.items() if self._listed.get(n) != row]
        if self._outdated and not replace:
            raise InputError(
                f"{folder} was submitted with other files, such as {self._outdated[0]}. "
                "Choose another --name, or give --replace to delete them."
            )
        self.unsent = [name for name in files if not self._is_there(name)]

    def send(self, settings: bytes, progress: bool, early: bool = False) -> None:
        """In this order, a stop at any point leaves a sample that waits to be resumed.

        `early` sends the settings before the files too, for work that can begin on some of them.
        """
        client, folder = connect(), self._folder
        settings_file = folder / SAMPLE_YAML
        if self.unsent or self._outdated:
            client.remove(folder, [settings_file.key])
            client.remove(folder, [(folder / name).key for name in self._outdated])
            client.put(folder / MANIFEST, format_manifest(self._listed | {SAMPLE_YAML: Listed()}))
            if early:
                client.put(settings_file, settings)
            _copy({folder / name: self._files[name] for name in self.unsent}, progress)
        for name in self.unsent:
            if _listed(self._files[name]) != self._listed[name]:
                client.remove(folder, [settings_file.key])
                raise InputError(
                    f"{self._files[name]} changed during the upload. Once it is complete, "
                    "submit it again with --replace."
                )
        client.put(settings_file, settings)

    def _earlier_files(self) -> dict[str, Listed]:
        """What `submit` put there before. Anything else is somebody's raw data."""
        manifest = self._folder / MANIFEST
        listed = read_manifest(manifest) if manifest.is_file() else {}
        ours = {name: row for name, row in listed.items() if row.source_modified}
        known = {*ours, MANIFEST, SAMPLE_YAML} if ours else set()
        there = (file.key_from(self._folder) for file in files_under(self._folder))
        if foreign := [name for name in there if name not in known]:
            raise InputError(
                f"{self._folder} holds files that `plaquemap submit` did not write, such as "
                f"{foreign[0]}. Choose another --name."
            )
        return ours

    def _is_there(self, name: str) -> bool:
        file, row = self._folder / name, self._listed[name]
        return (
            self._earlier.get(name) == row and file.is_file() and file.version().size == row.bytes
        )


def refuse_nesting(inbox: BucketPath, name: str) -> None:
    folder = ObjectPath.at(inbox)
    for part in name.split("/")[:-1]:
        folder /= part
        if named(folder, SAMPLE_YAML) or folder.is_file():
            raise InputError(f"{folder} is a sample, and cannot hold one. Choose another --name.")
    if (ObjectPath.at(inbox) / name).is_file():
        raise InputError(f"{inbox / name} is a file. Choose another --name.")


def stage_atlas(inbox: BucketPath, name_or_dir: str, fingerprint: str) -> str:
    """Its name in the inbox, which no other version of it gets."""
    atlas = load_atlas(name_or_dir, fingerprint)
    shelved = ObjectPath.at(inbox) / SHELVES["atlas"] / _unique(atlas.name, fingerprint)
    if not all(file.is_file() for file in atlas_files(shelved)):
        # Written afresh, since a BrainGlobe folder of version 3 keeps its voxels outside itself.
        with tempfile.TemporaryDirectory(prefix="plaquemap-") as folder:
            write_atlas(atlas, Path(folder))
            _copy({shelved / path.name: path for path in Path(folder).iterdir()}, progress=False)
    return shelved.name


def stage_model(inbox: BucketPath, model: str, sha256: str) -> str:
    source = reach(model)
    shelved = ObjectPath.at(inbox) / SHELVES["model"] / _unique(source.resolve().name, sha256)
    for file in model_files(source):
        if not (shelved / file.name).is_file():
            connect().put(shelved / file.name, file.read_bytes())
    return shelved.name


def _unique(name: str, digest: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:60]}-{digest[:12]}"


def _listed(path: Path) -> Listed:
    status = path.stat()
    return Listed(status.st_size, str(status.st_mtime_ns))


def _copy(files: Mapping[BucketPath, Path], progress: bool) -> None:
    total = sum(path.stat().st_size for path in files.values())
    with tqdm(None, "Uploading", total, unit="B", unit_scale=True, disable=not progress) as bar:
        stopping = False

        def advance(count: int) -> None:
            if stopping:  # A thread cannot be stopped from outside, and one file may take hours.
                raise InterruptedError
            bar.update(count)

        def copy(place: BucketPath) -> None:
            with files[place].open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                connect().put_stream(place, CallbackIOWrapper(advance, file), size)

        with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            try:
                list(pool.map(copy, files))
            finally:
                stopping = True
