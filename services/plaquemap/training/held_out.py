"""Setting blocks aside, and picking on them which objects to keep."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cc3d
import numpy as np
from scipy.special import expit, softmax

from plaquemap.core.errors import InputError
from plaquemap.core.labelled import LabelledBlock, as_objects, boxes_of
from plaquemap.core.model import SCORE_STEPS, ModelCard, Validation
from plaquemap.measurement.evaluation import Tally, pool, tally

_FOLDS = 4
_THRESHOLDS = expit(np.linspace(-2, 5, 71))
_LEAST_VOXELS = 2, 4, 8, 16, 32

Blocks = list[LabelledBlock]


def deal(blocks: Blocks) -> list[Blocks]:
    """Two to four folds that all have objects: of whole groups, if there are enough of them."""
    marked = [block for block in blocks if len(block.boxes)]
    if len(marked) == 1:
        first, last = _cut(marked[0])
        return [[first, *(block for block in blocks if not len(block.boxes))], [last]]
    by_group = len({block.group for block in marked}) >= _FOLDS
    units = [block.group if by_group else block.name for block in blocks]
    counts: Counter[str] = Counter()
    for unit, block in zip(units, blocks, strict=True):
        counts[unit] += len(block.boxes)
    # In turn, so that each has crowded and sparse ones.
    ranks = {unit: rank for rank, (unit, _) in enumerate((+counts).most_common())}
    folds: list[Blocks] = [[] for _ in range(min(_FOLDS, len(ranks)))]
    for unit, block in zip(units, blocks, strict=True):
        folds[ranks.get(unit, 0) % _FOLDS].append(block)
    return folds


def hold_out(blocks: Blocks) -> tuple[Blocks, Blocks]:
    """For a method that is too slow to learn once for each fold: blocks to train on, and a fold."""
    first, second, *others = deal(blocks)
    held = {block.name for block in second}
    return [block for block in blocks if block.name not in held] if others else first, second


@dataclass(frozen=True)
class Candidates:
    """What a lenient run found in a block. Each array has the voxels that are found or true."""

    true: np.ndarray
    objects: np.ndarray
    clumps: np.ndarray
    """The ids that touching objects share if they are not split."""
    scores: np.ndarray
    sizes: np.ndarray
    """Like the scores, of each clump. In voxels of the model."""

    @classmethod
    def of(cls, ids: np.ndarray, scores: np.ndarray, true: np.ndarray, size: float) -> Candidates:
        """`scores` has one for each id, and `size` is that of the block's voxels."""
        either = (ids > 0) | (true > 0)
        clumps = cc3d.connected_components(ids > 0, connectivity=6)[either].astype(np.int64)
        sizes = np.bincount(clumps, minlength=1) * size
        highest = np.zeros(len(sizes))
        np.maximum.at(highest, clumps, scores[ids[either]])
        return cls(true[either], ids[either], clumps, highest, sizes)


def pick_rule(blocks: Sequence[Candidates], card: ModelCard) -> tuple[bool, ModelCard]:
    """Whether to split objects, and the card with their least size and score and its scores."""
    true = [block.true for block in blocks]
    rules = []
    for voxels in _LEAST_VOXELS:
        large = [(b.clumps * (b.sizes >= voxels)[b.clumps], b.scores) for b in blocks]
        least = pick_threshold(large, true, card.least_score)
        rules.append((voxels, least, [ids * (scores >= least)[ids] for ids, scores in large]))
    voxels, least, clumps = rules[_middle_of_best([validation(r[2], true) for r in rules])]
    split = [b.objects * (ids > 0) for b, ids in zip(blocks, clumps, strict=True)]
    scores = {True: validation(split, true), False: validation(clumps, true)}
    splits = scores[True].f1 >= scores[False].f1
    rule = {"least_voxels": voxels, "least_score": least, "scores": scores[splits]}
    return splits, card.model_copy(update=rule)


def validation(found: Sequence[np.ndarray], true: Sequence[np.ndarray]) -> Validation:
    return _as_validation([tally(ids, truth, None) for ids, truth in zip(found, true, strict=True)])


def _as_validation(tallies: Sequence[Tally]) -> Validation:
    result = pool(tallies)
    shares = {
        name: round(float(np.nan_to_num(getattr(result, name))), 4)
        for name in ("precision", "recall", "f1", "dice")
    }
    return Validation(objects=result.true_count, found=result.found_count, **shares)


def pick_threshold(
    found: Sequence[tuple[np.ndarray, np.ndarray]], true: Sequence[np.ndarray], lowest: float
) -> float:
    """The score that objects should reach. `found` has each block's ids and their scores."""
    thresholds = np.unique(np.maximum(_THRESHOLDS, lowest))
    tallies = [_tallies(*own, truth, thresholds) for own, truth in zip(found, true, strict=True)]
    results = [_as_validation(own) for own in zip(*tallies, strict=True)]
    return _between_steps(thresholds[_middle_of_best(results)], lowest)


def _tallies(
    ids: np.ndarray, scores: np.ndarray, true: np.ndarray, thresholds: np.ndarray
) -> list[Tally]:
    """One for each threshold. Those that keep the same objects share the work."""
    either = (ids > 0) | (true > 0)
    ids, true = ids[either], true[either]
    dropped = np.searchsorted(np.sort(scores[np.unique(ids)]), thresholds)
    _, first, same = np.unique(dropped, return_index=True, return_inverse=True)
    distinct = [tally(ids * (scores >= least)[ids], true, None) for least in thresholds[first]]
    return [distinct[number] for number in same]


def _middle_of_best(results: Sequence[Validation]) -> int:
    """On a few blocks the best F1 is partly luck, so choices about as good are averaged with it."""
    luck = 0.2 / np.sqrt(results[0].objects)
    weights = softmax([result.f1 / luck for result in results])
    return int(np.searchsorted(weights.cumsum(), 0.5))


def _between_steps(score: float, lowest: float) -> float:
    """Where rounding cannot tip an object over."""
    return max(lowest, round((math.ceil(score * SCORE_STEPS) - 0.5) / SCORE_STEPS, 4))


def _cut(block: LabelledBlock) -> tuple[LabelledBlock, LabelledBlock]:
    """Across its longest axis, just before the last of its objects."""
    axis = int(np.argmax(block.image.shape))
    starts = block.boxes[:, axis]
    plane = int(np.quantile(starts, 1 - 1 / _FOLDS, method="higher"))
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
