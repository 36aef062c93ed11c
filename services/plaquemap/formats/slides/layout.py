"""Where things lie in the output folder of a run on slides, and how a slide is cut."""

import math

from plaquemap.core.geometry import Grid, round_up
from plaquemap.core.messages import Cut, SeriesJob
from plaquemap.core.series import Slide
from plaquemap.formats import layout

SECTIONS, BATCHES = "sections.csv", "batches.csv"
OVERLAY, STACK = f"{layout.REGISTRATION}/overlay.png", f"{layout.REGISTRATION}/sections.nii.gz"
COLLECTION = (f"{layout.IMAGE}/zarr.json", f"{layout.IMAGE}/OME")
IMAGE_CHUNK = 512
_BLOCK_SIDE, _IMAGE_SHARD_SIDE = 4096, 2048


def image_prefix(job: SeriesJob, slide: Slide) -> str:
    return layout.IMAGE if job.one_slide else f"{layout.IMAGE}/{slide.name}"


def labels_prefix(job: SeriesJob, slide: Slide) -> str:
    return f"{image_prefix(job, slide)}/labels/objects"


def heatmap_key(job: SeriesJob, slide: Slide) -> str:
    return "heatmap.tif" if job.one_slide else f"heatmaps/{slide.name}.tif"


def level_count(job: SeriesJob, slide: Slide) -> int:
    levels = job.levels(slide)
    return levels.level_of(levels.view_factor) + 1


def image_boxes(job: SeriesJob, slide: Slide) -> Cut:
    """On the stored grid."""
    return _cut(slide, job.levels(slide).stored, _IMAGE_SHARD_SIDE, IMAGE_CHUNK)


def block_unit(job: SeriesJob, slide: Slide) -> int:
    """Blocks hold whole tiles of the model and whole cells of the heatmap."""
    return math.lcm(job.models[slide.marker].tile_side, job.levels(slide).cell_factor)


def blocks(job: SeriesJob, slide: Slide) -> Cut:
    """On the working grid."""
    grid, unit = job.levels(slide).working, block_unit(job, slide)
    if wanted := job.settings.block_size:
        return Cut(
            grid.shape,
            round_up((1, *map(min, wanted[1:], grid.shape[1:], strict=True)), (1, unit, unit)),
        )
    return _cut(slide, grid, _BLOCK_SIDE, unit)


def _cut(slide: Slide, grid: Grid, side: int, unit: int) -> Cut:
    """Squares, or bands where the file is stored in long rows that would be decoded often."""
    in_rows = slide.read_width * slide.grid.voxel_um[2] > side * grid.voxel_um[2]
    width = min(grid.shape[2], slide.read_width * slide.grid.voxel_um[2] / grid.voxel_um[2])
    width = math.ceil(width) if in_rows else side
    height = max(1, side**2 // width // unit) * unit
    return Cut(grid.shape, round_up((1, height, width), (1, unit, unit)))
