"""Detect: normalise a block's tiles, run the network, and table the pieces that it marks."""

import functools

import numpy as np

from plaquemap.core.geometry import Shape
from plaquemap.core.messages import Task
from plaquemap.formats import layout
from plaquemap.formats.model_folder import load_model
from plaquemap.formats.pyramid import Pyramid
from plaquemap.segmentation.foreground import find_foreground
from plaquemap.segmentation.fragments import find_fragments
from plaquemap.segmentation.normalisation import CELL, Background
from plaquemap.segmentation.runtimes import Runtime, start_runtime
from plaquemap.store.base import Store


def detect_block(task: Task, store: Store) -> str:
    """Returns the name of the runtime, for the receipt."""
    job, block, tiling = task.job, task.region, task.job.tiling
    survey = _survey(store, f"{task.scratch}/survey.npz")
    exact = job.settings.precision == "fp32"
    runtime = _runtime(job.settings.model, job.model_sha256, tiling.window, exact)
    image = Pyramid(store, layout.IMAGE, layout.channel_of(task.marker, list(job.sample.markers)))
    cores = [core for core in tiling.cores(block) if survey["wanted"][tiling.place(core)]]
    background = Background(survey["level"], survey["noise"])
    foreground = find_foreground(image.read, block, cores, tiling, background, runtime.mark)
    fragments = find_fragments(foreground, block, job.grid.shape)
    voxels = {
        "points": foreground.points.astype(np.min_scalar_type(max(block.shape))),
        "score": foreground.score,
        "intensity": foreground.intensity,
        "mask_of_voxel": fragments.mask_of_voxel,
        "core_of_voxel": fragments.core_of_voxel,
    }
    store.write_arrays(task.part("detected"), voxels)
    store.write_arrays(task.part("pieces"), fragments.tables)
    return runtime.name


@functools.lru_cache(maxsize=1)
def _survey(store: Store, key: str) -> dict[str, np.ndarray]:
    return store.read_arrays(key)


@functools.lru_cache(maxsize=1)
def _runtime(name: str, sha256: str, window: Shape, exact: bool) -> Runtime:
    shape = (*(side // CELL for side in window), CELL**3)
    return start_runtime(load_model(name, sha256).network, shape, exact)
