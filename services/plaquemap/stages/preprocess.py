"""Preprocess: fix the tissue mask, the normalisation, and which tiles are worth detecting in."""

import numpy as np

from plaquemap.core.messages import Task
from plaquemap.core.resampling import coarsen
from plaquemap.segmentation import normalisation
from plaquemap.segmentation.tissue import find_tissue, tiles_with_tissue
from plaquemap.store.base import Store


def outline_tissue(task: Task, store: Store) -> None:
    image = store.read_arrays(f"{task.inputs['anatomy']}/survey.npz", "overview")["overview"]
    if task.job.settings.tissue == "all":
        tissue = np.ones(image.shape, bool)
    else:
        tissue = find_tissue(image, task.job.overview.voxel_um)
    store.write_arrays(f"{task.folder}/tissue.npz", {"tissue": tissue})


def survey(task: Task, store: Store) -> None:
    job = task.job
    tissue = store.read_arrays(f"{task.inputs['tissue']}/tissue.npz")["tissue"]
    raw = store.read_arrays(f"{task.inputs['image']}/survey.npz")
    whole_numbers = np.dtype(job.dtype).kind != "f"
    background = normalisation.settle_background(
        normalisation.Background(raw["level"], raw["noise"]),
        coarsen(tissue, normalisation.PATCH // job.overview_factor),
        normalisation.least_noise(raw["noise"], raw["overview"], whole_numbers),
    )
    wanted = tiles_with_tissue(tissue, job.overview, job.overview_factor, job.tiling)
    store.write_arrays(f"{task.scratch}/survey.npz", vars(background) | {"wanted": wanted})
