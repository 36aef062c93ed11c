"""What every image reader offers."""

from typing import Protocol

import numpy as np

from plaquemap.core.geometry import Box, Shape, Vector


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
