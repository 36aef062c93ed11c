"""The steps that turn raw tiles into one image at the working voxel size.

They are a job's only steps until they are done, since the size of that image is what they find.
"""

import math

from plaquemap.core.acquisition import Section
from plaquemap.core.messages import Job
from plaquemap.formats import layout
from plaquemap.runtime.building import StepBuilder
from plaquemap.runtime.steps import Step

# Raise one when a change to that algorithm alters its results.
_VERSIONS = {"section": 1, "assembly": 2}
_RAW_VOXELS_PER_TASK, _FUSED_VOXELS_PER_TASK = 2**30, 2**27
_TILES_PER_TASK = 4


def assembly_steps(job: Job) -> dict[str, Step]:
    """By role, in order of need. A section's step depends on no other section."""
    acquisition = job.sample.acquisition
    if acquisition is None:
        return {}
    sections = {layout.section_role(s.number): _section(job, s) for s in acquisition.sections}
    if job.state == "arriving":
        return sections
    return sections | {layout.ASSEMBLY: _assembly(job, sections)}


def section_step(number: int) -> str:
    return f"section-{number}"


def _section(job: Job, section: Section) -> Step:
    whole = job.sample.acquisition
    assert whole and whole.voxel_um
    sizes = [whole.voxel_um, job.grid.voxel_um, whole.dtype]
    depends_on = [_VERSIONS["section"], section, sizes, whole.thick, job.settings.destripe]
    step = Step(section_step(section.number), depends_on)
    # A task's size must not grow with the number of sections.
    sample = job.sample.model_copy(
        update={"acquisition": whole.model_copy(update={"sections": (section,)})}
    )
    steps = StepBuilder(job.model_copy(update={"sample": sample}), step, {})
    name = f"section {section.number}" if whole.thick else "the tiles"
    tiles, channels = len(section.tiles), len(whole.channels)
    voxels = section.shapes.prod(axis=1)
    fused = voxels.sum() * math.prod(whole.voxel_um) / job.grid.voxel_um3
    steps.then("", "ingest.tiles.lay_out")
    steps.then_each(
        f"Reading {name}",
        "ingest.tiles.shrink_tile",
        (tiles, channels, math.ceil(voxels.max() / _RAW_VOXELS_PER_TASK)),
    )
    steps.then_each("", "ingest.tiles.measure_seams", (1, 1, math.ceil(tiles / _TILES_PER_TASK)))
    steps.then("", "ingest.tiles.place_tiles")
    steps.then_each(
        "" if whole.thick else "Fusing the tiles",
        "ingest.tiles.fuse",
        (1, channels, math.ceil(fused / _FUSED_VOXELS_PER_TASK)),
    )
    if whole.thick:
        steps.then("", "ingest.sections.survey")
    return step


def _assembly(job: Job, sections: dict[str, Step]) -> Step:
    acquisition = job.sample.acquisition
    assert acquisition
    step = Step(
        layout.ASSEMBLY,
        [_VERSIONS["assembly"], job.settings.thickness],
        list(sections.values()),
        [layout.POSITIONS, layout.SEAMS, *[layout.THICK_SECTIONS] * acquisition.thick],
    )
    steps = StepBuilder(job, step, sections)
    if len(sections) > 1:
        steps.then_each(
            "Matching cut faces", "ingest.sections.match_faces", (1, 1, len(sections) - 1)
        )
    if acquisition.thick:
        steps.then("", "ingest.sections.join")
    steps.then("", "ingest.tiles.sum_up")
    return step
