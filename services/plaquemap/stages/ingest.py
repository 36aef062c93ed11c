"""Ingest: read the raw data once, for the working image, the overview and the background."""

from collections.abc import Iterator

import numpy as np

from plaquemap.core.geometry import Box, Grid, triple
from plaquemap.core.messages import Task
from plaquemap.core.resampling import coarsen, read_resampled, stream_resampled
from plaquemap.core.sample import Channel
from plaquemap.core.sharding import cut_shards
from plaquemap.core.source import ImageSource
from plaquemap.formats import layout
from plaquemap.formats.assembly import open_assembled
from plaquemap.formats.images.channels import confirm_unchanged, open_channel
from plaquemap.formats.pyramid import Pyramid, create_image, list_labels
from plaquemap.formats.surveys import write_survey
from plaquemap.segmentation.normalisation import PATCH, measure_patches
from plaquemap.store.base import Store


def lay_out(task: Task, store: Store) -> None:
    markers = list(task.job.sample.markers)
    create_image(store, _prefix(task), _grid(task), task.job.dtype, markers)
    if not task.full_resolution:
        names = [layout.labels_prefix(marker, markers).rpartition("/")[2] for marker in markers]
        list_labels(store, layout.LABELS, names)


def copy_box(task: Task, store: Store) -> None:
    job, box, pyramid = task.job, task.region, _pyramid(task, store)
    factors = _survey_factors(task)
    survey = {name: np.empty(box.coarsened(n).shape, np.float32) for name, n in factors.items()}
    for shard, voxels in _shards(task, store):
        levels = pyramid.write_averaged(shard, voxels)
        if factors:
            patches = measure_patches(voxels, padded="imaged" in factors)
            nearest = min(job.overview_factor.bit_length(), len(levels)) - 1
            overview = coarsen(levels[nearest], job.overview_factor >> nearest)
            parts = vars(patches) | {"overview": overview}
            if "imaged" in factors:
                parts["imaged"] = coarsen(voxels != 0, job.overview_factor)
            for name, values in parts.items():
                survey[name][shard.relative_to(box).coarsened(factors[name]).slices] = values
    store.write_arrays(task.part("survey"), survey | {"start": box.start})


def finish(task: Task, store: Store) -> None:
    _confirm_unchanged(task, task.job.sample.markers[task.marker])
    _pyramid(task, store).finish_averaged(_grid(task))
    _gather(task, store, _grid(task), _survey_factors(task))


def shrink_reference(task: Task, store: Store) -> None:
    """The reference is only needed as an overview. The task's box lies on that grid."""
    reference = task.job.sample.reference
    assert reference is not None
    source, grid = _open(task, store, reference, len(task.job.sample.markers))
    overview = read_resampled(source, grid, task.job.overview, task.region)
    store.write_arrays(task.part("survey"), {"overview": overview, "start": task.region.start})


def finish_reference(task: Task, store: Store) -> None:
    assert task.job.sample.reference is not None
    _confirm_unchanged(task, task.job.sample.reference)
    _gather(task, store, task.job.overview, {"overview": 1})


def _open(task: Task, store: Store, channel: Channel, place: int) -> tuple[ImageSource, Grid]:
    """`place` is the channel's among the markers and the reference."""
    is_raw = task.job.sample.acquisition
    source = open_assembled(task, store, place) if is_raw else open_channel(channel)
    return source, task.job.source_grid(channel)


def _confirm_unchanged(task: Task, channel: Channel) -> None:
    """Raw tiles were confirmed when they had been read."""
    if not task.job.sample.acquisition:
        confirm_unchanged(channel)


def _shards(task: Task, store: Store) -> Iterator[tuple[Box, np.ndarray]]:
    markers, dtype = task.job.sample.markers, np.dtype(task.job.dtype)
    source, grid = _open(task, store, markers[task.marker], list(markers).index(task.marker))
    planes = stream_resampled(source, grid, _grid(task), task.region)
    return cut_shards(
        planes, source.slow_axis, task.region, layout.SHARD, dtype, store.temporary_file
    )


def _survey_factors(task: Task) -> dict[str, int]:
    """What is kept beside the image, and how much coarser it is.

    The overview is not taken from the pyramid, where rounding makes even tissue look blanked.
    """
    if task.full_resolution:
        return {}
    overviews = ["overview", "imaged"] if task.job.sample.acquisition else ["overview"]
    return {"level": PATCH, "noise": PATCH} | dict.fromkeys(overviews, task.job.overview_factor)


def _gather(task: Task, store: Store, grid: Grid, factors: dict[str, int]) -> None:
    whole = {name: np.empty(grid.coarsened(n).shape, np.float32) for name, n in factors.items()}
    for key in store.names(f"{task.scratch}/survey"):
        part = store.read_arrays(f"{task.scratch}/survey/{key}")
        for name, factor in factors.items():
            start = part["start"] // factor
            whole[name][Box(triple(start), triple(start + part[name].shape)).slices] = part[name]
    write_survey(store, task.folder, whole)


def _pyramid(task: Task, store: Store) -> Pyramid:
    channel = layout.channel_of(task.marker, list(task.job.sample.markers))
    return Pyramid(store, _prefix(task), channel)


def _prefix(task: Task) -> str:
    return layout.FULL_IMAGE if task.full_resolution else layout.IMAGE


def _grid(task: Task) -> Grid:
    return task.job.sample.grid if task.full_resolution else task.job.grid
