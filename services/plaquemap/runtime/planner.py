"""The steps that take one sample from raw files to tables, and what each one depends on."""

from typing import Any

from plaquemap.core.geometry import Grid, Shape
from plaquemap.core.messages import Cut, Job, SeriesJob
from plaquemap.core.sample import Channel
from plaquemap.core.sharding import reading_shape
from plaquemap.formats import layout
from plaquemap.runtime.assembly_steps import assembly_steps
from plaquemap.runtime.building import StepBuilder
from plaquemap.runtime.slide_planner import plan_series
from plaquemap.runtime.steps import Step

# Raise one when a change to that algorithm alters its results, so that old ones are redone.
_VERSIONS = {"image": 1, "tissue": 2, "registration": 1, "objects": 2, "stats": 1}
_REFERENCE_BOX = (8, 256, 256)


def plan(job: Job | SeriesJob) -> list[Step]:
    """In order of need. Registration precedes detection so that a bad one fails early."""
    if isinstance(job, SeriesJob):
        return plan_series(job)
    raw = assembly_steps(job)
    if job.state != "settled":
        return list(raw.values())
    frame, images = _images(job, raw, full_resolution=False)
    first = next(iter(images.values()))
    anatomy = _reference(job, raw, job.sample.reference) if job.sample.reference else first
    tissue = _tissue(job, anatomy, first)
    registration = [_registration(job, anatomy, tissue)] if job.settings.atlas else []
    objects = {marker: _objects(job, marker, image, tissue) for marker, image in images.items()}
    steps = [
        *raw.values(),
        frame,
        *images.values(),
        anatomy,
        tissue,
        *registration,
        *objects.values(),
    ]
    steps.append(_stats(job, raw, first, tissue, objects, registration))
    if job.settings.full_resolution:
        frame, images = _images(job, raw, full_resolution=True)
        steps += [frame, *images.values()]
    return list(dict.fromkeys(steps))


def _images(job: Job, raw: dict[str, Step], full_resolution: bool) -> tuple[Step, dict[str, Step]]:
    """The step that lays out the pyramid, and one that fills it for each marker."""
    name, prefix = ("full", layout.FULL_IMAGE) if full_resolution else ("image", layout.IMAGE)
    grid = job.sample.grid if full_resolution else job.grid
    outputs = layout.image_keys(prefix, grid)
    outputs += [] if full_resolution else [f"{layout.LABELS}/zarr.json"]
    frame = Step(name, [_VERSIONS["image"], grid, job.dtype, list(job.sample.markers)], [], outputs)
    StepBuilder(job, frame, {}, full_resolution=full_resolution).then("", "ingest.lay_out")
    steps = {}
    for marker, channel in job.sample.markers.items():
        step = steps[marker] = Step(f"{name}-{marker}", _identity(channel), [frame, *raw.values()])
        builder = StepBuilder(job, step, raw, marker=marker, full_resolution=full_resolution)
        title = f"Copying {marker}" if full_resolution else f"Reading {marker}"
        builder.then(title, "ingest.copy_box", _reading_boxes(job, channel, grid, layout.SHARD))
        builder.then("", "ingest.finish")
    return frame, steps


def _reference(job: Job, raw: dict[str, Step], reference: Channel) -> Step:
    depends_on = [_VERSIONS["image"], _identity(reference), job.overview]
    step = Step("reference", depends_on, list(raw.values()))
    boxes = _reading_boxes(job, reference, job.overview, _REFERENCE_BOX)
    builder = StepBuilder(job, step, raw).then(
        "Reading the reference", "ingest.shrink_reference", boxes
    )
    return builder.then("", "ingest.finish_reference").step


def _tissue(job: Job, anatomy: Step, image: Step) -> Step:
    needs = {"anatomy": anatomy} | ({"image": image} if job.sample.acquisition else {})
    step = Step("tissue", [_VERSIONS["tissue"], job.settings.tissue], list(needs.values()))
    return StepBuilder(job, step, needs).then("", "preprocess.outline_tissue").step


def _registration(job: Job, anatomy: Step, tissue: Step) -> Step:
    atlas = job.atlas_fingerprint
    depends_on = [_VERSIONS["registration"], atlas, job.sample.orientation, job.settings.hemisphere]
    outputs = [f"{layout.REGISTRATION}/{name}" for name in layout.REGISTRATION_FILES]
    step = Step(
        "registration", [*depends_on, *job.corrections.landmarks], [anatomy, tissue], outputs
    )
    builder = StepBuilder(job, step, {"anatomy": anatomy, "tissue": tissue})
    return builder.then("Registering", "register.register_sample").step


def _objects(job: Job, marker: str, image: Step, tissue: Step) -> Step:
    step = Step(
        f"objects-{marker}",
        [_VERSIONS["objects"], job.model_sha256, job.settings.precision],
        [image, tissue],
        [layout.labels_prefix(marker, list(job.sample.markers))],
        cut=str(job.block_shape),
    )
    builder = StepBuilder(job, step, {"image": image, "tissue": tissue}, marker=marker)
    builder.then("", "preprocess.survey")
    builder.then(f"Detecting {marker}", "detect.detect_block", job.cut)
    builder.then("", "postprocess.merge")
    builder.then(f"Labelling {marker}", "postprocess.label_block", job.cut)
    return builder.then("", "postprocess.finish").step


def _stats(
    job: Job,
    raw: dict[str, Step],
    image: Step,
    tissue: Step,
    objects: dict[str, Step],
    registration: list[Step],
) -> Step:
    cut_faces = [layout.CUT_FACES] if job.sample.is_cut else []
    edited = [layout.EDITED_ANNOTATION] if job.corrections.annotation else []
    drawn = job.corrections.model_dump(exclude={"landmarks"}, exclude_none=True, mode="json")
    needs = {"image": image, "tissue": tissue} | raw
    needs |= {f"objects/{marker}": step for marker, step in objects.items()}
    step = Step(
        "stats",
        [_VERSIONS["stats"], job.settings.exclude_regions, job.sample.orientation, *drawn.items()],
        [*needs.values(), *registration],
        [
            *layout.quantity_keys(list(objects), bool(registration)),
            *cut_faces,
            *edited,
            layout.REPORT,
        ],
    )
    return StepBuilder(job, step, needs).then("Measuring", "stats.quantify_sample").step


def _identity(channel: Channel) -> list[Any]:
    return [channel.fingerprint, channel.index, channel.grid]


def _reading_boxes(job: Job, channel: Channel, grid: Grid, unit: Shape) -> Cut:
    return Cut(grid.shape, reading_shape(channel, job.source_grid(channel), grid, unit))
