"""Random crops from a pool of examples that is kept where the network runs."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from plaquemap.segmentation.normalisation import CELL
from plaquemap.training.examples import SIDE, Example, make_example

_CROPS = [(64, 64, 64), (48, 64, 80), (80, 80, 80), (96, 96, 96), (32, 80, 80), (16, 96, 96)]
_CROP_SHARES = [0.25, 0.2, 0.2, 0.2, 0.09, 0.06]
"""Thin crops teach thin samples, and whole scenes teach deep context."""


def stream_examples(backgrounds: list[np.ndarray], seed: int, workers: int) -> Iterator[Example]:
    """The same sequence, however many processes simulate it."""
    loader = DataLoader(
        _Scenes(backgrounds, seed),
        batch_size=None,
        sampler=range(2**31),
        num_workers=workers,
        collate_fn=Example._make,  # As tensors, they would need shared memory.
        prefetch_factor=8 if workers else None,
    )
    return iter(loader)


class Pool:
    """The latest `size` examples."""

    def __init__(self, size: int, device: str) -> None:
        self._volumes = torch.empty(2, size, SIDE, SIDE, SIDE, dtype=torch.uint8, device=device)
        self._upright = np.zeros(size, bool)
        self._added = 0

    def add(self, example: Example) -> None:
        slot = self._added % len(self._upright)
        self._volumes[0, slot] = torch.from_numpy(example.voxels)
        self._volumes[1, slot] = torch.from_numpy(example.targets)
        self._upright[slot] = example.upright
        self._added += 1

    def draw(self, rng: np.random.Generator, voxels: float) -> tuple[Tensor, Tensor]:
        """About so many voxels and their targets, in any of the 48 orientations, as cells."""
        shape = rng.permutation(rng.choice(_CROPS, p=_CROP_SHARES))
        count = max(1, round(voxels / shape.prod()))
        slots = rng.integers(min(self._added, len(self._upright)), size=count)
        axes = rng.permuted(np.tile([0, 1, 2], (count, 1)), axis=1)
        upright = self._upright[slots] | (rng.random(count) < 0.3)
        axes[upright] = np.where(rng.random((upright.sum(), 1)) < 0.5, [0, 1, 2], [0, 2, 1])
        strides = SIDE ** (2 - axes)
        flipped = rng.integers(2, size=(count, 3))
        corners = rng.integers(SIDE - shape + 1, size=(count, 3)) + flipped * (shape - 1)
        first = slots * SIDE**3 + (corners * strides).sum(axis=1)
        steps = strides * (1 - 2 * flipped)
        of_cell = first[:, None] + CELL * steps @ np.indices(shape // CELL).reshape(3, -1)
        in_cell = steps @ np.indices((CELL,) * 3).reshape(3, -1)
        cell, voxel = (torch.from_numpy(i).to(self._volumes.device) for i in (of_cell, in_cell))
        index = (cell[:, :, None] + voxel[:, None]).view(count, *shape // CELL, -1)
        return self._volumes[0].take(index), self._volumes[1].take(index)


class _Scenes(Dataset[Example]):
    def __init__(self, backgrounds: list[np.ndarray], seed: int) -> None:
        self._backgrounds, self._seed = backgrounds, seed

    def __getitem__(self, number: int) -> Example:
        return make_example(np.random.default_rng([self._seed, number]), self._backgrounds)
