"""The settings of Chen 2023's method, as a model's card holds them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

_SIGMA = 2.0
_ANCHORS = (6.0, 8.0, 11.0, 15.0, 20.0, 28.0)
TYPICAL_SIDE = 13.0
"""In voxels: the geometric middle of the paper's anchors."""

_Scale = Annotated[float, Field(ge=0.1, le=1)]
Output = Literal["fuse", "keep"]


class Chen2023(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    scale: tuple[_Scale, _Scale, _Scale] = (1.0, 1.0, 1.0)
    """Along each axis, the objects' size in voxels over that of the paper's plaques."""
    output: Output = "fuse"
    """Whether the HRNet's features come from all its branches, or from the finest only."""
    otsu: Literal["response", "neighbourhood", "intensity"] = "response"
    """What Otsu's method is given beside intensity: the peak response, a local mean, or nothing."""
    least_contrast: float = Field(0.0, ge=0)
    """Boxes that stay dimmer once smoothed, in deviations of the noise, hold only background."""

    @property
    def sigma(self) -> list[float]:
        return [_SIGMA * along for along in self.scale]

    @property
    def anchors(self) -> list[list[float]]:
        """The sides of each anchor, in voxels."""
        return [[side * along for along in self.scale] for side in _ANCHORS]
