"""From every block's pieces to the sample's objects: merge first, then split touching ones.

A *clump* is a connected stretch of mask. Each core in it seeds one object, and a clump without a
core is one object. Ids follow the raster order of the seeds, so no cut can change them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from plaquemap.core.geometry import Box
from plaquemap.core.model import SCORE_STEPS, ModelCard
from plaquemap.segmentation.fragments import PIECE, join
from plaquemap.segmentation.normalisation import decode
from plaquemap.segmentation.seeds import SEED, nearest_seeds, overshadowed

_CORE_SHARE_OF_RADIUS = 0.5
_STREAK_ASPECT = 1.5
_STREAK_DEVIATION = 2.0
"""Along z, in voxels. Anything shorter is not mistaken for a vessel."""

Tables = dict[str, np.ndarray]


@dataclass(frozen=True)
class BlockPlan:
    """What one block needs to give each of its voxels a final id."""

    clump_of_mask: np.ndarray
    id_of_core: np.ndarray
    """0 for a core that seeds nothing."""
    seeds: np.ndarray
    """The SEEDs of the block's clumps, sorted by clump. One that is dropped has id 0."""


class Merger:
    def __init__(
        self,
        blocks: Sequence[Box],
        tables: Iterable[Tables],
        card: ModelCard,
        in_tissue: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        """Blocks and their tables come in raster order. `in_tissue` judges (n, 3) voxels."""
        masks, cores = _link_blocks(blocks, tables)
        clumps, seeds = masks.merged(), cores.merged()
        owners = cores.table["owner"] + np.repeat(masks.offsets[:-1], np.diff(cores.offsets))
        seeds["owner"][cores.group] = masks.group[owners]
        clumps["owner"] = np.arange(len(clumps))
        coreless = np.bincount(seeds["owner"], minlength=len(clumps)) == 0
        pieces = np.concatenate([seeds, clumps[coreless]])

        table = np.zeros(len(pieces), SEED)
        table["clump"] = pieces["owner"]
        table["centre"] = pieces["position_sum"] / pieces["count"][:, None]
        table["radius"] = np.cbrt(pieces["count"] * 3 / (4 * np.pi)) / _CORE_SHARE_OF_RADIUS
        standing = _credible(clumps, card)[table["clump"]] & ~overshadowed(table, pieces["first"])
        kept = np.flatnonzero(standing & in_tissue(table["centre"]))
        table["id"][kept[np.argsort(pieces["first"][kept])]] = np.arange(1, len(kept) + 1)

        self._masks, self._cores, self._id_of_seed = masks, cores, table["id"]
        order = np.lexsort((pieces["first"], table["clump"]))
        self._seeds = table[order[standing[order]]]
        self._starts = np.searchsorted(self._seeds["clump"], np.arange(len(clumps) + 1))

    def plan(self, block_number: int) -> BlockPlan:
        clumps = self._masks.groups_in(block_number)
        present = np.unique(clumps)
        starts, counts = self._starts[present], self._starts[present + 1] - self._starts[present]
        rows = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        ids = self._id_of_seed[self._cores.groups_in(block_number)]
        return BlockPlan(clumps, ids, self._seeds[rows])


def assign_ids(
    plan: BlockPlan, points: np.ndarray, mask_of_voxel: np.ndarray, core_of_voxel: np.ndarray
) -> np.ndarray:
    """The id of each of a block's (3, n) voxels, or 0 where it is dropped."""
    first, last = (
        np.searchsorted(plan.seeds["clump"], plan.clump_of_mask, side) for side in ("left", "right")
    )
    sole = np.zeros(len(first), np.uint32)
    sole[last - first == 1] = plan.seeds["id"][first[last - first == 1]]
    ids = np.maximum(sole[mask_of_voxel], np.append(plan.id_of_core, 0)[core_of_voxel])
    disputed = np.flatnonzero((ids == 0) & (last - first > 1)[mask_of_voxel])
    if len(disputed):
        pieces = mask_of_voxel[disputed]
        nearest = nearest_seeds(plan.seeds, points.take(disputed, 1), first[pieces], last[pieces])
        ids[disputed] = plan.seeds["id"][nearest]
    return ids.astype(np.uint32)


class _Pieces:
    """All blocks' pieces of one kind, and the group that each belongs to across borders."""

    def __init__(self, tables: list[np.ndarray], links: list[tuple[int, int, np.ndarray]]) -> None:
        """A link holds the numbers of two blocks, and (2, n) pairs of pieces that touch."""
        self.offsets = np.cumsum([0, *map(len, tables)])
        self.table = np.concatenate(tables)
        pairs = [touching + self.offsets[[a, b], None] for a, b, touching in links]
        self.group = join(len(self.table), np.concatenate([np.empty((2, 0), int), *pairs], axis=1))

    def merged(self) -> np.ndarray:
        merged = np.zeros(self.group.max(initial=-1) + 1, PIECE)
        merged["first"] = np.iinfo(np.int64).max
        np.minimum.at(merged["first"], self.group, self.table["first"])
        for column in ("score", "contrast"):
            np.maximum.at(merged[column], self.group, self.table[column])
        for column in ("count", "position_sum", "square_sum"):
            np.add.at(merged[column], self.group, self.table[column])
        return merged

    def groups_in(self, block_number: int) -> np.ndarray:
        return self.group[self.offsets[block_number] : self.offsets[block_number + 1]]


def _credible(clumps: np.ndarray, card: ModelCard) -> np.ndarray:
    count = clumps["count"][:, None]
    variances = clumps["square_sum"] / count - (clumps["position_sum"] / count) ** 2 + 1 / 12
    depth, width = np.sqrt([variances[:, 0], variances[:, 1:].mean(axis=1)])
    upright = depth >= np.maximum(_STREAK_DEVIATION, _STREAK_ASPECT * width)
    streak = upright & (decode(clumps["contrast"]) >= card.streak_contrast)
    least_score = np.where(streak, min(card.streak_score, card.least_score), card.least_score)
    return (clumps["count"] >= card.least_voxels) & (clumps["score"] >= least_score * SCORE_STEPS)


def _link_blocks(blocks: Sequence[Box], tables: Iterable[Tables]) -> list[_Pieces]:
    """Masks, then cores. A far face is only held until the block beyond it comes."""
    pieces: dict[str, list[np.ndarray]] = {"mask": [], "core": []}
    links: dict[str, list[tuple[int, int, np.ndarray]]] = {kind: [] for kind in pieces}
    waiting: dict[tuple[int, tuple[int, ...]], tuple[int, np.ndarray]] = {}
    for number, (block, own) in enumerate(zip(blocks, tables, strict=True)):
        for kind in pieces:
            pieces[kind].append(own[kind])
        for axis in range(3):
            if (axis, block.start) in waiting:
                before, face = waiting.pop((axis, block.start))
                for kind in links:
                    links[kind].append((before, number, _facing(face, own[f"near{axis}"], kind)))
            beyond = (*block.start[:axis], block.stop[axis], *block.start[axis + 1 :])
            waiting[axis, beyond] = number, own[f"far{axis}"]
    return [_Pieces(pieces[kind], links[kind]) for kind in pieces]


def _facing(far: np.ndarray, near: np.ndarray, kind: str) -> np.ndarray:
    _, here, there = np.intersect1d(far["place"], near["place"], True, return_indices=True)
    pairs = np.array([far[kind][here], near[kind][there]])
    return np.unique(pairs[:, (pairs >= 0).all(axis=0)], axis=1)
