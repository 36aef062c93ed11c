"""How well found objects agree with true ones. docs/labels.md defines each figure."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from plaquemap.core.geometry import Vector
from plaquemap.measurement.burden import SIZE_CLASSES, size_classes
from plaquemap.measurement.scoring import match_objects


@dataclass(frozen=True)
class Tally:
    """Of one block. All but the first can be added over blocks."""

    hd95_um: float
    true_volume: float
    found_volume: float
    shared_volume: float
    true_count: int
    found_count: int
    touching: int
    paired: int


@dataclass(frozen=True)
class Scores:
    """A figure that has no value, such as precision when nothing was found, is NaN."""

    blocks: int
    true_count: int
    found_count: int
    dice: float
    sensitivity: float
    hd95_um: float
    precision: float
    recall: float
    f1: float
    one_to_one_precision: float
    one_to_one_recall: float
    one_to_one_f1: float
    count_bias: float
    volume_bias: float


def tally(found: np.ndarray, true: np.ndarray, voxel_um: Vector | None) -> Tally:
    """Compare two volumes of ids. Without a voxel size there are no distances."""
    return _tally(*_marked(found, true), found.shape, voxel_um)


def _marked(found: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flat index and both ids of each voxel that either marks. Few are, so all else is fast."""
    index = np.flatnonzero(np.logical_or(found, true))
    return index, found.take(index), true.take(index)


def _tally(
    index: np.ndarray,
    found_ids: np.ndarray,
    true_ids: np.ndarray,
    shape: tuple[int, ...],
    voxel_um: Vector | None,
) -> Tally:
    both = (found_ids > 0) & (true_ids > 0)
    score = match_objects(found_ids, true_ids)
    voxel_um3 = math.prod(voxel_um) if voxel_um else 1.0
    return Tally(
        hd95_um=_hd95(index[found_ids > 0], index[true_ids > 0], shape, voxel_um),
        true_volume=int(np.count_nonzero(true_ids)) * voxel_um3,
        found_volume=int(np.count_nonzero(found_ids)) * voxel_um3,
        shared_volume=int(both.sum()) * voxel_um3,
        true_count=score.true_count,
        found_count=score.found_count,
        touching=min(len(np.unique(ids[both])) for ids in (found_ids, true_ids)),
        paired=score.matched_count,
    )


def tally_by_size(found: np.ndarray, true: np.ndarray, voxel_um: Vector) -> dict[str, Tally]:
    """A found object is in the class of the true one that it overlaps most, or else in its own."""
    volume_shape, (index, found, true) = found.shape, _marked(found, true)
    voxels = (np.bincount(ids[ids > 0], minlength=1) for ids in (found, true))
    found_class, true_class = (
        size_classes(pd.DataFrame({"volume_um3": n * math.prod(voxel_um)})) for n in voxels
    )
    both = (found > 0) & (true > 0)
    shape = len(found_class), len(true_class)
    shared = sparse.csr_array((np.ones(both.sum()), (found[both], true[both])), shape=shape)
    touched = shared.argmax(axis=1)
    found_class = np.where(touched > 0, true_class[touched], found_class)
    return {
        name: _tally(
            index,
            found * (found_class == n)[found],
            true * (true_class == n)[true],
            volume_shape,
            voxel_um,
        )
        for n, name in enumerate(SIZE_CLASSES)
    }


def pool(tallies: Sequence[Tally]) -> Scores:
    """Voxels and objects are added up first. HD95 is the mean over the blocks that have one."""
    distances = [one.hd95_um for one in tallies if not math.isnan(one.hd95_um)]
    total = Tally(*map(sum, zip(*map(astuple, tallies), strict=True)))
    true, found = total.true_count, total.found_count
    return Scores(
        blocks=len(tallies),
        true_count=true,
        found_count=found,
        dice=_share(2 * total.shared_volume, total.true_volume + total.found_volume),
        sensitivity=_share(total.shared_volume, total.true_volume),
        hd95_um=_share(sum(distances), len(distances)),
        precision=_share(total.touching, found),
        recall=_share(total.touching, true),
        f1=_share(2 * total.touching, true + found),
        one_to_one_precision=_share(total.paired, found),
        one_to_one_recall=_share(total.paired, true),
        one_to_one_f1=_share(2 * total.paired, true + found),
        count_bias=_share(found, true) - 1,
        volume_bias=_share(total.found_volume, total.true_volume) - 1,
    )


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def _hd95(
    found: np.ndarray, true: np.ndarray, shape: tuple[int, ...], voxel_um: Vector | None
) -> float:
    """Between two sets of flat indices."""
    if not (voxel_um and len(found) and len(true)):
        return math.nan
    ours, theirs = (_surface(index, shape) * voxel_um for index in (found, true))
    distances = [KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]]
    return float(np.percentile(np.concatenate(distances), 95))


def _surface(index: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The places of the voxels that lack a neighbour. In a single plane, that is the outline."""
    mask, inner = np.zeros(math.prod(shape), bool), np.ones(len(index), bool)
    mask[index] = True
    places = np.unravel_index(index, shape)
    for axis in np.flatnonzero(np.greater(shape, 1)):
        step = math.prod(shape[axis + 1 :])
        inner &= (places[axis] > 0) & (places[axis] < shape[axis] - 1)
        inner &= mask.take(index - step, mode="clip") & mask.take(index + step, mode="clip")
    return np.stack([place[~inner] for place in places], axis=1)
