"""Detect for a slide: score a block's tiles that hold tissue, and table the marked pieces.

The pixels come from the slide's own file, which is tiled already and far smaller than a copy.
"""

import functools
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from plaquemap.core.geometry import Box
from plaquemap.core.messages import SeriesTask
from plaquemap.core.stain_model import StainModel
from plaquemap.formats.model_folder import load_stain_model
from plaquemap.formats.slides.resampled import read_pixels
from plaquemap.formats.slides.sources import confirm_unchanged, open_source
from plaquemap.formats.slides.surveys import read_masks
from plaquemap.segmentation.profiles import find_pieces
from plaquemap.segmentation.section_tissue import spread, sum_squares
from plaquemap.segmentation.stains.segmenter import Segmenter, score_tiles, start_segmenter
from plaquemap.store.base import Store
from plaquemap.triton.address import triton_address

_masks = functools.lru_cache(maxsize=1)(read_masks)
_model = functools.lru_cache(maxsize=1)(load_stain_model)
_own_segmenter = functools.lru_cache(maxsize=1)(start_segmenter)


def detect_block(task: SeriesTask, store: Store) -> str | None:
    """Returns the name of the runtime, for the receipt."""
    job, block, levels = task.job, task.region, task.job.levels(task.slide)
    cells = _masks(store, task.inputs["tissue"])["measured"]
    cells = cells[block.coarsened(levels.cell_factor).slices[1:]]
    if not cells.any():
        store.write_arrays(task.part("pieces"), {})
        return None
    chosen = job.models[task.slide.marker]
    model = _model(chosen.source, chosen.sha256)
    measured = spread(cells, levels.cell_factor, block.shape[1:])
    with _segmenter(model, job.settings.precision == "fp32") as segmenter:
        rgb, scores = _score(task, store, measured, model, segmenter)
    marked = (scores >= model.card.threshold_at(chosen.pixel_um)) & measured
    labels, tables = find_pieces(marked, scores, rgb, block, levels.working.shape[2])
    stored = labels[:: levels.stored_factor, :: levels.stored_factor].ravel()
    places = np.flatnonzero(stored)
    store.write_arrays(
        task.part("marked"), {"places": places.astype(np.uint32), "pieces": stored[places]}
    )
    deposit = sum_squares(marked, levels.cell_factor).astype(
        np.min_scalar_type(levels.cell_factor**2)
    )
    store.write_arrays(task.part("pieces"), tables | {"deposit": deposit})
    return segmenter.name


def _score(
    task: SeriesTask, store: Store, measured: np.ndarray, model: StainModel, segmenter: Segmenter
) -> tuple[np.ndarray, np.ndarray]:
    """The block's colours and scores."""
    slide, block, card = task.slide, task.region, model.card
    grid = task.job.levels(slide).working
    around = block.grown(card.halo).clipped(Box.of(grid.shape))
    rgb = read_pixels(open_source(slide, store, task.inputs["image"]), slide.grid, grid, around)
    confirm_unchanged(slide)

    def read(rows: slice, columns: slice) -> np.ndarray:
        part = Box((0, rows.start, columns.start), (1, rows.stop, columns.stop))
        return rgb[part.relative_to(around).slices[1:]]

    tiles = {
        tile.start[1:]: tile.relative_to(block).slices[1:]
        for tile in block.split((1, card.core, card.core))
    }
    corners = [corner for corner, part in tiles.items() if measured[part].any()]
    scores = np.zeros(measured.shape, np.uint8)
    for corner, tile in zip(
        corners, score_tiles(read, grid.shape[1:], corners, card, segmenter), strict=True
    ):
        scores[tiles[corner]] = tile
    return read(*block.slices[1:]), scores


def _segmenter(model: StainModel, exact: bool) -> AbstractContextManager[Segmenter]:
    if (address := triton_address()) is None or model.card.method == "forest":
        return nullcontext(_own_segmenter(model, exact))
    from plaquemap.triton.client import triton_segmenter  # Only the cluster extra has its library.

    return triton_segmenter(address, model, exact)
