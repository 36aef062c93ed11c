"""Choosing the grid for a set of boxes, and drawing random crops from the blocks on it."""

from collections.abc import Sequence

import numpy as np

from plaquemap.core.chen2023 import TYPICAL_SIDE, Chen2023, Output
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector, triple
from plaquemap.core.labelled import LabelledBlock
from plaquemap.segmentation.chen2023.boxes import centres_and_sides
from plaquemap.segmentation.chen2023.detector import activation, smooth
from plaquemap.segmentation.normalisation import decode
from plaquemap.training.views import View, median_box_um

_CROP = np.array([48, 64, 64])
_CROPS = 2
_ON_AN_OBJECT = 0.75
_LEAST_SHOWN = 0.15
_LEAST_SCALE = 0.5
"""The stride stays 4, so smaller objects are enlarged instead."""
_MOST_ENLARGEMENT = 12


def scale_to(blocks: list[LabelledBlock], output: Output) -> tuple[Vector, Chen2023]:
    """The voxel size nearest the blocks' at which the median box has 6.5 to 13 voxels a side."""
    side_um = median_box_um(blocks)
    side_um[1:] = side_um[1:].mean()  # Crops are turned about z.
    own_um = np.min([block.voxel_um for block in blocks], axis=0)
    own_um[1:] = own_um[1:].min()
    voxel_um = own_um.clip(side_um / TYPICAL_SIDE, side_um / TYPICAL_SIDE / _LEAST_SCALE)
    if (enlargement := np.prod(own_um / voxel_um)) > _MOST_ENLARGEMENT:
        raise InputError(
            f"The boxes are so small that chen2023 would need {enlargement:.0f} times the voxels, "
            f"and {_MOST_ENLARGEMENT} is the limit. Leave out --method, or image more finely."
        )
    scale = (side_um / voxel_um / TYPICAL_SIDE).round(3)
    return triple(voxel_um.round(4).tolist()), Chen2023(scale=triple(scale.tolist()), output=output)


class Crops:
    def __init__(self, views: Sequence[View], settings: Chen2023) -> None:
        self._images = [_at_least_a_crop(smooth(decode(view.codes), settings)) for view in views]
        self._boxes = [view.boxes for view in views]
        # Between equal shares for blocks and for objects, so that no crowded block takes over.
        weights = np.sqrt([len(view.boxes) + 1 for view in views])
        self._shares = weights / weights.sum()

    def least_contrast(self) -> float:
        """Half the peak that nine boxes in ten reach."""
        peaks = [
            image[
                tuple(map(slice, box[:3].astype(int), np.ceil(box[3:]).astype(int), strict=True))
            ].max(initial=0)
            for image, boxes in zip(self._images, self._boxes, strict=True)
            for box in boxes
        ]
        return round(float(np.quantile(peaks, 0.1)) / 2, 2)

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
        """A (n, 1, z, y, x) batch for the network, and the boxes in each crop."""
        images, boxes = zip(*(self._one(rng) for _ in range(_CROPS)), strict=True)
        return activation(np.stack(images))[:, None], list(boxes)

    def _one(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        number = rng.choice(len(self._images), p=self._shares)
        image, boxes = self._images[number], self._boxes[number]
        centre = rng.uniform(0, image.shape)
        if len(boxes) and rng.random() < _ON_AN_OBJECT:
            centre = rng.choice(centres_and_sides(boxes)[0]) + rng.uniform(-0.4, 0.4, 3) * _CROP
        corner = (centre - _CROP / 2).clip(0, image.shape - _CROP).astype(int)
        crop = image[tuple(map(slice, corner, corner + _CROP, strict=True))]
        whole = boxes.reshape(-1, 2, 3) - corner
        shown = whole.clip(0, _CROP)
        volumes = [np.diff(ends, axis=1).prod(axis=(1, 2)) for ends in (shown, whole)]
        shown = shown[volumes[0] >= _LEAST_SHOWN * volumes[1]]
        for axis in np.flatnonzero(rng.integers(2, size=3)).tolist():
            crop, shown[..., axis] = np.flip(crop, axis), _CROP[axis] - shown[:, ::-1, axis]
        if rng.integers(2):
            crop, shown = crop.swapaxes(1, 2), shown[..., [0, 2, 1]]
        return crop * np.float32(rng.lognormal(0, 0.15)), shown.reshape(-1, 6)


def _at_least_a_crop(image: np.ndarray) -> np.ndarray:
    return np.pad(image, [(0, lack) for lack in np.maximum(_CROP - image.shape, 0)])
