"""Raw tiles as the microscope wrote them: an acquisition is sections, and a section is tiles."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from plaquemap.core.geometry import Shape, Vector
from plaquemap.core.places import PlaceField


class Slant(BaseModel):
    """How far, in µm and with its sign, one step in an oblique stack moves in the section."""

    model_config = ConfigDict(frozen=True)

    x_per_frame: float
    z_per_row: float
    x_per_row: float
    y_per_column: float

    @property
    def voxel_um(self) -> Vector:
        """Of the upright stack that keeps every row, column and frame."""
        return abs(self.z_per_row), abs(self.y_per_column), abs(self.x_per_frame)

    def binned(self, voxel_um: Vector) -> Slant:
        """Once rows and columns are of that size. Frames are only added up whole."""
        depth, width, step = np.divide(voxel_um, self.voxel_um).tolist()
        return Slant(
            x_per_frame=self.x_per_frame * max(1, int(step)),
            z_per_row=self.z_per_row * depth,
            x_per_row=self.x_per_row * depth,
            y_per_column=self.y_per_column * width,
        )


class TileFile(BaseModel):
    """Enough to open one channel of a tile in another process, and to notice that it changed."""

    model_config = ConfigDict(frozen=True)

    path: PlaceField
    channel: int = 0
    part: int | None = None
    """Which tile, in a file that holds several."""
    fingerprint: str = ""
    slant: Slant | None = None
    """Only for an oblique stack. The tile is then that stack set upright."""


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
    def oblique(self) -> bool:
        return self.tiles[0].files[0].slant is not None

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
    thick: bool = False
    """Whether the sections are slabs cut from a brain, which are to be flattened and joined."""

    @property
    def voxels(self) -> int:
        """Of all tiles in all channels."""
        each = sum(int(section.shapes.prod(axis=1).sum()) for section in self.sections)
        return each * len(self.channels)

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
