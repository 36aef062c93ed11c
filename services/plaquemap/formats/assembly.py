"""What the steps that assemble a raw sample keep, and the image that they amount to."""

import functools
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

from plaquemap.core.geometry import Box, Grid, Shape, Vector
from plaquemap.core.messages import Task
from plaquemap.core.source import ImageSource
from plaquemap.formats.layout import ASSEMBLY, SHARD, section_role
from plaquemap.formats.pyramid import Pyramid
from plaquemap.store.base import Store

if TYPE_CHECKING:
    from plaquemap.stitching.thick.reconstruction import Reconstruction


class StoredVolume(Pyramid):
    """An `ImageSource` of one level, made by `create_volume`."""

    voxel_um: Vector | None = None
    orientation: str | None = None
    read_unit = SHARD
    slow_axis = 0

    def __init__(self, store: Store, prefix: str) -> None:
        super().__init__(store, prefix)
        self.shape = self._level(0).shape
        self.dtype: np.dtype = self._level(0).dtype.numpy_dtype

    def write_shard(self, box: Box, voxels: np.ndarray) -> None:
        self.write(box, [voxels])


class Assembled(BaseModel):
    shape: Shape
    """Of the working grid."""
    notes: tuple[str, ...]
    cuts_um: tuple[float, ...] = ()
    """The z of each cut face in the image."""


def write_assembled(store: Store, folder: str, assembled: Assembled) -> None:
    store.write(f"{folder}/assembled.json", assembled.model_dump_json().encode())


def read_assembled(store: Store, folder: str) -> Assembled:
    return Assembled.model_validate_json(store.read(f"{folder}/assembled.json"))


def fused_prefix(folder: str, channel: int) -> str:
    return f"{folder}/fused/{channel}"


def open_section(
    store: Store, folder: str, channel: int, voxel_um: Vector
) -> tuple[ImageSource, Grid]:
    """One channel of a section's tiles, fused at the working voxel size."""
    volume = StoredVolume(store, fused_prefix(folder, channel))
    return volume, Grid(volume.shape, voxel_um)


def write_reconstruction(store: Store, folder: str, brain: Reconstruction) -> None:
    store.write_arrays(f"{folder}/reconstruction.npz", vars(brain))


def read_reconstruction(store: Store, folder: str) -> Reconstruction:
    from plaquemap.stitching.thick.reconstruction import Reconstruction  # Slow to import.

    return Reconstruction(**store.read_arrays(f"{folder}/reconstruction.npz"))


def open_assembled(task: Task, store: Store, channel: int) -> ImageSource:
    """The sample on the working grid. Markers are the first channels, and a reference the last."""
    job, acquisition = task.job, task.job.sample.acquisition
    assert acquisition

    @functools.cache
    def section(number: int) -> tuple[ImageSource, Grid]:
        return open_section(store, task.inputs[section_role(number)], channel, job.grid.voxel_um)

    if not acquisition.thick:
        return section(acquisition.sections[0].number)[0]
    from plaquemap.stitching.thick.rebuilt import RebuiltBrain

    brain = read_reconstruction(store, task.inputs[ASSEMBLY])
    return RebuiltBrain(brain, section, channel, np.dtype(acquisition.dtype))
