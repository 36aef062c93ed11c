"""How many workers a sample should get, and roughly what it will cost."""

import math
from dataclasses import dataclass

import numpy as np
import psutil

from plaquemap.core.geometry import Grid
from plaquemap.core.messages import Job, SeriesJob
from plaquemap.core.sample import Sample
from plaquemap.core.settings import Settings
from plaquemap.runtime.job import define_job

_WORKER_BYTES = 1.5e9
_VOXELS_WORTH_A_WORKER, _PIXELS_WORTH_A_WORKER = 6e7, 1e8
# Round figures for a current processor, with the whole image taken as tissue.
_SECONDS_PER_RAW_VOXEL, _SECONDS_PER_WORKING_VOXEL = 3e-9, 2.5e-8
_SECONDS_PER_RAW_PIXEL, _SECONDS_PER_WORKING_PIXEL = 1e-8, 6e-8
_SECONDS_PER_SLIDE, _SECONDS_PER_PLACEMENT, _BYTES_PER_STORED_PIXEL = 0.2, 1.0, 4.0
_SECONDS_PER_TILE_VOXEL, _SECONDS_PER_CUT = 6e-8, 3.0
_START_SECONDS, _REGISTRATION_SECONDS = 3.0, 30.0
_PYRAMID_BYTES_PER_BYTE, _LABEL_BYTES_PER_VOXEL = 0.9, 0.5


@dataclass(frozen=True)
class Estimate:
    seconds: float
    disk_bytes: float
    working_grid: Grid
    notes: tuple[str, ...]


def worker_count(job: Job | SeriesJob) -> int:
    """As many as cores and memory allow, unless starting them would take longer than the work."""
    if job.settings.workers:
        return job.settings.workers
    if isinstance(job, SeriesJob):
        return most_workers(
            math.ceil(job.pixels / _PIXELS_WORTH_A_WORKER + len(job.series.slides) / 20)
        )
    voxels = (math.prod(job.grid.shape) + math.prod(job.sample.grid.shape) / 10) * len(
        job.sample.markers
    )
    useful = math.ceil(voxels / _VOXELS_WORTH_A_WORKER) + bool(job.settings.atlas)
    return most_workers(useful)


def most_workers(useful: int) -> int:
    room = int(psutil.virtual_memory().available // _WORKER_BYTES)
    if min(useful, room) <= 1:
        return 1
    from loky import cpu_count  # Knows the limits that containers and schedulers set.

    return min(useful, room, cpu_count())


def estimate(sample: Sample, settings: Settings) -> Estimate:
    job = define_job(sample, settings)
    raw, working = (math.prod(g.shape) * len(sample.markers) for g in (sample.grid, job.grid))
    copied = raw * settings.full_resolution
    reference = math.prod(sample.reference.grid.shape) if sample.reference else 0
    work = (raw + 2 * copied + reference) * _SECONDS_PER_RAW_VOXEL
    work += working * _SECONDS_PER_WORKING_VOXEL
    if tiles := sample.acquisition:
        kept = tiles.voxels * sample.grid.voxel_um3 / job.grid.voxel_um3
        work += (tiles.voxels - raw - reference) * _SECONDS_PER_RAW_VOXEL
        work += kept * _SECONDS_PER_TILE_VOXEL + _SECONDS_PER_CUT * (len(tiles.sections) - 1)
        # Fused sections stay, and each section's tiles lie beside them until it is fused.
        copied = round(kept * (1 + 1 / len(tiles.sections)))
    seconds = (
        _START_SECONDS + work / worker_count(job) + _REGISTRATION_SECONDS * bool(settings.atlas)
    )
    disk = (working + copied) * np.dtype(job.dtype).itemsize * _PYRAMID_BYTES_PER_BYTE
    return Estimate(seconds, disk + working * _LABEL_BYTES_PER_VOXEL, job.grid, job.notes)


def estimate_series(job: SeriesJob) -> Estimate:
    slides, placed = job.series.all_slides, bool(job.settings.atlas)
    raw = sum(math.prod(slide.grid.shape) for slide in slides)
    stored = sum(math.prod(job.levels(slide).stored.shape) for slide in slides)
    work = raw * _SECONDS_PER_RAW_PIXEL + job.pixels * _SECONDS_PER_WORKING_PIXEL
    work += len(slides) * (_SECONDS_PER_SLIDE + _SECONDS_PER_PLACEMENT * placed)
    seconds = _START_SECONDS + work / worker_count(job) + _REGISTRATION_SECONDS * placed
    return Estimate(
        seconds, stored * _BYTES_PER_STORED_PIXEL, job.levels(slides[0]).working, job.notes
    )
