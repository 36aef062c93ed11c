"""Postprocess: merge across blocks, split touching plaques, write the labels and measure."""

import functools

import numpy as np

from plaquemap.core.geometry import Box
from plaquemap.core.messages import Task
from plaquemap.formats import layout
from plaquemap.formats.model_folder import load_model
from plaquemap.formats.pyramid import Pyramid, create_labels
from plaquemap.measurement.sums import add_blocks, sum_block
from plaquemap.segmentation.merging import BlockPlan, Merger, assign_ids
from plaquemap.segmentation.tissue import near_tissue
from plaquemap.store.base import Store

_VOXEL_COLUMNS = ("index", "score", "intensity", "mask_of_voxel", "core_of_voxel")


def merge(task: Task, store: Store) -> None:
    job, blocks = task.job, task.job.blocks
    tissue = store.read_arrays(f"{task.inputs['tissue']}/tissue.npz")["tissue"]

    def read(block: Box, name: str) -> np.ndarray:
        return store.read_arrays(task.part("detected", block), name)[name]

    in_tissue = functools.partial(near_tissue, tissue, job.overview_factor)
    card = load_model(job.settings.model, job.model_sha256).card
    merger = Merger(blocks, read, card, in_tissue)
    for number, block in enumerate(blocks):
        store.write_arrays(task.part("plans", block), vars(merger.plan(number)))
    create_labels(store, _prefix(task), job.grid, job.block_shape, job.tiling.core)


def label_block(task: Task, store: Store) -> None:
    job, block = task.job, task.region
    voxels = store.read_arrays(task.part("detected"), *_VOXEL_COLUMNS)
    plan = BlockPlan(**store.read_arrays(task.part("plans")))
    corner = np.array(block.start)[:, None]
    points = np.array(np.unravel_index(voxels["index"], block.shape)) + corner
    ids = assign_ids(plan, points, voxels["mask_of_voxel"], voxels["core_of_voxel"])
    kept = ids > 0
    ids, points = ids[kept], points[:, kept]
    if len(ids):
        levels = [_paint(ids, points - corner, block, n) for n in range(layout.BOX_LEVELS)]
        Pyramid(store, _prefix(task)).write(block, levels)
    cells = np.ravel_multi_index(tuple(points // job.overview_factor), job.overview.shape)
    sums = sum_block(ids, points, voxels["intensity"][kept], voxels["score"][kept], cells)
    store.write_arrays(task.part("sums"), sums)


def finish(task: Task, store: Store) -> None:
    Pyramid(store, _prefix(task)).finish(task.job.grid, _halve)
    totals = add_blocks(store.read_arrays(task.part("sums", block)) for block in task.job.blocks)
    store.write_arrays(f"{task.folder}/totals.npz", totals)


def _paint(ids: np.ndarray, points: np.ndarray, block: Box, level: int) -> np.ndarray:
    """A coarse voxel takes the highest id in it, so that small objects stay visible."""
    labels = np.zeros(block.coarsened(2**level).shape, np.uint32)
    np.maximum.at(labels.ravel(), np.ravel_multi_index(tuple(points >> level), labels.shape), ids)
    return labels


def _halve(labels: np.ndarray) -> np.ndarray:
    labels = np.pad(labels, [(0, n % 2) for n in labels.shape])
    corners = (labels[z::2, y::2, x::2] for z, y, x in np.ndindex(2, 2, 2))
    return functools.reduce(np.maximum, corners)


def _prefix(task: Task) -> str:
    return layout.labels_prefix(task.marker, list(task.job.sample.markers))
