"""Random crops of labelled blocks, with what the network should say about each voxel."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from plaquemap.core.geometry import Grid, Vector, round_up
from plaquemap.core.labelled import LabelledBlock, boxes_of, labels_on
from plaquemap.segmentation.normalisation import decode, encode, fold
from plaquemap.training.outlines import outline
from plaquemap.training.views import view_of

_SHAPES = [(48, 32, 32), (48, 48, 48), (48, 32, 48), (48, 48, 32)]
_STRIDE = 16
_ON_OBJECTS = 0.6
"""The share of crops that are placed on an object. The rest fall anywhere."""
_GAIN_SPREAD, _OFFSET_SPREAD = 0.15, 0.5
_CORE_SHARE = 1 / 8


class Crops:
    def __init__(self, blocks: Sequence[LabelledBlock], voxel_um: Vector) -> None:
        self._square = voxel_um[1] == voxel_um[2]
        self._volumes, self._centres = [], []
        for block in blocks:
            grid = Grid(block.image.shape, block.voxel_um)
            ids = labels_on(outline(block), grid, grid.resampled(voxel_um))
            volume = np.stack([view_of(block, voxel_um, steady_noise=True).codes, _targets(ids)])
            # Mirrored at the far faces, as in a run.
            padded = np.maximum(round_up(ids.shape, (_STRIDE,) * 3), np.max(_SHAPES))
            margins = [(0, 0), *((0, n) for n in padded - ids.shape)]
            self._volumes.append(np.pad(volume, margins, "symmetric"))
            boxes = boxes_of(ids)
            self._centres.append((boxes[:, :3] + boxes[:, 3:]) // 2)
        # A crop of a crowded block holds many objects at once.
        odds = np.sqrt([len(centres) for centres in self._centres])
        self._odds = odds / odds.sum()

    def draw(self, rng: np.random.Generator, voxels: float) -> tuple[Tensor, Tensor]:
        """About so many voxels and their targets, as cells. See `examples.Example`."""
        shape = rng.choice(_SHAPES)
        crops = np.array([self._crop(rng, shape) for _ in range(round(voxels / shape.prod()))])
        return torch.from_numpy(crops[:, 0]), torch.from_numpy(crops[:, 1])

    def _crop(self, rng: np.random.Generator, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Flipped and turned at random. The optics differ along z, so z stays z."""
        turned = self._square and rng.random() < 0.5
        crop = self._cut(rng, shape[[0, 2, 1]] if turned else shape)
        crop = np.flip(crop, tuple(1 + np.flatnonzero(rng.integers(2, size=3))))
        codes, targets = crop.swapaxes(2, 3) if turned else crop
        offset, gain = rng.normal(0, _OFFSET_SPREAD), rng.lognormal(0, _GAIN_SPREAD)
        table = encode((decode(np.arange(256)) + offset) * gain)
        return table.take(fold(codes)), fold(targets)

    def _cut(self, rng: np.random.Generator, shape: np.ndarray) -> np.ndarray:
        if rng.random() < _ON_OBJECTS:
            number = rng.choice(len(self._volumes), p=self._odds)
            volume = self._volumes[number]
            corner = rng.choice(self._centres[number]) - rng.integers(4, shape - 4)
        else:
            volume = self._volumes[rng.integers(len(self._volumes))]
            corner = rng.integers(-8, volume.shape[1:] - shape + 8)
        corner = corner.clip(0, volume.shape[1:] - shape)
        return volume[:, *map(slice, corner, corner + shape)]


def _targets(ids: np.ndarray) -> np.ndarray:
    cores = np.zeros(ids.shape, np.uint8)
    for number, box in enumerate(ndimage.find_objects(ids), 1):
        if box:
            own = ids[box] == number
            places = np.argwhere(own)
            distances = (((places - places.mean(axis=0)) / own.shape) ** 2).sum(axis=1)
            cores[box][tuple(places[distances <= np.quantile(distances, _CORE_SHARE)].T)] = 1
    return 2 << 2 | cores << 1 | (ids > 0)
