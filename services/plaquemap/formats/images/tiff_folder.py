"""A folder with one TIFF file per plane."""

from collections.abc import Iterable

from tifffile import TiffPage

from plaquemap.core.errors import InputError
from plaquemap.formats.images.plane_names import is_tiff, name_some, order_planes
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.images.tiff_layout import Address, holds_one_plane, read_voxel_um
from plaquemap.formats.images.tiff_pages import TiffPages
from plaquemap.formats.images.tiff_stack import TiffStack
from plaquemap.store.inputs import InputPath, size_of


class TiffFolder(TiffStack):
    """Opening it lists the folder and parses the first file; the others are checked as read."""

    format = "folder of TIFF planes"

    def _open(self, channel: int | None) -> None:
        entries: list[InputPath] = list(self.path.iterdir())
        if not any(is_tiff(entry.name) for entry in entries):
            self._point_inside(entries)
        names = order_planes(self.path, [entry.name for entry in entries])
        with naming_damage(self.path / names[0]):
            self._pages = TiffPages(self.path / names[0])
            if not holds_one_plane(self._pages):
                raise self._not_a_plane()
            self.voxel_um = read_voxel_um(self._pages)
        self._pages_per_file = len(self._pages)
        page = self._choose_page(channel, self._pages_per_file)
        self._set_planes([(self.path / name, page) for name in names])

    def _point_inside(self, entries: list[InputPath]) -> None:
        """The folder that was given is often the one above the images."""
        visible = sorted((entry for entry in entries if entry.name[0] != "."), key=str)
        kinds = {
            "the settings": [e for e in visible if e.suffix.lower() in (".yaml", ".yml")],
            "the table that lists the slides": [
                e for e in visible if e.suffix.lower() in (".csv", ".tsv")
            ],
            "the folder that has the planes or slides directly in it": [
                e for e in visible if e.is_dir()
            ],
        }
        offers = [
            f"{kind} ({name_some(list(map(str, found)), 3)})"
            for kind, found in kinds.items()
            if found
        ]
        if offers:
            raise InputError(f"{self.path} holds no TIFF files. Give {', or '.join(offers)}.")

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
