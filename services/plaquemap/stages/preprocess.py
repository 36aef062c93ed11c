"""Preprocess: fix the tissue mask, the normalisation, and which tiles are worth detecting in."""

import numpy as np

from plaquemap.core.messages import Task
from plaquemap.core.resampling import coarsen
from plaquemap.formats.model_folder import load_model
from plaquemap.formats.surveys import (
    read_overview,
    read_survey,
    read_tissue,
    write_survey,
    write_tissue,
)
from plaquemap.segmentation import normalisation
from plaquemap.segmentation.tissue import fill_unimaged, find_tissue, tiles_with_tissue
from plaquemap.store.base import Store


def outline_tissue(task: Task, store: Store) -> None:
    image, imaged = read_overview(store, task.inputs["anatomy"]), np.array(True)
    if task.job.sample.acquisition:
        share = read_survey(store, task.inputs["image"], "imaged")["imaged"]
        image, imaged = fill_unimaged(image, share)
    if task.job.settings.tissue == "all":
        tissue = np.ones(image.shape, bool)
    else:
        tissue = find_tissue(image, task.job.overview.voxel_um)
    write_tissue(store, task.folder, tissue & imaged)


def survey(task: Task, store: Store) -> None:
    job = task.job
    tissue = read_tissue(store, task.inputs["tissue"])
    raw = read_survey(store, task.inputs["image"])
    whole_numbers = np.dtype(job.dtype).kind != "f"
    background = normalisation.settle_background(
        normalisation.Background(raw["level"], raw["noise"]),
        coarsen(tissue, normalisation.PATCH // job.overview_factor),
        normalisation.least_noise(raw["noise"], raw["overview"], whole_numbers),
    )
    if load_model(job.settings.model, job.model_sha256).card.normalisation == "asinh-steady-noise":
        background = normalisation.steady_noise(background)
    wanted = tiles_with_tissue(tissue, job.overview, job.overview_factor, job.tiling)
    write_survey(store, task.scratch, vars(background) | {"wanted": wanted})
