"""Detect: normalise a block's tiles, run the network, and table the pieces that it marks."""

import functools
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from plaquemap.core.geometry import Box
from plaquemap.core.messages import Job, Task
from plaquemap.core.model import Model
from plaquemap.formats import layout
from plaquemap.formats.model_folder import load_model
from plaquemap.formats.pyramid import Pyramid
from plaquemap.formats.surveys import read_survey
from plaquemap.segmentation.chen2023.blocks import find_objects
from plaquemap.segmentation.chen2023.graphs import Graphs
from plaquemap.segmentation.foreground import Foreground, find_foreground
from plaquemap.segmentation.fragments import find_fragments
from plaquemap.segmentation.normalisation import CELL, Background
from plaquemap.segmentation.runtimes import Runtime, start_runtime
from plaquemap.store.base import Store
from plaquemap.triton.address import triton_address

_survey = functools.lru_cache(maxsize=1)(read_survey)
_model = functools.lru_cache(maxsize=1)(load_model)
_graphs = functools.lru_cache(maxsize=1)(Graphs)
_own_runtime = functools.lru_cache(maxsize=1)(start_runtime)


def detect_block(task: Task, store: Store) -> str:
    """Returns the name of the runtime, for the receipt."""
    job, block, tiling = task.job, task.region, task.job.tiling
    survey = _survey(store, task.scratch)
    image = Pyramid(store, layout.IMAGE, layout.channel_of(task.marker, list(job.sample.markers)))
    cores = [core for core in tiling.cores(block) if survey["wanted"][tiling.place(core)]]
    background = Background(survey["level"], survey["noise"])
    foreground, runtime_name = _detect(job, image, block, cores, background)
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
    return runtime_name


def _detect(
    job: Job, image: Pyramid, block: Box, cores: list[Box], background: Background
) -> tuple[Foreground, str]:
    model, exact = _model(job.settings.model, job.model_sha256), job.settings.precision == "fp32"
    if model.card.method == "chen2023":
        # Never in Triton: its networks take turns with other work, on maps too large to send.
        graphs, shape = _graphs(model.network, exact), job.grid.shape
        found = find_objects(image.read, block, cores, shape, background, graphs, model.card)
        return found, graphs.name
    with _runtime(job, model, exact) as runtime:
        found = find_foreground(image.read, block, cores, job.tiling, background, runtime.mark)
    return found, runtime.name


def _runtime(job: Job, model: Model, exact: bool) -> AbstractContextManager[Runtime]:
    tile = (*(side // CELL for side in job.tiling.window), CELL**3)
    if (address := triton_address()) is None:
        return nullcontext(_own_runtime(model.network, tile, exact))
    from plaquemap.triton.client import triton_runtime  # Only the cluster extra has its library.

    return triton_runtime(address, job.model_sha256, tile, exact)
