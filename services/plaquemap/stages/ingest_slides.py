"""Ingest for a slide: its picture as a pyramid, from which the tissue is outlined."""

from plaquemap.core.messages import SeriesTask
from plaquemap.formats.slides import layout
from plaquemap.formats.slides.pyramid import PlanePyramid
from plaquemap.formats.slides.resampled import read_from_pyramid, read_pixels, shrink
from plaquemap.formats.slides.sources import STITCHED, confirm_unchanged, open_source
from plaquemap.store.base import Store


def stitch(task: SeriesTask, store: Store) -> None:
    from plaquemap.formats.slides.mosaics import stitch_tiles  # Slow to import.

    assert task.slide.tiles
    store.write_arrays(f"{task.folder}/{STITCHED}", stitch_tiles(task.slide.tiles))


def copy_box(task: SeriesTask, store: Store) -> None:
    job, slide = task.job, task.slide
    levels = job.levels(slide)
    read = read_pixels if levels.stored_factor == 1 else read_from_pyramid
    pixels = read(open_source(slide, store, task.folder), slide.grid, levels.stored, task.region)
    image = PlanePyramid(store, layout.image_prefix(job, slide))
    image.create(levels.stored, True, layout.image_boxes(job, slide).unit, layout.IMAGE_CHUNK)
    image.write(task.region, pixels)


def finish(task: SeriesTask, store: Store) -> None:
    job, slide = task.job, task.slide
    confirm_unchanged(slide)
    PlanePyramid(store, layout.image_prefix(job, slide)).finish(
        job.levels(slide).stored, layout.level_count(job, slide), lambda pixels: shrink(pixels, 2)
    )
