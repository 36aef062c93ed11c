"""Imaris 5.5 files (.ims). Measurements use the finest level."""

import h5py
import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Vector, triple
from plaquemap.formats.images.hdf5 import Container, read_unit
from plaquemap.formats.images.reader import Reader, damaged, refuse_time_series
from plaquemap.formats.images.units import stated_voxel_um


class Imaris(Reader):
    format = "Imaris"

    def _open(self, channel: int | None) -> None:
        self._file = Container(self.path)
        if int(_text(self._file.root, "NumberOfDataSets") or 1) > 1:
            raise InputError(f"{self.path} holds several images. Save each in a file of its own.")
        level = "DataSet/ResolutionLevel 0"
        refuse_time_series(self.path, len(self._file[level]))
        self._choose(channel, len(self._file[f"{level}/TimePoint 0"]))
        group = f"{level}/TimePoint 0/Channel {self.channel}"
        self._data = self._file[f"{group}/Data"]
        # The array is padded to whole chunks.
        self.shape = triple(int(_text(self._file[group], f"ImageSize{axis}")) for axis in "ZYX")
        if np.greater(self.shape, self._data.shape).any():
            raise damaged(self.path, "it holds fewer voxels than its header says")
        self.dtype = self._data.dtype.newbyteorder("=")
        self.read_unit = read_unit(self._data, self.shape)
        self.voxel_um = self._stated_voxel(self._file["DataSetInfo/Image"])

    def _read(self, box: Box) -> np.ndarray:
        return self._data[box.slices].astype(self.dtype, copy=False)

    def _stated_voxel(self, info: h5py.Group) -> Vector | None:
        """The extents run from the first voxel's near face to the last one's far face."""
        low, high = (
            np.array([float(_text(info, f"Ext{end}{axis}") or "nan") for axis in (2, 1, 0)])
            for end in ("Min", "Max")
        )
        voxel_um = stated_voxel_um((high - low) / self.shape, [_text(info, "Unit")] * 3)
        return None if voxel_um == (1, 1, 1) else voxel_um  # What converters write, knowing none.


def _text(node: h5py.Group, name: str) -> str:
    """Imaris stores text as arrays of single bytes, and a few counts as numbers."""
    value = np.atleast_1d(node.attrs.get(name, b""))
    if value.dtype.kind != "S":
        return str(value[0])
    return b"".join(value).decode("latin-1").replace("Â", "")  # µ, in UTF-8 or in Latin-1
