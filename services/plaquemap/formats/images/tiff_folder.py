"""A folder with one TIFF file per plane."""

from collections.abc import Iterable

from tifffile import TiffPage

from plaquemap.core.errors import InputError
from plaquemap.formats.images.plane_names import order_planes
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.images.tiff_layout import Address, holds_one_plane, read_voxel_um
from plaquemap.formats.images.tiff_pages import TiffPages
from plaquemap.formats.images.tiff_stack import TiffStack
from plaquemap.store.inputs import InputPath, size_of


class TiffFolder(TiffStack):
    """Opening it lists the folder and parses the first file; the others are checked as read."""

    format = "folder of TIFF planes"

    def _open(self, channel: int | None) -> None:
        names = order_planes(self.path, [path.name for path in self.path.iterdir()])
        with naming_damage(self.path / names[0]):
            self._pages = TiffPages(self.path / names[0])
            if not holds_one_plane(self._pages):
                raise self._not_a_plane()
            self.voxel_um = read_voxel_um(self._pages)
        self._pages_per_file = len(self._pages)
        page = self._choose_page(channel, self._pages_per_file)
        self._set_planes([(self.path / name, page) for name in names])

    def _doubtful_planes(self) -> list[Address]:
        """In a bucket each header costs a request, and an upload is never half written.

        So planes as long as the first are left to be checked when they are read.
        """
        if not self.pinned:
            return self._planes
        first, *others = self._planes
        length = size_of(first[0])
        return [first, *(plane for plane in others if size_of(plane[0]) != length)]

    def _page(self, path: InputPath, index: int, whole: bool = False) -> TiffPage:
        page = super()._page(path, index, whole)
        if len(self._pages) != self._pages_per_file:
            raise self._not_a_plane()
        return page

    def _not_a_plane(self) -> InputError:
        return InputError(
            f"{self._pages.path} is not a single plane like those that {self.path} should hold. "
            "Move it out of the folder or, if it is the stack to measure, give that file. For "
            "tiles, give --overlap."
        )

    def files(self) -> Iterable[InputPath]:
        return (path for path, _ in self._planes)
