"""A segmenter of stained sections as it is stored, and the card that says how to use it."""

import hashlib
import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from plaquemap.core.errors import InputError
from plaquemap.core.model import SCORE_STEPS

StainMethod = Literal["default", "ihcnet", "forest"]
SectionLabels = Literal["boxes", "masks", "scribbles"]

WINDOWS: dict[StainMethod, tuple[int, int]] = {
    "default": (448, 32),
    "ihcnet": (200, 2),
    "forest": (448, 32),
}
"""The side of the tile that each method scores, and the halo that it sees around that."""
_NEAR_ENOUGH = 0.12
_MOST_ENLARGED = 3
_RESOLVING_UM = 8


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Threshold(_Record):
    """The probability from which the marked area equals the true one, at one pixel size."""

    pixel_um: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    probability: Annotated[float, Field(gt=0, le=1)]


class SectionData(_Record):
    """What a model learnt from."""

    labels: SectionLabels
    images: tuple[str, ...]
    held_out: tuple[str, ...]
    sha256: str
    """Of the images and labels."""
    seed: int


class PixelScores(_Record):
    """Over the labelled pixels of the held-out images, at the card's threshold."""

    precision: float
    recall: float
    dice: float
    roc_auc: float
    load_bias: float


class StainCard(_Record):
    format_version: Literal[2] = 2
    kind: Literal["sections"] = "sections"
    method: StainMethod
    thresholds: tuple[Threshold, ...] = Field(min_length=1)
    """From the finest pixel size that the model knows to the coarsest."""
    trained_on: str = ""
    class_weight: float | None = None
    """Of the forest: how much more a pixel of deposit weighs than one of background."""
    data: SectionData | None = None
    scores: PixelScores | None = None

    @model_validator(mode="after")
    def _sizes_rise(self) -> Self:
        if (np.diff([point.pixel_um for point in self.thresholds]) <= 0).any():
            raise ValueError("`thresholds` must be listed by rising pixel size")
        return self

    @property
    def core(self) -> int:
        return WINDOWS[self.method][0]

    @property
    def halo(self) -> int:
        return WINDOWS[self.method][1]

    @property
    def window(self) -> int:
        return self.core + 2 * self.halo

    def working_pixel_um(self, pixel_um: float) -> float:
        """The pixel size at which a slide is segmented: its own or a multiple, where those suit."""
        finest, coarsest = self.thresholds[0].pixel_um, self.thresholds[-1].pixel_um
        if pixel_um > _MOST_ENLARGED * coarsest:
            raise InputError(
                f"Pixels of {pixel_um:g} µm are too coarse for this model, which learnt at "
                f"{coarsest:g} µm. Check the pixel size, or train on images like these."
            )
        wanted = min(max(pixel_um, finest), coarsest)
        multiple = pixel_um * max(1, round(wanted / pixel_um))
        return multiple if math.isclose(multiple, wanted, rel_tol=_NEAR_ENOUGH) else wanted

    def threshold_at(self, pixel_um: float) -> int:
        """The least score of a pixel of deposit."""
        sizes, levels = zip(*((t.pixel_um, t.probability) for t in self.thresholds), strict=True)
        return max(1, round(np.interp(np.log(pixel_um), np.log(sizes), levels) * SCORE_STEPS))

    def notes(self, pixel_um: float) -> list[str]:
        if pixel_um <= _RESOLVING_UM:
            return []
        return [
            f"At {pixel_um:g} µm a pixel, threads and small deposits do not show and neighbours "
            "merge. Counts mean little, and loads compare only with others at this pixel size."
        ]


@dataclass(frozen=True)
class StainModel:
    card: StainCard
    network: bytes
    """ONNX. It takes `pixels`, (n, window, window, 3) bytes of RGB, and gives `scores`,
    (n, core, core) bytes. For the forest it holds `segmentation.stains.forest.NODE`s instead.
    """

    @property
    def sha256(self) -> str:
        card = self.card.model_dump_json(exclude_none=True).encode()
        return hashlib.sha256(card + self.network).hexdigest()
