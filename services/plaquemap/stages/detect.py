"""Detect: normalise a block's tiles, run the network, and table the pieces that it marks."""

import functools
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from plaquemap.core.messages import Job, Task
from plaquemap.formats import layout
from plaquemap.formats.model_folder import load_model
from plaquemap.formats.pyramid import Pyramid
from plaquemap.formats.surveys import read_survey
from plaquemap.segmentation.foreground import find_foreground
from plaquemap.segmentation.fragments import find_fragments
from plaquemap.segmentation.normalisation import CELL, Background
from plaquemap.segmentation.runtimes import Runtime, start_runtime
from plaquemap.store.base import Store

_triton_address: str | None = None


def use_triton(address: str | None) -> None:
    """From now on, have the Triton at HOST:PORT run the network. With None, this process does."""
    global _triton_address
    _triton_address = address


def detect_block(task: Task, store: Store) -> str:
    """Returns the name of the runtime, for the receipt."""
    job, block, tiling = task.job, task.region, task.job.tiling
    survey = _survey(store, task.scratch)
    image = Pyramid(store, layout.IMAGE, layout.channel_of(task.marker, list(job.sample.markers)))
    cores = [core for core in tiling.cores(block) if survey["wanted"][tiling.place(core)]]
    background = Background(survey["level"], survey["noise"])
    with _runtime(job) as runtime:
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
def _survey(store: Store, folder: str) -> dict[str, np.ndarray]:
    return read_survey(store, folder)


def _runtime(job: Job) -> AbstractContextManager[Runtime]:
    tile = (*(side // CELL for side in job.tiling.window), CELL**3)
    exact = job.settings.precision == "fp32"
    if _triton_address is None:
        return nullcontext(_own_runtime(job.settings.model, job.model_sha256, tile, exact))
    from plaquemap.triton.client import triton_runtime  # Only the cluster extra has its library.

    return triton_runtime(_triton_address, job.model_sha256, tile, exact)


@functools.lru_cache(maxsize=1)
def _own_runtime(name: str, sha256: str, tile: tuple[int, ...], exact: bool) -> Runtime:
    return start_runtime(load_model(name, sha256).network, tile, exact)
