"""Nikon ND2 files."""

import weakref

import nd2
import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Vector
from plaquemap.formats.images.mosaics import Mosaic
from plaquemap.formats.images.reader import damaged, refuse_time_series
from plaquemap.formats.images.units import stated_voxel_um
from plaquemap.store.inputs import open_binary


class Nd2(Mosaic):
    format = "ND2"
    follows_image_axes = False

    def _open(self, channel: int | None) -> None:
        weakref.finalize(self, (stored := open_binary(self.path)).close)
        self._file = file = nd2.ND2File(stored)  # type: ignore[arg-type]
        weakref.finalize(self, file.close)
        sizes = file.sizes
        refuse_time_series(self.path, sizes.get("T", 1))
        if file.is_legacy or set(sizes) - set("PZCYX"):
            raise InputError(f"{self.path} is not a plain, grey z stack. Export it as OME-TIFF.")
        self._choose(channel, file.attributes.channelCount or 1)
        self.shape = sizes.get("Z", 1), sizes["Y"], sizes["X"]
        self.read_unit, self.dtype = (1, *self.shape[1:]), file.dtype
        volume = (file.metadata.channels or [])[0].volume
        x, y, z = np.multiply(volume.axesCalibration, volume.axesCalibrated)
        # A single plane has no spacing to state.
        self.voxel_um = stated_voxel_um([z if "Z" in sizes else y, y, x], ["um"] * 3)
        part = self._choose_part(self._stage_px(volume))
        loops = enumerate(file.loop_indices or [{}])
        self._frames = [frame for frame, loop in loops if loop.get("P", 0) == part]

    def _stage_px(self, volume: nd2.structures.Volume) -> list[Vector]:
        loops = [loop for loop in self._file.experiment if loop.type == "XYPosLoop"]
        if not loops or loops[0].count == 1:
            return [(0.0, 0.0, 0.0)]
        if not volume.axesCalibrated[0]:
            raise InputError(
                f"{self.path} states no pixel size to place its tiles by. Calibrate it."
            )
        camera_to_stage = np.reshape(volume.cameraTransformationMatrix, (2, 2))
        stage_um = np.array([point.stagePositionUm for point in loops[0].parameters.points])
        camera_um = np.linalg.solve(camera_to_stage, stage_um[:, :2].T).T
        places = np.column_stack([camera_um, stage_um[:, 2]]) / volume.axesCalibration
        flat = self.shape[0] == 1  # Then z is only where each tile was in focus.
        return [(0.0 if flat else z, y, x) for x, y, z in places.tolist()]

    def verify(self) -> None:
        # The library gives a black frame in place of one that was never taken.
        taken = self._file.attributes.sequenceCount
        if self._frames[-1] >= taken:
            raise damaged(self.path, f"the acquisition stopped after {taken:,} frames")

    def _read(self, box: Box) -> np.ndarray:
        voxels = np.empty(box.shape, self.dtype)
        for plane, frame in zip(voxels, self._frames[box.slices[0]], strict=True):
            stored = self._file.read_frame(frame).reshape(-1, *self.shape[1:])
            plane[:] = stored[(self.channel, *box.slices[1:])]
        return voxels
