"""Completing a raw sample's job with what its assembly has found."""

from plaquemap.core.geometry import Grid
from plaquemap.core.messages import Job, SeriesJob
from plaquemap.formats import layout
from plaquemap.formats.assembly import read_assembled
from plaquemap.runtime.assembly_steps import assembly_steps
from plaquemap.runtime.job import define_job
from plaquemap.runtime.steps import Ledger
from plaquemap.store.base import Store


def is_unassembled(job: Job | SeriesJob) -> bool:
    return isinstance(job, Job) and job.state != "settled"


def with_assembly(job: Job | SeriesJob, store: Store) -> Job | SeriesJob:
    """The job with the image's true size, if the store holds its assembly."""
    if not isinstance(job, Job) or job.state != "unassembled":
        return job
    step = assembly_steps(job)[layout.ASSEMBLY]
    if not Ledger(store).is_closed(step):
        return job
    assembled, sample = read_assembled(store, step.folder), job.sample
    working = Grid(assembled.shape, job.grid.voxel_um, job.grid.origin_um)
    raw = {"grid": Grid(working.resampled(sample.grid.voxel_um).shape, sample.grid.voxel_um)}
    channels = {
        "markers": {
            name: channel.model_copy(update=raw) for name, channel in sample.markers.items()
        },
        "reference": sample.reference and sample.reference.model_copy(update=raw),
    }
    settled = define_job(sample.model_copy(update=channels), job.settings, working)
    return settled.model_copy(update={"notes": settled.notes + assembled.notes})
