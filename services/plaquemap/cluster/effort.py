"""How much work a task or a sample is: for metrics, progress, and telling small from large."""

import math

from plaquemap.core.acquisition import Acquisition
from plaquemap.core.messages import Action, BaseTask, Job, SeriesJob, SeriesTask, Task

# Rough CPU time. Only the ratios matter: the time left follows from the pace that is observed.
_NANOSECONDS_PER_VOXEL: dict[Action, float] = {
    "ingest.copy_box": 5,
    "ingest.shrink_reference": 3,
    "ingest.tiles.shrink_tile": 4,
    "detect.detect_block": 20,
    "postprocess.label_block": 4,
    "ingest.slides.copy_box": 5,
    "detect.slides.detect_block": 60,
}
_OTHER_NANOSECONDS_PER_VOXEL = 0.5
_REGISTRATION_SECONDS = 30.0


def voxels(task: BaseTask) -> int:
    """Of the raw image where that is read, and else of the working grid. No box means all."""
    if isinstance(task, SeriesTask):
        return math.prod(task.box.shape) if task.box else task.job.pixels
    assert isinstance(task, Task)
    job = task.job
    if job.sample.acquisition and task.action.startswith(("ingest.tiles", "ingest.sections")):
        return _tile_voxels(task, job.sample.acquisition)
    covered, counted = job.grid, job.grid
    if task.action == "ingest.copy_box":
        covered, counted = job.sample.grid if task.full_resolution else job.grid, job.sample.grid
    elif task.action == "ingest.shrink_reference" and job.sample.reference:
        covered, counted = job.overview, job.sample.reference.grid
    share = math.prod(task.box.shape) / math.prod(covered.shape) if task.box else 1
    return round(share * math.prod(counted.shape))


def expected_seconds(task: BaseTask) -> float:
    if task.action.startswith("register."):
        return _REGISTRATION_SECONDS
    pace = _NANOSECONDS_PER_VOXEL.get(task.action, _OTHER_NANOSECONDS_PER_VOXEL)
    return voxels(task) * pace / 1e9


def order_of_size(job: Job | SeriesJob) -> int:
    """Samples of one order differ by less than ten times in their voxels, raw and working."""
    if isinstance(job, SeriesJob):
        return int(math.log10(2 * job.pixels))
    each = math.prod(job.sample.grid.shape) + math.prod(job.grid.shape)
    return int(math.log10(each * len(job.sample.markers)))


def _tile_voxels(task: Task, found: Acquisition) -> int:
    """A box is one share of one tile's channel. Only reading counts, as it takes the most."""
    if task.action != "ingest.tiles.shrink_tile":
        return 0
    pieces = len(found.sections[0].tiles) * len(found.channels) * task.shares
    return found.voxels // pieces if task.box else found.voxels
