"""The step that places sections in an atlas without blockface photographs."""

from plaquemap.core.messages import SeriesJob
from plaquemap.formats.slides import layout
from plaquemap.runtime.building import StepBuilder
from plaquemap.runtime.steps import Step

# Raise it when a change to the algorithm alters its results, so that old ones are redone.
_VERSION = 1
_PLACED_BY = {"name", "number", "position_um", "thickness_um", "reach_um", "mirrored"}


def placing_step(job: SeriesJob, tissues: dict[str, Step]) -> Step:
    series, settings = job.series, job.settings
    depends_on = [
        _VERSION,
        job.atlas_fingerprint,
        series.fingerprint_of(settings.anchoring),
        (series.orientation, settings.hemisphere, series.positions_known),
        [slide.model_dump(include=_PLACED_BY) for slide in series.slides],
    ]
    step = Step("placing", depends_on, list(tissues.values()), [layout.OVERLAY, layout.STACK])
    steps = StepBuilder(job, step, tissues)
    return steps.then("Placing sections in the atlas", "register.series.place_series").step
