"""Picking, on voxels that the classifiers never saw, the logits from which a voxel is marked."""

import numpy as np
import torch
from torch import Tensor

from plaquemap.training.classifiers import Table
from plaquemap.training.marker_network import Levels

_MASK, _OUTLINE = torch.linspace(-2, 0.5, 26), torch.linspace(-1, 0.5, 16)
_MOST_VOLUME = 1.2
"""Of the true volume. Some of it goes when doubtful objects are dropped."""


def pick_levels(logits: Tensor, table: Table) -> tuple[float, Levels]:
    """The least error, which is 1 − Dice, and the best levels that do not swell the objects."""
    places = torch.bucketize(logits[:, 0].contiguous(), _MASK) * (len(_OUTLINE) + 1)
    places += torch.bucketize(logits[:, 2].contiguous(), _OUTLINE)
    true = table.targets[:, 0] * table.weights
    shared, marked = (_passing(places, weights) for weights in (true, table.weights))
    volume = float(true.sum())
    errors = 1 - 2 * shared / (marked + volume)
    # The highest levels are allowed even if they mark too much.
    lean = np.where(marked <= max(_MOST_VOLUME * volume, marked[-1, -1]), errors, np.inf)
    mask, outline = divmod(int(lean.argmin()), len(_OUTLINE))
    return errors.min(), Levels(float(_MASK[mask]), float(_OUTLINE[outline]))


def _passing(places: Tensor, weights: Tensor) -> np.ndarray:
    """For each pair of levels, the weight of the rows that pass both."""
    shape = len(_MASK) + 1, len(_OUTLINE) + 1
    counts = np.bincount(places.numpy(), weights.numpy(), shape[0] * shape[1]).reshape(shape)
    return np.flip(np.flip(counts[1:, 1:]).cumsum(0).cumsum(1))
