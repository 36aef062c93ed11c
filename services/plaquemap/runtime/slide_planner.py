"""The steps that take stained sections from their files to tables and maps.

Each slide has steps of its own, so that scanning one again does not cost the work on the others.
"""

from plaquemap.core.messages import SeriesJob
from plaquemap.core.series import Slide
from plaquemap.formats import layout as run_layout
from plaquemap.formats.slides import layout
from plaquemap.runtime.blockface_steps import pet_step, placing_steps
from plaquemap.runtime.building import StepBuilder
from plaquemap.runtime.series_steps import placing_step
from plaquemap.runtime.steps import Step

# Raise one when a change to that algorithm alters its results, so that old ones are redone.
_VERSIONS = {"image": 1, "tissue": 2, "objects": 2, "maps": 1, "report": 1}
_TABULATED = {"marker", "number", "position_um", "thickness_um", "reach_um", "batch"}


def plan_series(job: SeriesJob) -> list[Step]:
    """In order of need. Registration precedes detection so that a bad one fails early."""
    slides = job.series.all_slides
    images = {slide.name: _image(job, slide) for slide in slides}
    tissues = {slide.name: _tissue(job, slide, images[slide.name]) for slide in slides}
    placing = _placing(job, {slide.name: tissues[slide.name] for slide in job.series.slides})
    objects = {s.name: _objects(job, s, images[s.name], tissues[s.name]) for s in slides}
    needs = {f"tissue/{name}": step for name, step in tissues.items()}
    needs |= {f"objects/{name}": step for name, step in objects.items()}
    needs |= {"placing": placing[-1]} if placing else {}
    maps = _maps(job, needs)
    later = _after_maps(job, maps, placing)
    needs |= {"maps": maps} | {f"part/{step.name}": step for step in (*placing, *later)}
    first = [step for name in images for step in (images[name], tissues[name])]
    return [*first, *placing, *objects.values(), maps, *later, _report(job, needs)]


def _placing(job: SeriesJob, tissues: dict[str, Step]) -> list[Step]:
    """The last one's folder has the placements."""
    if job.settings.blockface:
        return placing_steps(job, tissues)
    return [placing_step(job, tissues)] if job.settings.atlas else []


def _after_maps(job: SeriesJob, maps: Step, placing: list[Step]) -> list[Step]:
    return [pet_step(job, maps, placing)] if job.settings.pet else []


def _image(job: SeriesJob, slide: Slide) -> Step:
    prefix, boxes = layout.image_prefix(job, slide), layout.image_boxes(job, slide)
    parts = ["zarr.json", *range(layout.level_count(job, slide))]
    depends_on = [_VERSIONS["image"], slide.fingerprint, slide.grid, job.levels(slide), prefix]
    step = Step(f"image-{slide.name}", depends_on, [], [f"{prefix}/{part}" for part in parts])
    steps = StepBuilder(job.only(slide), step, {})
    if slide.tiles:
        steps.then(f"Stitching {slide.name}", "ingest.slides.stitch")
    steps.then(f"Reading {slide.name}" * (len(boxes) > 1), "ingest.slides.copy_box", boxes)
    return steps.then("", "ingest.slides.finish").step


def _tissue(job: SeriesJob, slide: Slide, image: Step) -> Step:
    masks = slide.grey_matter, slide.damage, slide.normalisation_region
    depends_on = [_VERSIONS["tissue"], job.settings.tissue, *map(job.series.fingerprint_of, masks)]
    step = Step(f"tissue-{slide.name}", depends_on, [image])
    return (
        StepBuilder(job.only(slide), step, {"image": image})
        .then("", "preprocess.slides.outline_tissue")
        .step
    )


def _objects(job: SeriesJob, slide: Slide, image: Step, tissue: Step) -> Step:
    blocks, labels = layout.blocks(job, slide), layout.labels_prefix(job, slide)
    step = Step(
        f"objects-{slide.name}",
        [_VERSIONS["objects"], job.models[slide.marker].sha256, job.settings.precision],
        [image, tissue],
        [labels, f"{labels.rpartition('/')[0]}/zarr.json"],
        cut=str(blocks.unit),
    )
    steps = StepBuilder(job.only(slide), step, {"image": image, "tissue": tissue})
    steps.then(f"Detecting {slide.name}", "detect.slides.detect_block", blocks)
    steps.then("", "postprocess.slides.merge")
    steps.then("", "postprocess.slides.label_block", blocks)
    return steps.then("", "postprocess.slides.finish").step


def _maps(job: SeriesJob, needs: dict[str, Step]) -> Step:
    series, settings, markers = job.series, job.settings, job.series.markers
    outputs = ["objects.parquet", "objects.csv", "summary.csv", layout.SECTIONS]
    outputs += [layout.heatmap_key(job, slide) for slide in series.all_slides]
    outputs += [] if job.one_slide else layout.COLLECTION
    outputs += [layout.BATCHES] * job.is_normalised
    if "placing" in needs:
        outputs += ["regions.csv"] * bool(settings.atlas or (settings.mri and settings.mri.regions))
        outputs += [
            key(m, markers)
            for m in markers
            for key in (run_layout.load_key, run_layout.coverage_key)
        ]
    chosen = settings.exclude_regions, settings.normalise, settings.reference_batch
    rows = [slide.model_dump(include=_TABULATED) for slide in series.all_slides]
    depends_on = [_VERSIONS["maps"], chosen, rows, len(series.controls), series.positions_known]
    step = Step("maps", depends_on, list(needs.values()), outputs)
    return StepBuilder(job, step, needs).then("Measuring", "stats.slides.quantify_series").step


def _report(job: SeriesJob, needs: dict[str, Step]) -> Step:
    depends_on = [_VERSIONS["report"], job.notes, job.series.lost]
    step = Step("stats", depends_on, list(needs.values()), [run_layout.REPORT])
    return StepBuilder(job, step, needs).then("", "stats.slides.report_series").step
