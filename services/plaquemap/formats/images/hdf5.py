"""HDF5 containers, read without following a link out of their folder."""

import weakref
from collections.abc import Collection

import h5py
import hdf5plugin  # noqa: F401 (registers LZ4, which Imaris 9.7 and later write)

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Shape, triple
from plaquemap.store.inputs import InputPath, open_binary


class Container:
    def __init__(self, path: InputPath, partitions: Collection[str] = ()) -> None:
        """`partitions` name the files beside it that it may link to."""
        self._path, self._partitions = path, partitions
        self.root = h5py.File(stored := open_binary(path))
        weakref.finalize(self, stored.close)
        weakref.finalize(self, self.root.close)

    def __getitem__(self, name: str) -> h5py.Group | h5py.Dataset:
        node, parts = self.root, name.strip("/").split("/")
        for depth, part in enumerate(parts, 1):
            link = node.get(part, getlink=True)
            if isinstance(link, h5py.ExternalLink) and link.filename in self._partitions:
                self._linked = Container(self._path.with_name(link.filename))
                return self._linked["/".join([link.path, *parts[depth:]])]
            if link is None:
                raise InputError(f"{self._path} lacks {name}. Export it again, whole.")
            if not isinstance(link, h5py.HardLink):
                raise self._elsewhere()
            node = node[part]
        if isinstance(node, h5py.Dataset) and (node.external or node.is_virtual):
            raise self._elsewhere()
        return node

    def _elsewhere(self) -> InputError:
        return InputError(f"{self._path} keeps its pixels in other files. Export it as one file.")


def read_unit(dataset: h5py.Dataset, shape: Shape) -> Shape:
    return triple(map(min, dataset.chunks or (1, 1, shape[2]), shape, strict=True))
