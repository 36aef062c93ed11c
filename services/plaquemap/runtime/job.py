"""Settling everything about a sample that can be known before any work is done."""

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Vector
from plaquemap.core.levels import (
    MOST_WORKING_VOXELS,
    overview_level,
    resolves_plaques,
    working_grid,
)
from plaquemap.core.messages import Job
from plaquemap.core.sample import Sample
from plaquemap.core.settings import Settings
from plaquemap.core.tiling import Tiling
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.layout import SHARD
from plaquemap.formats.model_folder import load_model

_COARSE_AXIS = 3.0
"""In the model's voxels."""


def define_job(sample: Sample, settings: Settings, assembled: Grid | None = None) -> Job:
    """`assembled` is the working grid that a raw sample has turned out to have."""
    model = load_model(settings.model)
    grid = assembled or working_grid(sample.grid, model.card.voxel_size)
    if 2 ** overview_level(grid) > min(SHARD):
        size = " × ".join(f"{extent / 1000:.0f}" for extent in grid.extent_um)
        most_cm3 = float(f"{MOST_WORKING_VOXELS * grid.voxel_um3 / 1e12:.2g}")
        raise InputError(
            f"The sample is {size} mm, and more than {most_cm3:g} cm³ cannot be analysed at once. "
            "Check that --voxel-size is in µm, or run it in parts."
        )
    dtype = np.result_type(*(channel.dtype for channel in sample.markers.values()))
    job = Job(
        sample=sample,
        settings=settings,
        grid=grid,
        dtype="float32" if dtype.kind == "f" or dtype.itemsize > 4 else dtype.name,
        block_shape=Tiling.of(grid.shape).block_shape(settings.block_size),
        model_sha256=model.sha256,
        atlas_fingerprint=checked_atlas(settings),
        notes=tuple(_notes(sample.grid, grid, model.card.voxel_size)),
        state="unassembled" if sample.acquisition and not assembled else "settled",
    )
    return _corrected(job) if settings.corrections and job.state == "settled" else job


def _corrected(job: Job) -> Job:
    from plaquemap.formats.atlases import load_atlas
    from plaquemap.formats.corrections import describe_corrections

    settings = job.settings
    atlas = load_atlas(settings.atlas, job.atlas_fingerprint) if settings.atlas else None
    used = ", ".join(f"{key} ({place.name})" for key, place in settings.corrections.items())
    notes = (*job.notes, f"The result was corrected by hand, with {used}.")
    return job.model_copy(update={"corrections": describe_corrections(job, atlas), "notes": notes})


def checked_atlas(settings: Settings) -> str | None:
    """A mistyped name must not surface hours later, or cost the results of an earlier run."""
    if not settings.atlas:
        return None
    # Slow to import, and not needed without an atlas.
    from plaquemap.formats.atlases import atlas_fingerprint, load_atlas
    from plaquemap.measurement.region_tree import resolve_regions

    fingerprint = atlas_fingerprint(settings.atlas)
    resolve_regions(load_atlas(settings.atlas, fingerprint), settings.exclude_regions)
    return fingerprint


def _notes(raw: Grid, working: Grid, model_um: Vector) -> list[str]:
    voxel = spell_um(raw.voxel_um)
    if not resolves_plaques(raw, model_um):
        used = max(working.voxel_um)
        return [
            f"Voxels of {voxel} are too coarse to show plaques. The detector works at "
            f"{used:g} µm, so it marks bright spots of {2.5 * used:g} µm and more: do not report "
            "them as plaques. Region volumes are not affected."
        ]
    if max(np.divide(raw.voxel_um, model_um)) > _COARSE_AXIS:
        return [
            f"Voxels of {voxel} are coarser along one axis than any that the detector was "
            "trained on. Small plaques will be missed, and volumes may be too large."
        ]
    return []
