"""A folder with one TIFF file per plane."""

from collections.abc import Iterable
from pathlib import Path

from tifffile import TiffPage

from plaquemap.core.errors import InputError
from plaquemap.formats.images.plane_names import order_planes
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.images.tiff_layout import read_layout, read_voxel_um
from plaquemap.formats.images.tiff_pages import TiffPages
from plaquemap.formats.images.tiff_stack import TiffStack


class TiffFolder(TiffStack):
    """Opening it lists the folder and parses the first file; the others are checked as read."""

    format = "folder of TIFF planes"

    def _open(self, channel: int | None) -> None:
        names = order_planes(self.path, [path.name for path in self.path.iterdir()])
        with naming_damage(self.path / names[0]):
            self._pages = TiffPages(self.path / names[0])
            if not self._holds_one_plane():
                raise self._not_a_plane()
            self.voxel_um = read_voxel_um(self._pages)
        self._pages_per_file = len(self._pages)
        page = self._choose_page(channel, self._pages_per_file)
        self._set_planes([(self.path / name, page) for name in names])

    def _holds_one_plane(self) -> bool:
        # A plane of an OME-TIFF set describes the whole set, or nothing.
        if len(self._pages) == 1 and self._pages.first.is_ome:
            return True
        sizes = read_layout(self._pages).sizes
        return (sizes["Z"], sizes["C"]) == (1, len(self._pages))

    def _page(self, path: Path, index: int) -> TiffPage:
        page = super()._page(path, index)
        if len(self._pages) != self._pages_per_file:
            raise self._not_a_plane()
        return page

    def _not_a_plane(self) -> InputError:
        return InputError(
            f"{self._pages.path} is not a single plane like those that {self.path} should hold. "
            "Move it out of the folder or, if it is the stack to measure, give that file."
        )

    def _files(self) -> Iterable[Path]:
        return (path for path, _ in self._planes)
