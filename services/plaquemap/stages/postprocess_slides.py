"""Postprocess for a slide: join the profiles across blocks, and write their labels."""

import numpy as np

from plaquemap.core.geometry import Box, triple
from plaquemap.core.messages import SeriesTask
from plaquemap.formats.pyramid import list_labels
from plaquemap.formats.slides import layout
from plaquemap.formats.slides.pyramid import PlanePyramid
from plaquemap.segmentation.profiles import join_pieces
from plaquemap.store.base import Store

_PROFILES_PER_PART = 2**18


def merge(task: SeriesTask, store: Store) -> None:
    job, slide = task.job, task.slide
    levels, cut = job.levels(slide), layout.blocks(job, slide)
    blocks = list(Box.of(cut.shape).split(cut.unit))
    tables = [store.read_arrays(task.part("pieces", block)) for block in blocks]
    joined = join_pieces(blocks, tables)
    deposit = np.zeros(levels.cells.shape[1:], np.min_scalar_type(levels.cell_factor**2))
    for block, table, ids in zip(blocks, tables, joined.ids, strict=True):
        store.write_arrays(task.part("ids", block), {"ids": ids})
        if "deposit" in table:
            deposit[block.coarsened(levels.cell_factor).slices[1:]] = table["deposit"]
    for first in range(0, max(1, len(joined.totals["label"])), _PROFILES_PER_PART):
        part = {
            name: own[first : first + _PROFILES_PER_PART] for name, own in joined.totals.items()
        }
        store.write_arrays(f"{task.folder}/totals/{first:012}.npz", part)
    store.write_arrays(f"{task.folder}/deposit.npz", {"pixels": deposit})
    shard = triple(max(1, side // levels.stored_factor) for side in cut.unit)
    chunk = layout.block_unit(job, slide) // levels.stored_factor
    _labels(task, store).create(levels.stored, False, shard, chunk)


def label_block(task: SeriesTask, store: Store) -> None:
    ids = store.read_arrays(task.part("ids"))["ids"]
    if len(ids) > 1:
        marked = store.read_arrays(task.part("marked"))
        box = task.region.coarsened(task.job.levels(task.slide).stored_factor)
        labels = np.zeros(box.shape[1:], np.uint32)
        labels.put(marked["places"], ids[marked["pieces"]])
        _labels(task, store).write(box, labels)


def finish(task: SeriesTask, store: Store) -> None:
    job, slide = task.job, task.slide
    count = layout.level_count(job, slide)
    _labels(task, store).finish(job.levels(slide).stored, count, lambda ids: ids[::2, ::2])
    group, _, name = layout.labels_prefix(job, slide).rpartition("/")
    list_labels(store, group, [name])


def _labels(task: SeriesTask, store: Store) -> PlanePyramid:
    return PlanePyramid(store, layout.labels_prefix(task.job, task.slide))
