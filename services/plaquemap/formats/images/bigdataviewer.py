"""BigDataViewer's XML and HDF5, as mesoSPIM and BigStitcher write them."""

from collections.abc import Iterable

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, triple
from plaquemap.formats.images.bigdataviewer_xml import read_data_set
from plaquemap.formats.images.hdf5 import Container, read_unit
from plaquemap.formats.images.mosaics import Mosaic
from plaquemap.store.inputs import InputPath

_SIGNED = ("int16", b"int16")


class BigDataViewer(Mosaic):
    format = "BigDataViewer"

    def _open(self, channel: int | None) -> None:
        stated = read_data_set(self.path)
        self._names = stated.files
        views = {(view.tile, view.channel): view for view in stated.views}
        tiles, channels = (sorted(set(numbers)) for numbers in zip(*views, strict=True))
        self._choose(channel, len(channels))
        wanted = channels[self.channel]
        if lacking := [tile for tile in tiles if (tile, wanted) not in views]:
            raise InputError(
                f"{self.path} lacks channel {wanted} of tile {lacking[0]}. Restore it."
            )
        part = self._choose_part([views[tile, wanted].start_px for tile in tiles])
        view = views[tiles[part], wanted]
        self._file = Container(self.path.with_name(self._names[0]), self._names[1:])
        setup = f"s{view.setup:02d}"
        self._data = self._file[f"t{view.time:05d}/{setup}/0/cells"]
        self.shape, self.voxel_um = triple(self._data.shape), view.voxel_um
        self.read_unit = read_unit(self._data, self.shape)
        self.dtype = self._data.dtype.newbyteorder("=")
        # Java has no unsigned numbers. Only newer files can say that theirs really are signed.
        if self.dtype == np.int16 and self._file[setup].attrs.get("dataType") not in _SIGNED:
            self.dtype = np.dtype(np.uint16)

    def _read(self, box: Box) -> np.ndarray:
        return self._data[box.slices].astype(self.dtype, copy=False)

    def files(self) -> Iterable[InputPath]:
        return [self.path, *(self.path.with_name(name) for name in self._names)]
