"""Preprocess for a slide: what is tissue, and which of it is to be measured."""

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.messages import SeriesTask
from plaquemap.formats.slides import layout
from plaquemap.formats.slides.masks import read_mask
from plaquemap.formats.slides.pyramid import PlanePyramid
from plaquemap.formats.slides.resampled import shrink
from plaquemap.formats.slides.sources import scanned_part
from plaquemap.formats.slides.surveys import SectionView, write_masks, write_section
from plaquemap.segmentation.section_tissue import find_section, without_sparse_squares
from plaquemap.store.base import Store

_DARKEST_BRIGHTFIELD = 40


def outline_tissue(task: SeriesTask, store: Store) -> None:
    slide, levels = task.slide, task.job.levels(task.slide)
    image, cells = PlanePyramid(store, layout.image_prefix(task.job, slide)), levels.cells
    rgb = image.read(level=levels.level_of(levels.cell_factor))
    tissue = scanned_part(slide, store, task.inputs["image"], cells)
    if task.job.settings.tissue == "find":
        tissue = find_section(rgb, cells.voxel_um[1], tissue)
    if np.median((rgb[tissue] if tissue.any() else rgb)[::5].max(axis=-1)) < _DARKEST_BRIGHTFIELD:
        raise InputError(
            f"{slide.path} is nearly black, so it is no brightfield image of a section. Export "
            "it again as 8-bit RGB, or list it as `lost`."
        )
    measured = tissue.copy()
    if slide.grey_matter:
        measured &= read_mask(slide.grey_matter, slide.grid, cells)
    if slide.damage:
        measured &= ~read_mask(slide.damage, slide.grid, cells)
    masks = {"measured": without_sparse_squares(measured, cells.voxel_um[1])}
    if slide.normalisation_region:
        masks["region"] = masks["measured"] & read_mask(
            slide.normalisation_region, slide.grid, cells
        )
    write_masks(store, task.folder, masks)

    def small(mask: np.ndarray) -> np.ndarray:
        return shrink(mask * np.uint8(255), levels.view_factor // levels.cell_factor) > 127

    view, grid = image.read(level=levels.level_of(levels.view_factor)), levels.view
    place = grid.voxel_um[1:], grid.origin_um[1:]
    write_section(
        store, task.folder, SectionView(view, small(tissue), small(masks["measured"]), *place)
    )
