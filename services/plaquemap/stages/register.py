"""The register stage: an overview in, a registration folder out, or a picture and an error."""

import numpy as np

from plaquemap.core.atlas import ATLAS_ORIENTATION, Atlas
from plaquemap.core.corrections import Landmarks
from plaquemap.core.errors import RegistrationError
from plaquemap.core.geometry import Volume
from plaquemap.core.messages import Task
from plaquemap.core.warping import pull_labels
from plaquemap.formats import layout
from plaquemap.formats import registration_folder as folder
from plaquemap.formats.atlases import load_atlas
from plaquemap.formats.registration_folder import Space, Spaces
from plaquemap.formats.surveys import read_overview, read_tissue
from plaquemap.registration.atlas import register_to_atlas
from plaquemap.registration.brain import brightness_bands
from plaquemap.registration.fit import register_images
from plaquemap.registration.quality import Quality
from plaquemap.report.overlay import draw_overlay
from plaquemap.store.base import Store


def register_sample(task: Task, store: Store) -> None:
    job, orientation = task.job, task.job.sample.orientation
    assert job.settings.atlas
    overview = read_overview(store, task.inputs["anatomy"])
    tissue = read_tissue(store, task.inputs["tissue"])
    image = Volume(overview, job.overview, orientation)
    atlas = load_atlas(job.settings.atlas, job.atlas_fingerprint)
    side, space, pairs = (
        job.settings.hemisphere,
        folder.space_of_job(job),
        job.corrections.landmarks,
    )
    align_with_atlas(store, layout.REGISTRATION, image, tissue, atlas, side, 1, space, pairs)


def align_with_atlas(
    store: Store,
    prefix: str,
    image: Volume,
    tissue: np.ndarray,
    atlas: Atlas,
    hemisphere: str | None,
    threads: int,
    space: Space | None = None,
    landmarks: Landmarks = (),
) -> Quality:
    """`space` describes the file behind `image`, so that `transform` knows that file again."""
    folder.clear_fit(store, prefix)
    fit = register_to_atlas(image, tissue, atlas, hemisphere, threads, landmarks)
    _judge(store, prefix, image, tissue, fit.carried.annotation.data, fit.quality, fit.problem)
    spaces = Spaces(
        sample=space or Space(grid=image.grid, orientation=image.orientation),
        target=Space(
            grid=atlas.grid, orientation=ATLAS_ORIENTATION, file_orientation=ATLAS_ORIENTATION
        ),
    )
    folder.write_fit(store, prefix, fit.carried, spaces)
    return fit.quality


def align_with_image(
    store: Store,
    prefix: str,
    image: Volume,
    tissue: np.ndarray,
    target: Volume,
    target_tissue: np.ndarray,
    spaces: Spaces,
) -> Quality:
    folder.clear_fit(store, prefix)
    fit = register_images(image, tissue, target, target_tissue)
    bands = brightness_bands(target, target_tissue)
    [carried] = pull_labels([bands.data], bands.grid, image.grid, fit.alignment.to_target)
    _judge(store, prefix, image, tissue, carried, fit.quality, fit.problem)
    folder.write_fit(store, prefix, fit.alignment, spaces)
    return fit.quality


def _judge(
    store: Store,
    prefix: str,
    image: Volume,
    tissue: np.ndarray,
    labels: np.ndarray,
    quality: Quality,
    problem: str | None,
) -> None:
    heading = "The target's outline (blue) and inner borders (orange) over the sample"
    heading = f"FAILED. {heading}" if problem else heading
    folder.write_verdict(
        store, prefix, draw_overlay(image, tissue, labels, heading), quality, problem
    )
    if problem:
        picture = store.root / prefix / folder.OVERLAY
        raise RegistrationError(f"The registration failed. {problem} See {picture}")
