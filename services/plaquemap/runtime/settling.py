"""The job for either kind of sample, and the files that it reads."""

from collections.abc import Collection

from plaquemap.core.errors import InputError
from plaquemap.core.messages import Job, SeriesJob
from plaquemap.core.places import Place, parse_place
from plaquemap.core.sample import Sample
from plaquemap.core.series_settings import SeriesKeys
from plaquemap.core.settings import Settings
from plaquemap.formats.raw_sample import describe_raw, is_raw
from plaquemap.formats.sample import describe_sample
from plaquemap.formats.slides.kinds import holds_slides
from plaquemap.formats.slides.series import describe_series
from plaquemap.runtime.job import define_job
from plaquemap.runtime.series_job import define_series_job

_ALSO_FOR_VOLUMES = ("thickness", "lost", "pixel_size")


def settle_job(settings: Settings, arrived: Collection[int] | None = None) -> Job | SeriesJob:
    """`arrived` holds the numbers of the thick sections that are there, if more are to come."""
    if arrived:
        job = define_job(describe_raw(settings, arrived), settings)
        return job.model_copy(update={"state": "arriving"})
    if holds_slides(settings):
        return define_series_job(describe_series(settings), settings)
    return define_job(describe_volume(settings), settings)


def describe_volume(settings: Settings) -> Sample:
    """A finished image, or raw tiles."""
    for key, field in SeriesKeys.model_fields.items():
        if key not in _ALSO_FOR_VOLUMES and getattr(settings, key) != field.default:
            raise InputError(f"`{key}` is for colour slides, and this is not one. Leave it out.")
    raw = is_raw(settings) and not settings.pixel_size
    return describe_raw(settings) if raw else describe_sample(settings)


def inputs_of(job: Job | SeriesJob) -> list[Place]:
    if isinstance(job, SeriesJob):
        slides = (slide.path for slide in job.series.all_slides)
        return [*slides, *map(parse_place, job.series.fingerprints)]
    channels = filter(None, [*job.sample.markers.values(), job.sample.reference])
    return [*(channel.path for channel in channels), *job.settings.corrections.values()]
