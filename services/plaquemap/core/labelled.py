"""A small image in which every object has been marked."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from plaquemap.core.geometry import Grid, Vector


@dataclass(frozen=True)
class LabelledBlock:
    name: str
    group: str
    """Blocks of one group come from one place or animal, so they are held out together."""
    image: np.ndarray
    voxel_um: Vector
    boxes: np.ndarray
    """(n, 6) whole numbers: z0, y0, x0, z1, y1, x1, with the start included and the end not."""
    mask: np.ndarray | None = None
    """Only where masks are the labels given. Box i holds id i + 1."""


def as_objects(mask: np.ndarray) -> np.ndarray:
    """Ids from 1 without gaps. In a mask of one value, objects are its 26-connected pieces."""
    marked = mask != 0
    values, ids = np.unique(mask[marked], return_inverse=True)
    if len(values) == 1:
        return ndimage.label(marked, np.ones((3, 3, 3)), np.uint32)[0]
    objects = np.zeros(mask.shape, np.uint32)
    objects[marked] = ids + 1
    return objects


def boxes_of(ids: np.ndarray) -> np.ndarray:
    """The tight box of each id that occurs."""
    found = filter(None, ndimage.find_objects(ids))
    corners = [[side.start for side in box] + [side.stop for side in box] for box in found]
    return np.array(corners, np.int64).reshape(-1, 6)


def labels_on(ids: np.ndarray, grid: Grid, target: Grid) -> np.ndarray:
    """Give each voxel of `target` the id at its centre."""
    for axis, length in enumerate(target.shape):
        centres_um = target.origin_um[axis] + np.arange(length) * target.voxel_um[axis]
        nearest = np.floor((centres_um - grid.origin_um[axis]) / grid.voxel_um[axis] + 0.5)
        ids = ids.take(nearest.astype(np.int64), axis, mode="clip")
    return ids
