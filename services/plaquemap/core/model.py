"""A detector as it is stored: a network and a card that says how to use it."""

import hashlib
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from plaquemap.core.chen2023 import Chen2023
from plaquemap.core.geometry import Vector
from plaquemap.core.levels import MODEL_VOXEL_UM
from plaquemap.core.setting_types import Length
from plaquemap.core.settings import VoxelSize

SCORE_STEPS = 255
"""Probabilities are kept in whole steps, one byte a voxel."""

Method = Literal["default", "chen2023"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TrainingData(_Record):
    """What a model learnt from."""

    labels: Literal["boxes", "masks"]
    blocks: tuple[str, ...]
    held_out: tuple[str, ...]
    """Those of the blocks on which the threshold was picked and the scores were taken."""
    objects: int
    median_box_um: Vector
    sha256: str
    """Of the images and labels."""
    seed: int


class Validation(_Record):
    """Of `run` on the held-out blocks, before the network had seen them."""

    objects: int
    found: int
    precision: float
    recall: float
    f1: float
    dice: float
    """Against the masks or, where there are only boxes, the outlines that those imply."""


class ModelCard(_Record):
    format_version: Literal[1, 2] = 1
    """2 if it was learnt from labels."""
    method: Method = "default"
    voxel_um: Length | VoxelSize = MODEL_VOXEL_UM
    """One size for all axes, or z, y and x."""
    normalisation: Literal["asinh-local-background", "asinh-steady-noise"] = (
        "asinh-local-background"
    )
    least_voxels: int = Field(6, ge=1)
    """Smaller objects are dropped."""
    least_score: float = Field(0.95, ge=0.1, le=1)
    """Objects whose highest probability is lower are dropped, unless they are bright streaks."""
    streak_score: float = Field(0.77, ge=0.5, le=1)
    """The network is seldom sure of a deposit that is smeared along z, which is like a vessel."""
    streak_contrast: float = Field(20.0, gt=0)
    """How bright a streak must be for that lower score, in deviations of the noise."""
    trained_on: str = ""
    data: TrainingData | None = None
    scores: Validation | None = None
    chen2023: Chen2023 | None = None

    @model_validator(mode="after")
    def _has_its_methods_settings(self) -> Self:
        if (self.method == "chen2023") != (self.chen2023 is not None):
            raise ValueError("the method chen2023, and no other, has a `chen2023` entry")
        return self

    @property
    def voxel_size(self) -> Vector:
        size = self.voxel_um
        return size if isinstance(size, tuple) else (size, size, size)


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: bytes
    """ONNX. It takes `cells`, (n, z, y, x, 64) codes of normalised voxels. It gives `index`, the
    flat places of the k cells that may hold deposit, and their (k, 128) `logits`: mask, then core.
    For chen2023 it holds the graphs of `segmentation.chen2023.graphs` instead.
    """

    @property
    def sha256(self) -> str:
        # What a card of version 1 lacks is left out, so that its runs stay up to date.
        implied = {"method"} if self.card.method == "default" else None
        card = self.card.model_dump_json(exclude=implied, exclude_none=True).encode()
        return hashlib.sha256(card + self.network).hexdigest()
