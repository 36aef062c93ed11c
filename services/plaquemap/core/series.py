"""Stained sections as understood from their files and the user's settings."""

import math

from pydantic import BaseModel, ConfigDict

from plaquemap.core.acquisition import Acquisition
from plaquemap.core.blockface import Photograph
from plaquemap.core.geometry import Grid
from plaquemap.core.places import Place, PlaceField

_FINEST_CELL_UM, _MOST_CELLS = 7.5, 2**24
_MOST_STORED_PIXELS = 2**28
_VIEW_SIDE = 1024


class Slide(BaseModel):
    """One section in one stain."""

    model_config = ConfigDict(frozen=True)

    name: str
    """Unique in its series, and safe to use in file names."""
    marker: str
    path: PlaceField
    fingerprint: str
    grid: Grid
    """One plane, whose depth has no meaning."""
    read_width: int
    """How many columns must be decoded together."""
    tiles: Acquisition | None = None
    """If it is camera tiles. Until they are stitched, `grid` is what the stage says."""
    number: int
    position_um: float
    thickness_um: float | None = None
    reach_um: tuple[float, float]
    """How far the interval for which it stands extends before and after its position."""
    batch: str = ""
    grey_matter: PlaceField | None = None
    damage: PlaceField | None = None
    normalisation_region: PlaceField | None = None
    blockface: str | None = None
    landmarks: PlaceField | None = None
    mirrored: bool | None = None


class Series(BaseModel):
    """A single slide is a series too."""

    model_config = ConfigDict(frozen=True)

    slides: tuple[Slide, ...]
    """Of all markers, by rising position."""
    controls: tuple[Slide, ...] = ()
    photographs: tuple[Photograph, ...] = ()
    """Of the blockface, by rising position."""
    lost: tuple[int, ...] = ()
    positions_known: bool
    """If not, positions and reaches count section numbers instead of µm."""
    orientation: str | None
    fingerprints: dict[str, str] = {}
    """Of every other file and folder that the settings name, by path."""
    notes: tuple[str, ...] = ()

    @property
    def markers(self) -> list[str]:
        return list(dict.fromkeys(slide.marker for slide in self.slides))

    @property
    def all_slides(self) -> tuple[Slide, ...]:
        return self.slides + self.controls

    @property
    def probes(self) -> list[Slide]:
        """Those that show how strongly their batch is stained."""
        return [*self.controls, *(slide for slide in self.slides if slide.normalisation_region)]

    def fingerprint_of(self, place: Place | None) -> str | None:
        return self.fingerprints[str(place)] if place else None


class MarkerModel(BaseModel):
    """How one marker's slides are segmented."""

    model_config = ConfigDict(frozen=True)

    source: str
    sha256: str
    pixel_um: float
    tile_side: int


class SlideLevels(BaseModel):
    """The grids on which a slide is handled. Each factor is a power of two."""

    model_config = ConfigDict(frozen=True)

    working: Grid
    """At the model's pixel size."""
    stored_factor: int
    """Of the image and the labels in the output, which for a large slide are kept coarser."""
    cell_factor: int
    """Of the tissue mask and the heatmap."""
    view_factor: int
    """Of the picture that is registered."""

    @classmethod
    def of(cls, raw: Grid, pixel_um: float, full_resolution: bool) -> SlideLevels:
        working = raw.resampled((raw.voxel_um[0], pixel_um, pixel_um))
        pixels = math.prod(working.shape)
        cell = _power_of_two(max(_FINEST_CELL_UM / pixel_um, math.sqrt(pixels / _MOST_CELLS)))
        stored = 1 if full_resolution else _power_of_two(math.sqrt(pixels / _MOST_STORED_PIXELS))
        view = max(cell, _power_of_two(max(working.shape) / _VIEW_SIDE))
        return cls(working=working, stored_factor=stored, cell_factor=cell, view_factor=view)

    @property
    def stored(self) -> Grid:
        return coarser_plane(self.working, self.stored_factor)

    @property
    def cells(self) -> Grid:
        return coarser_plane(self.working, self.cell_factor)

    @property
    def view(self) -> Grid:
        return coarser_plane(self.working, self.view_factor)

    def level_of(self, factor: int) -> int:
        """In the stored pyramid."""
        return (factor // self.stored_factor).bit_length() - 1


def plane_grid(shape: tuple[int, int], pixel_um: tuple[float, float]) -> Grid:
    return Grid((1, *shape), (1.0, *pixel_um))


def coarser_plane(grid: Grid, factor: int) -> Grid:
    """As `Grid.coarsened`, but the plane stays where it is."""
    coarse = grid.coarsened(factor)
    return Grid(coarse.shape, (1.0, *coarse.voxel_um[1:]), (0.0, *coarse.origin_um[1:]))


def _power_of_two(at_least: float) -> int:
    return 2 ** max(0, math.ceil(math.log2(at_least)))
