"""What the user may say about stained sections. `Settings` has these keys beside its own."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from plaquemap.core.blockface import Blockface, CheckMask, Mri, Pet
from plaquemap.core.places import PlaceField
from plaquemap.core.setting_types import Length, MarkerName, listed, lower

MAX_SLIDES = 5000


def _two(values: Any) -> Any:
    values = listed(values)
    if not isinstance(values, list | tuple) or len(values) not in (1, 2):
        raise ValueError("give one number, or two for y and x")
    return values[0], values[-1]


PixelSize = Annotated[tuple[Length, Length], BeforeValidator(_two)]
_Distance = Annotated[float, Field(ge=0.5, le=50_000)]
_Number = Annotated[int, Field(ge=0, lt=10**9)]


class SlideRow(BaseModel):
    """One stained section. A bare path stands for `image`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    image: PlaceField | None = None
    marker: MarkerName | None = None
    number: _Number | None = None
    """Its place in the order of cutting."""
    position_um: Annotated[float, Field(ge=-1e6, le=1e6)] | None = None
    thickness_um: _Distance | None = None
    pixel_um: PixelSize | None = None
    lost: bool = False
    batch: str = Field("", max_length=100)
    control: bool = False
    """Whether it is tissue that was stained with every batch, and no part of the brain."""
    grey_matter: PlaceField | None = None
    damage: PlaceField | None = None
    normalisation_region: PlaceField | None = None
    blockface: str | None = None
    """The file name of its photograph."""
    landmarks: PlaceField | None = None
    mirrored: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cell for key, cell in value.items() if cell is not None}
        return value if isinstance(value, cls) else {"image": value}


_Slides = Annotated[
    Annotated[PlaceField, Tag("path")]
    | Annotated[tuple[SlideRow, ...], Field(min_length=1, max_length=MAX_SLIDES), Tag("row")],
    Discriminator(lambda given: "row" if isinstance(given, list | tuple) else "path"),
]


class SeriesKeys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    slides: _Slides | None = None
    """A folder of slides, a table of them, or the rows themselves."""
    pixel_size: PixelSize | None = None
    """The same as a `voxel_size` of two numbers."""
    spacing: _Distance | None = None
    """From one slide of a marker to the next."""
    thickness: _Distance | None = None
    lost: Annotated[tuple[_Number, ...], BeforeValidator(listed)] = ()
    """The numbers of sections that should have been in the series."""
    normalise: Annotated[Literal["scale", "additive", "none"], BeforeValidator(lower)] = "scale"
    """How batches are evened out, if there are control slides or regions to go by."""
    reference_batch: str | None = None
    """By default, the one that is stained most strongly."""
    models: dict[MarkerName, PlaceField] = {}
    """The model folders of markers that `model` does not suit."""
    anchoring: PlaceField | None = None
    blockface: Blockface | None = None
    mri: Mri | None = None
    pet: Pet | None = None
    check_masks: Annotated[dict[MarkerName, CheckMask], Field(max_length=20)] = {}
