"""Setting blocks aside, and picking a threshold on them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, softmax

from plaquemap.core.errors import InputError
from plaquemap.core.labelled import LabelledBlock, as_objects, boxes_of
from plaquemap.core.model import SCORE_STEPS
from plaquemap.measurement.evaluation import pool, tally

_EVERY = 4
"""One in so many is held out."""
_THRESHOLDS = expit(np.linspace(-2, 5, 71))

Blocks = list[LabelledBlock]


def hold_out(blocks: Blocks) -> tuple[Blocks, Blocks]:
    """Blocks to train on, and others to validate on: whole groups, if there are enough of them."""
    marked = [block for block in blocks if len(block.boxes)]
    if len(marked) == 1:
        kept, held = _cut(marked[0])
        return [kept, *(block for block in blocks if not len(block.boxes))], [held]
    by_group = len({block.group for block in marked}) >= _EVERY
    units = [block.group if by_group else block.name for block in blocks]
    counts: Counter[str] = Counter()
    for unit, block in zip(units, blocks, strict=True):
        counts[unit] += len(block.boxes)
    # Crowded and sparse ones alike, or the threshold would suit only one kind.
    chosen = {unit for unit, _ in (+counts).most_common()[1::_EVERY]}
    pairs = list(zip(units, blocks, strict=True))
    return [b for u, b in pairs if u not in chosen], [b for u, b in pairs if u in chosen]


def pick_threshold(
    found: Sequence[tuple[np.ndarray, np.ndarray]], true: Sequence[np.ndarray], lowest: float
) -> float:
    """The score that objects should reach. `found` has each block's ids, and the score of each id.

    On a few blocks the best F1 is partly luck, so thresholds about as good are averaged with it.
    """
    marked = []
    for (ids, scores), truth in zip(found, true, strict=True):
        either = (ids > 0) | (truth > 0)
        marked.append((ids[either], scores[ids[either]], truth[either]))
    thresholds = np.unique(np.maximum(_THRESHOLDS, lowest))
    results = [
        pool([tally(ids * (scores >= least), truth, None) for ids, scores, truth in marked])
        for least in thresholds
    ]
    luck = 0.2 / np.sqrt(results[0].true_count)
    weights = softmax([result.f1 / luck for result in results])
    return _between_steps(thresholds[np.searchsorted(weights.cumsum(), 0.5)], lowest)


def threshold_for_count(scores: np.ndarray, count: int, lowest: float) -> float:
    """The score that `count` objects reach, as far as can be from those on either side."""
    ranked = np.r_[1.0, np.sort(scores)[::-1], lowest]
    count = min(count, len(scores))
    return _between_steps(expit(logit(ranked[count : count + 2].clip(max=0.995)).mean()), lowest)


def _between_steps(score: float, lowest: float) -> float:
    """Where rounding cannot tip an object over."""
    return max(lowest, round((math.ceil(score * SCORE_STEPS) - 0.5) / SCORE_STEPS, 4))


def _cut(block: LabelledBlock) -> tuple[LabelledBlock, LabelledBlock]:
    """Across its longest axis, just before the last of its objects."""
    axis = int(np.argmax(block.image.shape))
    starts = block.boxes[:, axis]
    plane = int(np.quantile(starts, 1 - 1 / _EVERY, method="higher"))
    if plane == starts.min():
        raise InputError(
            f"Only block {block.name} has objects, and too few to set some aside for "
            "validation. Label another block."
        )
    return _part(block, axis, 0, plane), _part(block, axis, plane, block.image.shape[axis])


def _part(block: LabelledBlock, axis: int, start: int, stop: int) -> LabelledBlock:
    boxes = block.boxes.copy()
    boxes[:, axis::3] = boxes[:, axis::3].clip(start, stop) - start
    boxes, mask = boxes[boxes[:, axis] < boxes[:, axis + 3]], None
    if block.mask is not None:
        mask = as_objects(block.mask.take(range(start, stop), axis))
        boxes = boxes_of(mask)
    name = f"{block.name}, {'zyx'[axis]} {start} to {stop}"
    image = block.image.take(range(start, stop), axis)
    return replace(block, name=name, image=image, boxes=boxes, mask=mask)
