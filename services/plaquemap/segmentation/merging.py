"""From every block's pieces to the sample's objects: merge first, then split touching ones.

A *clump* is a connected stretch of mask. Each core in it seeds one object, and a clump without a
core is one object. Ids follow the raster order of the seeds, so no cut can change them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from plaquemap.core.geometry import Box
from plaquemap.core.model import SCORE_STEPS, ModelCard
from plaquemap.segmentation.fragments import PIECE, join

SEED = np.dtype(
    [("clump", np.int64), ("centre", np.float64, 3), ("radius", np.float64), ("id", np.uint32)]
)
_CORE_SHARE_OF_RADIUS = 0.5
_SAME_PLAQUE_RADII = 0.9

ReadTable = Callable[[Box, str], np.ndarray]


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
        read: ReadTable,
        card: ModelCard,
        in_tissue: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        """`in_tissue` judges (n, 3) voxel positions."""
        masks, cores = _Pieces(blocks, read, "mask"), _Pieces(blocks, read, "core")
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
        streak = (clumps["contrast"] >= card.streak_contrast) & (clumps["uprightness"] > 0)
        sure = clumps["score"] >= card.least_score * SCORE_STEPS
        credible = (clumps["count"] >= card.least_voxels) & (sure | streak)
        standing = credible[table["clump"]] & ~_overshadowed(table, pieces["first"])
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
        clumps = plan.clump_of_mask[mask_of_voxel[disputed]]
        ids[disputed] = _nearest_seed(plan.seeds, points[:, disputed], clumps)
    return ids.astype(np.uint32)


class _Pieces:
    """All blocks' pieces of one kind, and the group that each belongs to across borders."""

    def __init__(self, blocks: Sequence[Box], read: ReadTable, kind: str) -> None:
        tables = [read(block, kind) for block in blocks]
        self.offsets = np.cumsum([0, *map(len, tables)])
        self.table = np.concatenate(tables)
        numbers = {block.start: number for number, block in enumerate(blocks)}
        pairs = [np.empty((2, 0), int)]
        for number, block in enumerate(blocks):
            for axis in range(3):
                beyond = (*block.start[:axis], block.stop[axis], *block.start[axis + 1 :])
                other = numbers.get(beyond)  # type: ignore[arg-type]
                if other is not None and len(tables[number]) and len(tables[other]):
                    faces = read(block, f"far{axis}"), read(blocks[other], f"near{axis}")
                    pairs.append(_facing(*faces, kind) + self.offsets[[number, other], None])
        self.group = join(len(self.table), np.concatenate(pairs, axis=1))

    def merged(self) -> np.ndarray:
        merged = np.zeros(self.group.max(initial=-1) + 1, PIECE)
        merged["first"] = np.iinfo(np.int64).max
        np.minimum.at(merged["first"], self.group, self.table["first"])
        for column in ("score", "contrast"):
            np.maximum.at(merged[column], self.group, self.table[column])
        for column in ("count", "position_sum", "uprightness"):
            np.add.at(merged[column], self.group, self.table[column])
        return merged

    def groups_in(self, block_number: int) -> np.ndarray:
        return self.group[self.offsets[block_number] : self.offsets[block_number + 1]]


def _facing(far: np.ndarray, near: np.ndarray, kind: str) -> np.ndarray:
    _, here, there = np.intersect1d(far["place"], near["place"], True, return_indices=True)
    pairs = np.array([far[kind][here], near[kind][there]])
    return np.unique(pairs[:, (pairs >= 0).all(axis=0)], axis=1)


def _overshadowed(seeds: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A seed that lies within a larger one's plaque is a stray bit of that plaque's core."""
    overshadowed = np.zeros(len(seeds), bool)
    rivals = np.flatnonzero(np.bincount(seeds["clump"])[seeds["clump"]] > 1)
    rivals = rivals[np.lexsort((first[rivals], -seeds["radius"][rivals]))]
    places = _apart_by_clump(seeds["centre"][rivals], seeds["clump"][rivals])
    nearby = KDTree(places).query_ball_point(places, _SAME_PLAQUE_RADII * seeds["radius"][rivals])
    for rank, others in enumerate(nearby):
        if len(others) > 1 and not overshadowed[rivals[rank]]:
            overshadowed[rivals[[other for other in others if other > rank]]] = True
    return overshadowed


def _nearest_seed(seeds: np.ndarray, points: np.ndarray, clumps: np.ndarray) -> np.ndarray:
    """Share a clump as overlapping spheres would: by distance² − radius², the power diagram.

    An extra coordinate turns that into plain distance. Its small wobble settles ties the same way
    in every block.
    """
    seeds = seeds[np.isin(seeds["clump"], clumps)]
    _, starts, group = np.unique(seeds["clump"], return_index=True, return_inverse=True)
    widest = np.maximum.reduceat(seeds["radius"], starts)[group]
    wobble = 1e-5 * (1 + np.sin(seeds["centre"] @ [1.0, 1.7, 2.9]))
    lift = np.sqrt(widest**2 - seeds["radius"] ** 2 + wobble)
    tree = KDTree(_apart_by_clump(np.c_[seeds["centre"], lift], seeds["clump"]))
    return seeds["id"][tree.query(_apart_by_clump(np.c_[points.T, 0 * clumps], clumps))[1]]


def _apart_by_clump(places: np.ndarray, clumps: np.ndarray) -> np.ndarray:
    """Add a coordinate that keeps different clumps further apart than any sample is long."""
    return np.c_[places, clumps * 1e7]
