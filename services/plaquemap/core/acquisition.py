"""Raw tiles as the microscope wrote them: an acquisition is sections, and a section is tiles."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from plaquemap.core.geometry import Shape, Vector
from plaquemap.core.places import PlaceField


class TileFile(BaseModel):
    """Enough to open one channel of a tile in another process, and to notice that it changed."""

    model_config = ConfigDict(frozen=True)

    path: PlaceField
    channel: int = 0
    part: int | None = None
    """Which tile, in a file that holds several."""
    fingerprint: str = ""


class Tile(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    shape: Shape
    """As stored. A camera picture is one plane."""
    stage_px: Vector
    """Where the stage says that its first voxel lies, in the acquisition's voxels."""
    files: tuple[TileFile, ...]
    """One for each channel of the acquisition."""


class Section(BaseModel):
    """Tiles that were imaged without moving the tissue. An intact brain is one section."""

    model_config = ConfigDict(frozen=True)

    number: int = 1
    """Its place in the order of cutting. A gap is a lost section."""
    tiles: tuple[Tile, ...]

    @property
    def stage_px(self) -> np.ndarray:
        return np.array([tile.stage_px for tile in self.tiles])

    @property
    def shapes(self) -> np.ndarray:
        return np.array([tile.shape for tile in self.tiles])


class Acquisition(BaseModel):
    model_config = ConfigDict(frozen=True)

    path: PlaceField
    layout: str
    """Where the positions came from, in words for the user."""
    sections: tuple[Section, ...]
    channels: tuple[str, ...]
    """Their names. Colour tiles have red, green and blue."""
    dtype: str
    voxel_um: Vector | None
    """None if neither the files nor the user state it. A single plane is as deep as a pixel."""

    @property
    def rgb(self) -> bool:
        return self.channels == RGB

    @property
    def fill(self) -> int:
        """What stands where no tile lies. A colour camera sees bare glass as white."""
        return 255 if self.rgb and self.dtype == "uint8" else 0

    @property
    def matching_order(self) -> list[int]:
        """The channels on which to try a seam. A camera's green has most of the detail."""
        return [1] if self.rgb else list(range(len(self.channels)))


RGB = ("red", "green", "blue")
