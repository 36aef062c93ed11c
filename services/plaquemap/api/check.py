"""`plaquemap check`: what a run would do, before it spends hours on it."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plaquemap.core.atlas import Atlas
from plaquemap.core.errors import InputError, ending_on_outage
from plaquemap.core.files import atomic_path
from plaquemap.core.orientation import describe, mirrored
from plaquemap.core.places import Place, PlaceLike, lies_in, parse_place
from plaquemap.core.sample import Channel, Sample
from plaquemap.core.series import Series
from plaquemap.core.settings import Settings
from plaquemap.formats.atlases import load_atlas
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import Reader, spell_shape
from plaquemap.formats.images.thumbnail import read_thumbnail
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.sample import load_settings
from plaquemap.formats.slides.kinds import holds_slides
from plaquemap.formats.slides.rows import sources_of
from plaquemap.formats.slides.series import describe_series
from plaquemap.formats.tiles.thumbnail import stage_thumbnail
from plaquemap.measurement.region_tree import resolve_regions
from plaquemap.report.preview import draw_preview, is_preview
from plaquemap.runtime.estimate import Estimate, estimate, estimate_series
from plaquemap.runtime.series_job import define_series_job
from plaquemap.runtime.settling import describe_volume, inputs_of

PREVIEW_NAME = "plaquemap-preview.png"
_LONGEST_BRAIN_UM = 250_000
_Looks = tuple[dict[str, str], list[str], dict[str, np.ndarray]]
"""Facts, notes and thumbnails."""


@dataclass(frozen=True)
class CheckResult:
    sample: Sample | Series
    estimate: Estimate
    preview: Path
    facts: dict[str, str]
    notes: tuple[str, ...]

    def summary(self) -> str:
        width = max(map(len, self.facts))
        lines = [f"{name:{width}}  {fact}" for name, fact in self.facts.items()]
        return "\n".join([*lines, "", *(f"Note: {note}" for note in self.notes)])


@ending_on_outage()
def check(
    input: PlaceLike,
    out: PlaceLike | None = None,
    *,
    preview: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> CheckResult:
    """Check the files and settings that `run` would be given, and draw a preview.

    Every header is read, but only a sample of the pixels. `out` is only used to compare the
    disk space needed with what is free. `preview` is the PNG to write; by default it goes in the
    current folder, or in a temporary one if that is part of the input.
    """
    folder = parse_place(out) if out else None
    chosen = load_settings(input, **settings)
    if holds_slides(chosen):
        return _check_series(chosen, folder, preview)
    sample = describe_volume(chosen)
    channels = {f"Marker {name}": channel for name, channel in sample.markers.items()}
    if sample.reference:
        channels["Reference"] = sample.reference
    picture = _preview_path(preview, [channel.path for channel in channels.values()], folder)
    look = _look_at_tiles if sample.acquisition else _look_at_images
    facts, notes, thumbnails = look(sample, channels)
    facts |= _geometry_facts(sample, chosen)
    notes += _geometry_notes(sample)
    if chosen.atlas:
        facts |= _atlas_facts(load_atlas(chosen.atlas), chosen)
    cost = estimate(sample, chosen)
    notes += [
        f"{name} has one value everywhere that was looked at. Is it the right file and channel?"
        for name, thumbnail in thumbnails.items()
        if thumbnail.min() == thumbnail.max()
    ]
    _save(picture, draw_preview(thumbnails, sample.grid.extent_um, sample.orientation))
    facts |= _cost_facts(cost) | {"Preview": str(picture)}
    notes += [*cost.notes, *(_space_notes(folder, cost) if isinstance(folder, Path) else [])]
    return CheckResult(sample, cost, picture, facts, tuple(notes))


def _check_series(
    settings: Settings, out: Place | None, preview: str | os.PathLike[str] | None
) -> CheckResult:
    from plaquemap.api.check_series import series_facts, series_preview  # Slow to import.

    job = define_series_job(describe_series(settings), settings)
    picture = _preview_path(preview, [*inputs_of(job), *sources_of(settings)], out)
    facts, cost = series_facts(job), estimate_series(job)
    if settings.atlas:
        facts |= _atlas_facts(load_atlas(settings.atlas), settings)
    _save(picture, series_preview(job))
    facts |= _cost_facts(cost) | {"Detection at": f"{job.pixel_um:g} µm", "Preview": str(picture)}
    notes = [*cost.notes, *(_space_notes(out, cost) if isinstance(out, Path) else [])]
    return CheckResult(job.series, cost, picture, facts, tuple(notes))


def _preview_path(
    wanted: str | os.PathLike[str] | None,
    inputs: list[Place],
    out: Place | None,
) -> Path:
    path = Path(wanted or PREVIEW_NAME).resolve()
    # A picture in OUT would make `run` refuse the folder as somebody else's.
    taken = inputs + ([out] if out else [])
    if any(lies_in(path, folder) for folder in taken):
        if wanted:
            raise InputError(f"{path} is inside the input or --out. Choose another --preview.")
        return Path(tempfile.mkdtemp(prefix="plaquemap-")) / PREVIEW_NAME
    if path.suffix.lower() != ".png":
        raise InputError(f"The preview is a PNG file, so end --preview in .png, unlike {path}.")
    if path.exists() and not is_preview(path):
        raise InputError(f"{path} exists and is not a preview. Choose another --preview.")
    return path


def _save(path: Path, png: bytes) -> None:
    try:
        with atomic_path(path) as partial:
            partial.write_bytes(png)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose another --preview."
        ) from error


def _look_at_images(sample: Sample, channels: dict[str, Channel]) -> _Looks:
    sources = {name: open_image(c.path, c.index) for name, c in channels.items()}
    first, notes = next(iter(sources.values())), []
    if first.voxel_um not in (None, sample.grid.voxel_um):
        notes.append(f"The file states {spell_um(first.voxel_um)}; your voxel size is used.")
    if first.orientation not in (None, sample.orientation):
        notes.append(f"The file states {first.orientation}; your orientation is used.")
    facts = {name: _spell_source(source) for name, source in sources.items()}
    return facts, notes, {name: read_thumbnail(source) for name, source in sources.items()}


def _look_at_tiles(sample: Sample, channels: dict[str, Channel]) -> _Looks:
    found = sample.acquisition
    assert found
    facts, thumbnails = {}, {}
    for place, (name, channel) in enumerate(channels.items()):
        facts[name] = f"{channel.path} ({channel.dtype}, channel {found.channels[place]})"
        thumbnails[name] = stage_thumbnail(found, place, sample.grid)
    tiles = sum(len(section.tiles) for section in found.sections)
    size = _spell_bytes(found.voxels * np.dtype(found.dtype).itemsize)
    facts["Tiles"] = f"{tiles:,} ({found.layout}), about {size} to read"
    notes = ["The size and the preview follow the stage. `run` measures where each tile lies."]
    if found.thick:
        numbers = [section.number for section in found.sections]
        lost = [str(n) for n in range(numbers[0], numbers[-1]) if n not in numbers]
        facts["Thick sections"] = f"{len(numbers)}, numbered from {numbers[0]} to {numbers[-1]}"
        facts["Lost sections"] = ", ".join(lost) or "none"
        notes.append("The preview piles the sections as they were mounted, and `run` aligns them.")
    return facts, notes, thumbnails


def _spell_source(source: Reader) -> str:
    channel = f", channel {source.channel} of 0 to {source.channels - 1}" * (source.channels > 1)
    return f"{source.path} ({source.format}, {source.dtype}{channel})"


def _geometry_facts(sample: Sample, settings: Settings) -> dict[str, str]:
    def origin(setting: object) -> str:
        return "as you gave it" if setting else "from the file"

    grid, code = sample.grid, sample.orientation
    extent_mm = spell_shape(round(extent / 1000, 2) for extent in grid.extent_um)
    facts = {
        "Size (z, y, x)": f"{spell_shape(grid.shape)} voxels, {extent_mm} mm",
        "Voxel size": f"{spell_um(grid.voxel_um)}, {origin(settings.voxel_size)}",
    }
    if sample.reference and sample.reference.grid != grid:
        facts["Reference voxel size"] = spell_um(sample.reference.grid.voxel_um)
    told = f"{code}, {origin(settings.orientation)}: {describe(code)}" if code else "not known"
    return facts | {"Orientation": told}


def _geometry_notes(sample: Sample) -> list[str]:
    notes = []
    if max(sample.grid.extent_um) > _LONGEST_BRAIN_UM:
        notes.append("The image is larger than any brain. Is the voxel size right, and in µm?")
    if code := sample.orientation:
        notes.append(
            f"Compare the letters in the preview with the anatomy. A mirrored orientation cannot "
            f"be seen in the image: {code} and {mirrored(code)} fit equally well, and exchange "
            "left and right in every table. Confirm it from how the brain was mounted."
        )
    else:
        notes.append(
            "An atlas needs --orientation: the sides of the brain at the first plane, top row and "
            "left column. The preview shows front and top, but a mirrored orientation cannot be "
            "seen in the image: take left and right from how the brain was mounted."
        )
    return notes


def _atlas_facts(atlas: Atlas, settings: Settings) -> dict[str, str]:
    resolve_regions(atlas, settings.exclude_regions)
    size = f"{len(atlas.structures)} regions, {spell_um(atlas.grid.voxel_um)}"
    facts = {"Atlas": f"{atlas.name} ({size})"}
    if settings.hemisphere:
        facts["Hemisphere"] = settings.hemisphere
    if settings.exclude_regions:
        facts["Left out"] = ", ".join(settings.exclude_regions)
    return facts


def _cost_facts(cost: Estimate) -> dict[str, str]:
    grid, minutes = cost.working_grid, max(1, round(cost.seconds / 60))
    return {
        "Detection at": f"{spell_um(grid.voxel_um)}, {spell_shape(grid.shape)} voxels",
        "Time": f"about {minutes} min" if minutes < 120 else f"about {minutes / 60:.1f} h",
        "Disk": f"about {_spell_bytes(cost.disk_bytes)}",
    }


def _space_notes(out: Path, cost: Estimate) -> list[str]:
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    if free > cost.disk_bytes:
        return []
    return [f"Only {_spell_bytes(free)} is free for {out}. Free some space, or choose another."]


def _spell_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(1, count / 1e6):.0f} MB"
