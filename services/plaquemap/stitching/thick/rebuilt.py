"""The rebuilt brain as an image, warped from the sections box by box."""

from collections.abc import Callable

import numpy as np

from plaquemap.core.geometry import Box, Grid, Vector
from plaquemap.core.sharding import to_dtype
from plaquemap.core.source import ImageSource
from plaquemap.stitching.thick.flattening import flatten
from plaquemap.stitching.thick.reconstruction import Reconstruction

_READ_SIDE = 256


class RebuiltBrain:
    """One channel, as an `ImageSource`. It is 0 wherever nothing was imaged."""

    orientation: str | None = None
    slow_axis = 0

    def __init__(
        self,
        reconstruction: Reconstruction,
        open_section: Callable[[int], tuple[ImageSource, Grid]],
        channel: int,
        dtype: np.dtype,
        calibrate: bool = True,
    ) -> None:
        """`open_section` takes a section's number. `calibrate` evens out brightness by depth."""
        self._brain, self._open_section = reconstruction, open_section
        self._channel, self._calibrate = channel, calibrate
        self.shape, self.dtype = reconstruction.grid.shape, np.dtype(dtype)
        self.voxel_um: Vector | None = reconstruction.grid.voxel_um
        # Thinner reads would fetch the same voxels of an uneven section again and again.
        planes = np.median(np.diff(reconstruction.bounds_um)) / reconstruction.grid.voxel_um[0]
        self.read_unit = (max(1, round(planes)), _READ_SIDE, _READ_SIDE)

    def read(self, box: Box) -> np.ndarray:
        brain = self._brain
        voxels = np.zeros(box.shape, self.dtype)
        z_um = np.arange(box.start[0], box.stop[0]) * brain.grid.voxel_um[0]
        for index, (start, stop) in enumerate(brain.bounds_um):
            planes = (z_um >= start) & (z_um < stop)
            if planes.any():
                # On the face itself, a voxel is half surround.
                inset = min(brain.grid.voxel_um[0], stop - start) / 2
                shares = (z_um[planes].clip(start + inset, stop - inset) - start) / (stop - start)
                voxels[planes] = to_dtype(self._warped(index, box, shares), self.dtype)
        return voxels

    def _warped(self, index: int, box: Box, shares: np.ndarray) -> np.ndarray:
        brain = self._brain
        source, grid = self._open_section(int(brain.numbers[index]))
        ends = brain.ends_um[index]
        flat = flatten(source.read, grid, ends, brain.lattice, brain.grid, box, shares)
        if self._calibrate:
            dark = brain.dark[index, self._channel]
            for plane, gain in zip(flat, brain.gains_at(index, self._channel, shares), strict=True):
                evened = (plane - dark) * gain + dark
                if self.dtype.kind == "u":  # Amplified noise must not pass for "not imaged".
                    evened = np.maximum(evened, 1)
                np.copyto(plane, evened, where=plane != 0)
        return flat
