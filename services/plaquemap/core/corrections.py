"""What a user has put right in a volume's result."""

from pydantic import BaseModel, ConfigDict

from plaquemap.core.geometry import Vector
from plaquemap.core.places import PlaceField

Landmarks = tuple[tuple[Vector, Vector], ...]
"""Each is a place in the sample and the same in the atlas, in µm."""


class Drawing(BaseModel):
    """A label image or mask over the sample."""

    model_config = ConfigDict(frozen=True)

    path: PlaceField
    fingerprint: str


class Corrections(BaseModel):
    model_config = ConfigDict(frozen=True)

    landmarks: Landmarks = ()
    annotation: Drawing | None = None
    exclude_mask: Drawing | None = None
