"""Postprocess: merge across blocks, split touching plaques, write the labels and measure."""

import functools

import numpy as np

from plaquemap.core.messages import Task
from plaquemap.formats import layout
from plaquemap.formats.model_folder import load_model
from plaquemap.formats.pyramid import Pyramid, create_labels
from plaquemap.formats.surveys import read_tissue
from plaquemap.measurement.sums import add_blocks, sum_block
from plaquemap.segmentation.labels import halve, paint
from plaquemap.segmentation.merging import BlockPlan, Merger, assign_ids
from plaquemap.segmentation.tissue import near_tissue
from plaquemap.store.base import Store


def merge(task: Task, store: Store) -> None:
    job, blocks = task.job, task.job.blocks
    tissue = read_tissue(store, task.inputs["tissue"])

    in_tissue = functools.partial(near_tissue, tissue, job.overview_factor)
    tables = (store.read_arrays(task.part("pieces", block)) for block in blocks)
    card = load_model(job.settings.model, job.model_sha256).card
    merger = Merger(blocks, tables, card, in_tissue)
    for number, block in enumerate(blocks):
        store.write_arrays(task.part("plans", block), vars(merger.plan(number)))
    create_labels(store, _prefix(task), job.grid, job.block_shape, job.tiling.core)


def label_block(task: Task, store: Store) -> None:
    job, block = task.job, task.region
    voxels = store.read_arrays(task.part("detected"))
    plan = BlockPlan(**store.read_arrays(task.part("plans")))
    corner = np.array(block.start)[:, None]
    points = voxels["points"] + corner
    ids = assign_ids(plan, points, voxels["mask_of_voxel"], voxels["core_of_voxel"])
    kept = ids > 0
    ids, points = ids[kept], np.compress(kept, points, axis=1)
    if len(ids):
        levels = [paint(ids, points, block, n) for n in range(layout.BOX_LEVELS)]
        Pyramid(store, _prefix(task)).write(block, levels)
    cells = np.ravel_multi_index(tuple(points // job.overview_factor), job.overview.shape)
    sums = sum_block(ids, points, voxels["intensity"][kept], voxels["score"][kept], cells)
    store.write_arrays(task.part("sums"), sums)


def finish(task: Task, store: Store) -> None:
    Pyramid(store, _prefix(task)).finish(task.job.grid, halve)
    totals = add_blocks(store.read_arrays(task.part("sums", block)) for block in task.job.blocks)
    store.write_arrays(f"{task.folder}/totals.npz", totals)


def _prefix(task: Task) -> str:
    return layout.labels_prefix(task.marker, list(task.job.sample.markers))
