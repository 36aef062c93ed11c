"""What `train` hands to a method, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plaquemap.core.labelled import LabelledBlock
from plaquemap.core.model import Model
from plaquemap.training.checkpoints import Checkpoints


@dataclass(frozen=True)
class Lesson:
    blocks: list[LabelledBlock]
    steps: int | None
    """None leaves it to the method."""
    device: str
    checkpoints: Checkpoints
    detect: Callable[[list[LabelledBlock], Model], list[tuple[np.ndarray, np.ndarray]]]
    """What `run` finds in each block: ids on the block's own grid, and the score of each id."""


class Learnt(NamedTuple):
    model: Model
    weights: bytes
    """Safetensors."""
    held_out: list[LabelledBlock]
    """The blocks that the card's scores are from."""
