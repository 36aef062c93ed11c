"""What the user may say about a sample. Flags, YAML keys and Python arguments are this model."""

import difflib
from collections.abc import Mapping, Sized
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from plaquemap.core.errors import InputError
from plaquemap.core.orientation import parse_orientation
from plaquemap.core.places import Place, PlaceField
from plaquemap.core.series_settings import SeriesKeys
from plaquemap.core.setting_types import Length, MarkerName, listed, lower

MAX_MARKERS = 16


def _three(values: Any) -> Any:
    if isinstance(values, str) or not isinstance(values, Sized) or len(values) != 3:
        raise ValueError("give three numbers, for z, y and x, like [5, 1.8, 1.8]")
    return values


def _fraction_of_a_tile(overlap: float) -> float:
    if not 0 < overlap <= 0.6:
        raise ValueError("give a fraction above 0 and up to 0.6, such as 0.1 for 10%")
    return overlap


_Count = Annotated[int, Field(gt=0)]
VoxelSize = Annotated[tuple[Length, Length, Length], BeforeValidator(_three)]
BlockSize = Annotated[tuple[_Count, _Count, _Count], BeforeValidator(_three)]
ChannelIndex = Annotated[int, Field(ge=0)]
Hemisphere = Annotated[Literal["left", "right", "both"], BeforeValidator(lower)]


class MarkerInput(BaseModel):
    """Where one of several markers is. A bare path stands for `image`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    image: PlaceField | None = None
    """The sample's `image` if left out."""
    channel: ChannelIndex | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"image": value} if isinstance(value, str | Path) else value


class Settings(SeriesKeys):
    """Lengths are µm, axes are z, y, x, and channels count from 0."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    image: PlaceField | None = None
    channel: ChannelIndex | None = None
    """Needed if the image has several."""
    marker: MarkerName = "plaque"
    markers: dict[MarkerName, MarkerInput] = Field(default={}, max_length=MAX_MARKERS)
    """In place of `channel` and `marker`, for a sample with several stains."""
    reference: PlaceField | None = None
    reference_channel: ChannelIndex | None = None
    """A channel of `reference`, or of `image` if there is no `reference`."""
    reference_voxel_size: VoxelSize | None = None
    reference_planes: _Count | None = None
    planes: _Count | None = None
    """How many there should be along z, since planes lost from either end leave no gap."""
    voxel_size: VoxelSize | None = None
    orientation: Annotated[str, AfterValidator(parse_orientation)] | None = None
    atlas: Annotated[str, Field(min_length=1)] | None = None
    hemisphere: Hemisphere | None = None
    model: Annotated[str, Field(min_length=1)] = "default"
    precision: Annotated[Literal["fastest", "fp32"], BeforeValidator(lower)] = "fastest"
    tissue: Annotated[Literal["find", "all"], BeforeValidator(lower)] = "find"
    """`all` takes every voxel as tissue, for a crop whose dim parts look like its surround."""
    overlap: Annotated[float, AfterValidator(_fraction_of_a_tile)] | None = None
    destripe: Annotated[Literal["x", "y"], BeforeValidator(lower)] | None = None
    thick_sections: _Count | None = None
    """How many there are, without lost ones. The image is then a .vsr, or a folder of them."""
    sheet_angle: Annotated[float, Field(ge=5, le=175)] | None = None
    """Between an oblique stack's frames and its scan, in degrees. Overrules stored transforms."""
    workers: _Count | None = None
    """None is as many as cores and memory allow."""
    block_size: BlockSize | None = None
    exclude_regions: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    landmarks: PlaceField | None = None
    annotation: PlaceField | None = None
    exclude_mask: PlaceField | None = None
    full_resolution: bool = False

    @property
    def corrections(self) -> dict[str, Place]:
        """The files of those that are given, by key."""
        keys = "landmarks", "annotation", "exclude_mask"
        return {key: place for key in keys if (place := getattr(self, key))}

    @property
    def marker_images(self) -> list[Place | None]:
        return [marker.image or self.image for marker in self.markers.values()] or [self.image]

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.markers and (self.channel is not None or self.marker != "plaque"):
            raise ValueError("With `markers`, leave out `channel` and `marker`")
        if len({name.lower() for name in self.markers}) < len(self.markers):
            raise ValueError(
                "Marker names become file names, so they must differ by more than case"
            )
        if None in self.marker_images and not self.slides:
            raise ValueError("No image is named. Give `image`, or one for each of `markers`")
        if self.reference is None and self.reference_voxel_size:
            raise ValueError("`reference_voxel_size` needs a `reference`")
        if self.reference is None and self.reference_planes:
            raise ValueError("`reference_planes` needs a `reference`")
        if self.reference_channel is not None and not (self.reference or self.image):
            raise ValueError("`reference_channel` needs a `reference` or an `image`")
        if self.atlas is None and (self.landmarks or self.annotation):
            raise ValueError("`landmarks` and `annotation` correct an atlas's fit. Give --atlas")
        if self.atlas is None and self.exclude_regions:
            raise ValueError("Regions can only be excluded with an atlas. Give --atlas")
        return self


def parse_settings(values: Mapping[str, Any]) -> Settings:
    """Validate what a user wrote. Every mistake is named in one InputError."""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem) for problem in error.errors()[:5])
        raise InputError(" ".join(problems)) from None


def _nested_keys(setting: str) -> list[str]:
    kind: TypeAdapter = TypeAdapter(Settings.model_fields[setting].annotation or str)
    models = kind.json_schema().get("$defs", {}).values()
    return [key for model in models for key in model.get("properties", ())]


def _explain(problem: Mapping[str, Any]) -> str:
    names = [part for part in problem["loc"] if isinstance(part, str) and part != "[key]"]
    reason = problem["msg"].removeprefix("Value error, ")
    if not names:
        return f"{reason}."
    key = ".".join(names)[:80]
    if problem["type"] == "extra_forbidden":
        known = list(Settings.model_fields) if len(names) == 1 else _nested_keys(names[0])
        known.sort(key=SeriesKeys.model_fields.__contains__)
        close = difflib.get_close_matches(names[-1][:80], known, n=1)
        cure = f"Did you mean `{close[0]}`?" if close else f"Choose from {', '.join(known)}."
        return f"There is no setting `{key}`. {cure}"
    return f"`{key}` cannot be {problem['input']!r:.80}: {reason[0].lower()}{reason[1:]}."
