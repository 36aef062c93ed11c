"""From boxes to outlines: an object is the bright stretch whose own box best matches the drawn one.

It grows from the box's brightest voxel, always into the brightest voxel that it touches. All six
faces vote on where it stops, so a slip of the hand at one of them neither cuts nor inflates it.
"""

import heapq

import numba
import numpy as np
from scipy import ndimage

from plaquemap.core.labelled import LabelledBlock

_LEAST_FILL = 0.25
"""Of a box, by its object."""
_REACH = 0.3
"""How far an object may pass its box, as a share of the side."""
_MOST_NOISE, _MOST_RAGGED = 0.08, 0.09
"""Beyond these the image is smoothed, since a frayed outline reaches its box while too small.
The noise is a share of the range within a box."""


def outline(block: LabelledBlock) -> np.ndarray:
    """The id of each voxel's object, which is i + 1 for box i. A given mask is kept."""
    if block.mask is not None:
        return block.mask
    if not len(block.boxes):
        return np.zeros(block.image.shape, np.uint32)
    image, boxed = block.image.astype(np.float32), np.zeros(block.image.shape, bool)
    insides = [tuple(map(slice, box[:3], box[3:], strict=True)) for box in block.boxes]
    for inside in insides:
        boxed[inside] = True
    noise = np.median(np.abs(np.diff(image)))
    if noise <= _MOST_NOISE * np.median([np.ptp(image[inside]) for inside in insides]):
        ids = _outline_all(image, block.boxes, boxed)
        if _raggedness(ids) <= _MOST_RAGGED:
            return ids
    return _outline_all(ndimage.gaussian_filter(image, 1), block.boxes, boxed)


def _raggedness(ids: np.ndarray) -> float:
    """The share of volume that objects would gain if their pits and holes were filled."""
    filled = 0
    for number, box in enumerate(ndimage.find_objects(ids), 1):
        if box:
            own = np.pad(ids[box] == number, 1)
            filled += int(np.count_nonzero(ndimage.grey_closing(own, 3, mode="constant")))
    return filled / int(np.count_nonzero(ids)) - 1


def _outline_all(image: np.ndarray, boxes: np.ndarray, boxed: np.ndarray) -> np.ndarray:
    ids = np.zeros(image.shape, np.uint32)
    sides = boxes[:, 3:] - boxes[:, :3]
    # Judged by its own sides, a face that was drawn too far in would count for more.
    usual = sides.mean(axis=0)
    # Small boxes come last, so that one inside another keeps its voxels.
    for number in np.argsort(-sides.prod(axis=1), kind="stable"):
        box, reach = boxes[number], np.ceil(_REACH * sides[number]).astype(int)
        corner = np.maximum(box[:3] - reach, 0)
        around = tuple(map(slice, corner, box[3:] + reach, strict=True))
        start, stop = box[:3] - corner, box[3:] - corner
        barred = boxed[around].copy()
        barred[tuple(map(slice, start, stop, strict=True))] = False
        voxels = _grow(np.ascontiguousarray(image[around]), barred, start, stop, usual)
        ids[around][tuple(voxels.T)] = number + 1
    return ids


@numba.njit(cache=True)
def _grow(
    image: np.ndarray, barred: np.ndarray, start: np.ndarray, stop: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """The (n, 3) voxels that best fit a box, with each face judged in `usual` sides."""
    sides = stop - start
    volume = sides.prod()
    place = image[start[0] : stop[0], start[1] : stop[1], start[2] : stop[2]].argmax()
    z = start[0] + place // (sides[1] * sides[2])
    y, x = start[1] + place // sides[2] % sides[1], start[2] + place % sides[2]
    frontier, barred[z, y, x] = [(-image[z, y, x], z, y, x)], True
    voxels = np.empty((volume, 3), np.int64)
    low, high = stop.copy(), start.copy()
    first, last, least = 1, 1, np.inf
    for count in range(1, len(voxels) + 1):
        _, z, y, x = heapq.heappop(frontier)
        voxels[count - 1] = z, y, x
        misfit = 0.0
        for axis, position in enumerate((z, y, x)):
            low[axis], high[axis] = min(low[axis], position), max(high[axis], position + 1)
            misfit += (abs(low[axis] - start[axis]) + abs(high[axis] - stop[axis])) / usual[axis]
        if count >= _LEAST_FILL * volume and misfit <= least:
            first, last, least = first if misfit == least else count, count, misfit
        for i in range(max(z - 1, 0), min(z + 2, image.shape[0])):
            for j in range(max(y - 1, 0), min(y + 2, image.shape[1])):
                for k in range(max(x - 1, 0), min(x + 2, image.shape[2])):
                    if not barred[i, j, k]:
                        barred[i, j, k] = True
                        heapq.heappush(frontier, (-image[i, j, k], i, j, k))
    # The box cannot tell equal fits apart, and the middle one errs least.
    return voxels[: (first + last + 1) // 2]
