"""Setting an oblique stack upright. Its frames are tilted about their rows, and move along x."""

import math

import numpy as np

from plaquemap.core.acquisition import Slant
from plaquemap.core.geometry import Box, Grid, Shape, Vector, triple
from plaquemap.core.resampling import axis_weights
from plaquemap.core.sharding import to_dtype
from plaquemap.core.source import ImageSource


def upright_shape(stack: Shape, slant: Slant, step_um: float) -> Shape:
    """For a stack of (frames, rows, columns), with voxels of `step_um` along x."""
    frames, rows, columns = stack
    length_um = frames * abs(slant.x_per_frame) + (rows - 1) * abs(slant.x_per_row)
    return rows, columns, math.ceil(length_um / step_um - 1e-6)


def corner_um(stack: Shape, slant: Slant) -> Vector:
    """Where the upright stack's first voxel lies, from the first pixel of the first frame."""
    frames, rows, columns = (n - 1 for n in stack)
    x = min(0.0, frames * slant.x_per_frame) + min(0.0, rows * slant.x_per_row)
    return min(0.0, rows * slant.z_per_row), min(0.0, columns * slant.y_per_column), x


def binned(stack: Shape, slant: Slant, voxel_um: Vector) -> tuple[Grid, Grid]:
    """The grid of a stack's frames, rows and columns, and the one that has `slant.binned`."""
    fine, coarse = slant.voxel_um, slant.binned(voxel_um).voxel_um
    own = Grid(stack, (fine[2], fine[0], fine[1]))
    return own, own.resampled((coarse[2], coarse[0], coarse[1]))


def blur_variance(slant: Slant, step_um: float) -> float:
    """In square voxels along x, beyond a voxel's own: that of a frame, and of the slanted rows."""
    return min(0.25, (slant.x_per_frame**2 + slant.x_per_row**2) / step_um**2 / 12)


class Deskewed:
    """An `ImageSource`. The wedges at either end, which no frame reached, are 0."""

    slow_axis = 2
    orientation: str | None = None

    def __init__(self, stack: ImageSource, slant: Slant, step_um: float) -> None:
        self._stack, self._slant, self._step_um = stack, slant, step_um
        self.shape = upright_shape(stack.shape, slant, step_um)
        self.dtype = stack.dtype
        self.voxel_um: Vector | None = (*slant.voxel_um[:2], step_um)
        frames, rows, columns = stack.read_unit
        self.read_unit = rows, columns, frames

    def read(self, box: Box) -> np.ndarray:
        frame_um, count = abs(self._slant.x_per_frame), self._stack.shape[0]
        # In frames, for each depth: the centre of the box's first voxel.
        firsts = ((box.start[2] + 0.5) * self._step_um - self._row_starts_um(box)) / frame_um - 0.5
        stride = self._step_um / frame_um
        start = max(0, math.floor(firsts.min() - stride) - 1)
        stop = min(count, math.ceil(firsts.max() + box.shape[2] * stride) + 2)
        upright = np.zeros(box.shape, self.dtype)
        if start >= stop:
            return upright
        stack = self._forwards(Box((start, *box.start[:2]), (stop, *box.stop[:2])))
        frames = Grid((stop - start, 1, 1), (1.0, 1.0, 1.0), (start, 0.0, 0.0))
        for depth, first in enumerate(firsts):
            centres = first + stride * np.arange(box.shape[2])
            begin, end = np.searchsorted(centres, [-0.5, count - 0.5])
            if begin < end:
                voxels = Grid((end - begin, 1, 1), (stride, 1.0, 1.0), (centres[begin], 0.0, 0.0))
                moved = axis_weights(frames, voxels, 0) @ stack[:, depth].astype(np.float32)
                upright[depth, :, begin:end] = to_dtype(moved, self.dtype).T
        return upright

    def _row_starts_um(self, box: Box) -> np.ndarray:
        starts = np.arange(self.shape[0]) * self._slant.x_per_row
        starts -= starts.min()
        return (starts if self._slant.z_per_row > 0 else starts[::-1])[box.slices[0]]

    def _forwards(self, box: Box) -> np.ndarray:
        """A box of the stack as it would be if frames, rows and columns ran along +x, +z and +y."""
        steps = self._slant.x_per_frame, self._slant.z_per_row, self._slant.y_per_column
        backwards, shape = np.less(steps, 0), np.array(self._stack.shape)
        start = np.where(backwards, shape - box.stop, box.start)
        stored = Box(triple(start.tolist()), triple((start + box.shape).tolist()))
        return np.flip(self._stack.read(stored), tuple(np.flatnonzero(backwards).tolist()))
