"""A detector as it is stored: a network and a card that says how to use it."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from plaquemap.core.levels import MODEL_VOXEL_UM

SCORE_STEPS = 255
"""Probabilities are kept in whole steps, one byte a voxel."""


class ModelCard(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    voxel_um: float = Field(MODEL_VOXEL_UM, gt=0)
    normalisation: Literal["asinh-local-background"] = "asinh-local-background"
    least_voxels: int = Field(6, ge=1)
    """Smaller objects are dropped."""
    least_score: float = Field(0.98, ge=0.5, le=1)
    """Objects whose highest probability is lower are dropped, unless they are bright streaks."""
    streak_score: float = Field(0.9, ge=0.5, le=1)
    """The network is seldom sure of a deposit that is smeared along z, which is like a vessel."""
    streak_contrast: float = Field(20.0, gt=0)
    """How bright a streak must be for that lower score, in deviations of the noise."""
    trained_on: str = ""


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: bytes
    """ONNX. It takes `cells`, (n, z, y, x, 64) codes of normalised voxels. It gives `index`, the
    flat places of the k cells that may hold deposit, and their (k, 128) `logits`: mask, then core.
    """

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.card.model_dump_json().encode() + self.network).hexdigest()
