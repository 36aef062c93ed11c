"""What the user may say about blockface photographs, an MRI, a PET scan and check masks."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from plaquemap.core.places import PlaceField
from plaquemap.core.setting_types import Length

_Pixel = Annotated[float, Field(ge=0, le=1e6)]
_Clicks = Annotated[tuple[tuple[_Pixel, _Pixel], ...], Field(max_length=100)]


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Blockface(_Keys):
    photographs: PlaceField
    """A folder, with each photograph's number in its name."""
    pixel_size: Length
    """In the first photograph."""
    spacing: Length
    """From one photograph to the next."""
    tissue_points: _Clicks = ()
    """Pixels (y, x) of the photograph `clicked_on`."""
    background_points: _Clicks = ()
    clicked_on: str | None = None

    @model_validator(mode="after")
    def _clicks_are_whole(self) -> Self:
        given = list(map(bool, (self.tissue_points, self.background_points, self.clicked_on)))
        if any(given) and not all(given):
            raise ValueError("give all of tissue_points, background_points and clicked_on, or none")
        return self


class Mri(_Keys):
    """A bare path stands for `image`."""

    image: PlaceField
    mask: PlaceField | None = None
    regions: PlaceField | None = None
    """Labels in the MRI's world, such as FreeSurfer's aparc+aseg.mgz."""
    region_names: PlaceField | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"image": value}


class Pet(_Keys):
    image: PlaceField
    fwhm_mm: Annotated[float, Field(ge=0.1, le=30)]


class CheckMask(_Keys):
    """One structure, drawn on two or three of the things that are registered to each other."""

    sections: PlaceField | None = None
    """A folder of masks that are named as their slides are."""
    blockface: PlaceField
    """Likewise for photographs."""
    mri: PlaceField | None = None

    @model_validator(mode="after")
    def _has_a_pair(self) -> Self:
        if not (self.sections or self.mri):
            raise ValueError("give `sections` or `mri` to compare the blockface masks with")
        return self


class Photograph(_Keys):
    name: str
    """Of its file."""
    position_um: float
