"""Whether boxes can be meant for their image."""

import itertools
from collections.abc import Sequence

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.labelled import LabelledBlock
from plaquemap.formats.images.reader import spell_shape
from plaquemap.formats.labelled.marks import Mark

_AXES = "zyx"
_OTHER_ORDERS = list(itertools.permutations(range(3)))[1:]
_OVERSHOOT_VOXELS = 3
_RIM = 2
_TRIED_BOXES, _FEWEST_BOXES = 40, 5


def fitted(marks: Sequence[Mark], name: str, shape: tuple[int, ...]) -> np.ndarray:
    """The (n, 6) boxes. A shape drawn a little over the edge is cut off there."""
    boxes = np.array([mark.corners for mark in marks], np.int64).reshape(-1, 6)
    for mark, box in zip(marks, boxes, strict=True):
        for axis in np.flatnonzero(box[3:] <= box[:3]):
            raise InputError(
                f"{mark.where}: {_AXES[axis]}1 = {box[axis + 3]} is not above {_AXES[axis]}0 = "
                f"{box[axis]}. The end is not included, so it must be the larger. "
                "Are two columns swapped?"
            )
        cut = box.clip(0, np.tile(shape, 2))
        slack = np.full(3, 0 if mark.across is None else _OVERSHOOT_VOXELS)
        slack[mark.across or 0] = 0
        if (abs(cut - box) > np.tile(slack, 2)).any() or (cut[3:] == cut[:3]).any():
            raise _outside(mark, marks, name, shape)
        box[:] = cut
    return boxes


def _outside(mark: Mark, marks: Sequence[Mark], name: str, shape: tuple[int, ...]) -> InputError:
    boxes = np.array([other.corners for other in marks])
    fitting = [order for order in _OTHER_ORDERS if _inside(_turned(boxes, order), shape).all()]
    spans = ", ".join(
        f"{a} {mark.corners[i]} to {mark.corners[i + 3]}" for i, a in enumerate(_AXES)
    )
    cure = (
        "All of its boxes would fit with the axes in another order: are two swapped?"
        if fitting
        else "Give voxels counted from 0, not µm, or delete the box."
    )
    return InputError(
        f"{mark.where}: the box ({spans}) reaches outside block {name}, which has "
        f"{spell_shape(shape)} voxels (z, y, x). {cure}"
    )


def refuse_swapped(blocks: Sequence[LabelledBlock], marks: Sequence[Sequence[Mark]]) -> None:
    """In a cube swapped boxes fit too, but then they miss the bright objects."""
    tried = [
        np.unique(np.linspace(0, len(m) - 1, min(len(m), _TRIED_BOXES), dtype=int)) for m in marks
    ]
    given = [_bright(b.image, b.boxes[rows]) for b, rows in zip(blocks, tried, strict=True)]
    doubtful = [n for n, hits in enumerate(given) if len(hits) and hits.mean() <= 0.5]
    suspects = [doubtful, *([n] for n in doubtful)] if doubtful else []
    for chosen, order in itertools.product(suspects, _OTHER_ORDERS):
        before = np.concatenate([given[n] for n in chosen])
        turned = [
            _bright(blocks[n].image, _turned(blocks[n].boxes[tried[n]], order)) for n in chosen
        ]
        after = np.concatenate(turned)
        if len(after) >= _FEWEST_BOXES and after.mean() >= max(0.75, before.mean() + 0.5):
            where = [marks[n][row].where for n in chosen for row in tried[n]]
            raise InputError(
                f"{where[np.argmax(after & ~before)]}: the axes look swapped. Of {len(after)} "
                f"boxes tried, {before.sum()} hold something bright, but {after.sum()} do if what "
                f"is given as {', '.join(_AXES[axis] for axis in order)} is read as z, y, x. "
                "z counts planes, y rows and x columns."
            )


def refuse_flat(blocks: Sequence[LabelledBlock], marks: Sequence[Sequence[Mark]]) -> None:
    """Objects drawn only on their middle plane would teach that the rest of them is background."""
    flat = [
        mark
        for block, its_marks in zip(blocks, marks, strict=True)
        for mark in its_marks
        if _is_flat(mark, np.array(block.voxel_um))
    ]
    total = sum(map(len, marks))
    if len(flat) >= max(_FEWEST_BOXES, 0.75 * total):
        raise InputError(
            f"{flat[0].where}: {len(flat)} of {total} objects are drawn on one plane only, though "
            "they are several planes wide. Draw each on every plane that shows it."
        )


def _is_flat(mark: Mark, voxel_um: np.ndarray) -> bool:
    if mark.across is None:
        return False
    sides = mark.corners[3:] - mark.corners[:3]
    sides_um = sides * voxel_um
    narrowest = np.delete(sides_um, mark.across).min()
    return bool(sides[mark.across] == 1 and narrowest >= 2.5 * sides_um[mark.across])


def _turned(boxes: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
    return boxes[:, [*order, *(axis + 3 for axis in order)]]


def _inside(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(((boxes[:, :3] >= 0) & (boxes[:, 3:] <= shape)).all(axis=1))


def _bright(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Whether each box is brighter than its rim, by over half the rim's deviation."""
    hits = np.zeros(len(boxes), bool)
    for n in np.flatnonzero(_inside(boxes, image.shape)):
        start, stop = boxes[n, :3], boxes[n, 3:]
        corner = np.maximum(start - _RIM, 0)
        around = image[tuple(map(slice, corner, stop + _RIM, strict=True))].astype(np.float64)
        within = np.zeros(around.shape, bool)
        within[tuple(map(slice, start - corner, stop - corner, strict=True))] = True
        rim = around[~within]
        hits[n] = rim.size and around[within].mean() > rim.mean() + rim.std() / 2
    return hits
