"""What every image reader offers."""

from typing import Protocol

import numpy as np

from plaquemap.core.geometry import Box, Shape, Vector, triple


class ImageSource(Protocol):
    """One channel of a 3D image. Opening it reads no pixels."""

    shape: Shape
    dtype: np.dtype
    voxel_um: Vector | None
    """Only if the file really states it."""
    orientation: str | None
    """A BrainGlobe code, only if the file really states it."""
    read_unit: Shape
    """The smallest box that can be read without decoding voxels outside it."""
    slow_axis: int
    """The axis along which the file is laid out: read along it in rising order."""

    def read(self, box: Box) -> np.ndarray:
        """The voxels of `box`, in native byte order. Raises InputError on damage or NaNs."""
        ...


class ArraySource:
    """An `ImageSource` that is already in memory."""

    voxel_um: Vector | None = None
    orientation: str | None = None
    read_unit: Shape = (1, 1, 1)
    slow_axis = 0

    def __init__(self, voxels: np.ndarray) -> None:
        self._voxels, self.shape, self.dtype = voxels, triple(voxels.shape), voxels.dtype

    def read(self, box: Box) -> np.ndarray:
        return self._voxels[box.slices]
