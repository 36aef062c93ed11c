"""A sample as understood from its files and the user's settings."""

from pydantic import BaseModel, ConfigDict

from plaquemap.core.acquisition import Acquisition
from plaquemap.core.geometry import Grid, Shape
from plaquemap.core.places import PlaceField


class Channel(BaseModel):
    """Enough to open one channel again in another process, and to notice that it changed."""

    model_config = ConfigDict(frozen=True)

    path: PlaceField
    index: int
    grid: Grid
    fingerprint: str
    dtype: str
    read_unit: Shape
    slow_axis: int
    """These two are the `ImageSource`'s, so that reading can be planned without the files."""
    stated_orientation: str | None
    """What the file says, which the user may have overruled."""


class Sample(BaseModel):
    model_config = ConfigDict(frozen=True)

    markers: dict[str, Channel]
    """By marker name, all on one grid. The names are safe to use in file names."""
    reference: Channel | None
    """Covers the same extent from the same corner, perhaps at another voxel size."""
    orientation: str | None
    acquisition: Acquisition | None = None
    """The raw tiles that it is assembled from. Their channels are the markers and the reference."""

    @property
    def is_cut(self) -> bool:
        """Whether it has cut faces inside it."""
        return bool(self.acquisition and self.acquisition.sections[1:])

    @property
    def grid(self) -> Grid:
        return next(iter(self.markers.values())).grid
