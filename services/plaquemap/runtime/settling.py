"""The job for either kind of sample, and the files that it reads."""

from plaquemap.core.messages import Job, SeriesJob
from plaquemap.core.places import Place, parse_place
from plaquemap.core.settings import Settings
from plaquemap.formats.sample import describe_sample
from plaquemap.formats.slides.kinds import holds_slides
from plaquemap.formats.slides.series import describe_series
from plaquemap.runtime.job import define_job
from plaquemap.runtime.series_job import define_series_job


def settle_job(settings: Settings) -> Job | SeriesJob:
    if holds_slides(settings):
        return define_series_job(describe_series(settings), settings)
    return define_job(describe_sample(settings), settings)


def inputs_of(job: Job | SeriesJob) -> list[Place]:
    if isinstance(job, SeriesJob):
        slides = (slide.path for slide in job.series.all_slides)
        return [*slides, *map(parse_place, job.series.fingerprints)]
    channels = filter(None, [*job.sample.markers.values(), job.sample.reference])
    return [channel.path for channel in channels]
