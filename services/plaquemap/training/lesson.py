"""What `train` hands to a method, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from plaquemap.core.labelled import LabelledBlock
from plaquemap.core.model import Model, ModelCard
from plaquemap.training.checkpoints import Checkpoints


@dataclass(frozen=True)
class Lesson:
    training: list[LabelledBlock]
    held_out: list[LabelledBlock]
    steps: int | None
    """None leaves it to the method."""
    device: str
    checkpoints: Checkpoints
    validate: Callable[[Model], ModelCard]
    """Runs a model on the held-out blocks. Gives its card with their scores, and with
    `least_score` raised to what suits them best."""
    carry_over: Callable[[Model, ModelCard], ModelCard]
    """For a model that has learnt on since it was validated: that card, with the `least_score` at
    which the model finds as many objects in the held-out blocks as it did then."""


class Learnt(NamedTuple):
    model: Model
    weights: bytes
    """Safetensors."""
