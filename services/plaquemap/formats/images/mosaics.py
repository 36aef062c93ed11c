"""Files that may hold several tiles, each with its place on the stage."""

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector
from plaquemap.formats.images.reader import Reader
from plaquemap.store.inputs import InputPath


class Mosaic(Reader):
    """Reads one tile."""

    starts_px: list[Vector]
    """Of all the file's tiles: z, y and x of the first voxel, from any origin."""
    follows_image_axes = True
    """False where positions are the stage's own, so that their signs must be tested."""

    def __init__(self, path: InputPath, channel: int | None, part: int | None = None) -> None:
        self._part = part
        super().__init__(path, channel)

    def _choose_part(self, starts_px: list[Vector]) -> int:
        self.starts_px = starts_px
        if self._part is None and len(starts_px) > 1:
            raise InputError(
                f"{self.path} holds {len(starts_px):,} tiles, not one image. "
                "Join them with `plaquemap stitch`, and give its image.ome.zarr."
            )
        if (self._part or 0) >= len(starts_px):
            raise InputError(f"{self.path} has no tile {self._part or 0}. Export it again.")
        return self._part or 0
