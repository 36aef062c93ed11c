"""`plaquemap submit`: check a sample on this computer, and upload it to the watched bucket."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from plaquemap.cluster.arrival import SAMPLE_YAML, SHELVES, spells
from plaquemap.cluster.config import read_config
from plaquemap.cluster.inbox import Inbox, check_name
from plaquemap.cluster.upload import Upload, refuse_nesting, stage_atlas, stage_model
from plaquemap.core.errors import InputError, ending_on_outage
from plaquemap.core.messages import Job, SeriesJob
from plaquemap.core.places import BucketPath, Place, parse_place
from plaquemap.core.settings import Settings
from plaquemap.formats.images import companions, is_zarr
from plaquemap.formats.images.plane_names import is_tiff
from plaquemap.formats.raw_sample import raw_images
from plaquemap.formats.sample import load_settings, moved_images
from plaquemap.formats.slides import files_of
from plaquemap.formats.slides.kinds import is_table
from plaquemap.formats.slides.rows import list_rows, places_read, refuse_absolute_paths, sources_of
from plaquemap.formats.visor import RAW_IMAGES, is_vsr
from plaquemap.formats.visor.metadata import SELECTED, selected_takes
from plaquemap.formats.visor.transforms import TRANSFORMS
from plaquemap.runtime.settling import inputs_of, settle_job
from plaquemap.store.inputs import ObjectPath, files_under, is_litter


@dataclass(frozen=True)
class SubmitResult:
    name: str
    """What `status`, `retry` and `cancel` know it by."""
    location: BucketPath
    files: int
    uploaded: int
    """The other files were there already."""

    def summary(self) -> str:
        return (
            f"Submitted {self.name} to {self.location}, uploading {self.uploaded:,} of its "
            f"{self.files:,} files.\nFollow it with `plaquemap status`."
        )


@ending_on_outage()
def submit(
    input: str | os.PathLike[str],
    *,
    name: str | None = None,
    inbox: str | None = None,
    replace: bool = False,
    progress: bool = False,
    **settings: Any,
) -> SubmitResult:
    """Upload an image, a folder of planes or what a sample.yaml names, with a manifest.

    `settings` are those of `run`, and are checked before anything is uploaded. An atlas or a model
    that is not staged yet is uploaded too. `name` is by default that of the input, and `inbox` is
    PLAQUEMAP_INBOX. Given the same input again, only what is missing is uploaded; other files
    under the same name need `replace`.
    """
    root = Inbox(inbox or read_config().need("inbox")).root
    name = _own_name(_on_disk(parse_place(input))) if name is None else name.rstrip("/")
    check_name(name)
    chosen = load_settings(input, **settings)
    staged = _staged(root, chosen)
    chosen = chosen.model_copy(update={k: str(root / SHELVES[k] / n) for k, n in staged.items()})
    job = settle_job(chosen)
    top, files = _files(job)
    refuse_nesting(root, name)
    upload = Upload(root / name, files, replace)
    if chosen.atlas and job.atlas_fingerprint and "atlas" not in staged:
        staged["atlas"] = stage_atlas(root, chosen.atlas, job.atlas_fingerprint)
    if chosen.model != "default" and "model" not in staged:
        staged["model"] = stage_model(root, chosen.model, job.model_sha256)
    moved = moved_images(chosen, lambda place: _on_disk(place).relative_to(top))
    stated = _as_yaml(chosen.model_copy(update=moved | staged | {"workers": None}))
    upload.send(stated, progress, early=isinstance(job, Job) and job.sample.is_cut)
    return SubmitResult(name, root / name, len(files), len(upload.unsent))


def _on_disk(place: Place) -> Path:
    if isinstance(place, BucketPath):
        raise InputError(
            f"{place} is in a bucket, and `submit` uploads from a disk. Copy it into the inbox "
            f"with a {SAMPLE_YAML}, as docs/bucket.md describes."
        )
    return Path(os.path.abspath(place))  # noqa: PTH100 (a link keeps its own name)


def _own_name(path: Path) -> str:
    if spells(path.name, SAMPLE_YAML):
        return path.parent.name
    return re.sub(
        r"(?i)(\.ome)?\.(tiff?|btf|tf[28]|nii(\.gz)?|zarr|vsr|ims|xml|czi|nd2|svs|ndpi|jpe?g|png|csv|ya?ml)$",
        "",
        path.name,
    )


def _staged(inbox: BucketPath, settings: Settings) -> dict[str, str]:
    """The settings that name something in the inbox. As in `run`, a folder here comes first."""
    chosen = {
        "atlas": settings.atlas,
        "model": None if settings.model == "default" else settings.model,
    }
    return {
        kind: name
        for kind, name in chosen.items()
        if name and "/" not in name and not Path(name).exists()
        if (ObjectPath.at(inbox) / SHELVES[kind] / name).is_dir()
    }


def _files(job: Job | SeriesJob) -> tuple[Path, dict[str, Path]]:
    """The folder that holds all the images, and their files by their paths from it."""
    if isinstance(job, SeriesJob):
        images = _slide_files(job.settings)
    elif job.sample.acquisition:
        images = {image: _raw_files(image, job.settings) for image in map(_on_disk, inputs_of(job))}
    else:
        images = {image: _parts(image) for image in map(_on_disk, inputs_of(job))}
    top = Path(os.path.commonpath([image.parent for image in images]))
    files = {file.relative_to(top).as_posix(): file for parts in images.values() for file in parts}
    for name in files:
        if name.encode(errors="replace").decode() != name:
            raise InputError(f"The file name {name!r} is not Unicode. Rename it.")
    return top, files


def _slide_files(settings: Settings) -> dict[Path, list[Path]]:
    """Of a folder of slides, only the slides are uploaded."""
    sources = list(map(_on_disk, sources_of(settings)))
    tables = list(filter(is_table, sources))
    for table in tables:
        refuse_absolute_paths(table)
    read = [*tables, *map(_on_disk, places_read(list_rows(settings)[0], settings))]
    files = {place: list(map(_on_disk, files_of(place))) for place in read}
    return {source: [] for source in sources} | files


def _raw_files(image: Path, settings: Settings) -> list[Path]:
    """Section by section, after what bears on them all, so that the cluster can start early."""
    if is_vsr(image):
        takes = (_on_disk(take) for takes in selected_takes(image).values() for take in takes)
        own = [image / "info.json", image / RAW_IMAGES / SELECTED]
        parts = (file for folder in (image / TRANSFORMS, *takes) for file in _all_files(folder))
        return [*filter(Path.is_file, own), *parts]
    return [file for part in raw_images(image, settings) for file in _parts(_on_disk(part))]


def _all_files(folder: Path) -> list[Path]:
    return [f for f in files_under(folder) if not is_litter(f.relative_to(folder).as_posix())]


def _parts(image: Path) -> list[Path]:
    if is_zarr(image):
        return _all_files(image)
    if image.is_dir():
        return sorted(file for file in image.iterdir() if is_tiff(file.name))
    return [image, *map(image.with_name, companions(image))]


def _as_yaml(settings: Settings) -> bytes:
    values = settings.model_dump(mode="json", exclude_defaults=True)
    return yaml.safe_dump(
        values, None, default_flow_style=None, sort_keys=False, encoding="utf-8", allow_unicode=True
    )
