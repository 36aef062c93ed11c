"""The cells and voxels of labelled blocks, measured once, with what should be said of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from plaquemap.core.geometry import Grid, Vector, round_up
from plaquemap.core.labelled import LabelledBlock, labels_on
from plaquemap.segmentation.normalisation import CELL, fold
from plaquemap.training.classifiers import UNKNOWN, Table
from plaquemap.training.contrasts import Surroundings, survey
from plaquemap.training.marker_network import GATE_OPENS, Measures, compressed
from plaquemap.training.views import view_of

_STRIDE = 16
_CORE_SHARE = 1 / 8
_NEAR = (3, 5, 5)
"""The box about an object's voxels in which its outline is learnt."""
_GATE_CELLS, _OUTLINED_CELLS = 50_000, 8_000
"""The most cells that are kept, of those with objects and again of those without."""
_GATE_MARGIN = 1.0
"""Voxels are also learnt from in cells that the gate only just rejects."""


@dataclass(frozen=True)
class Surveyed:
    """A block on the model's grid."""

    cells: Tensor
    around: Surroundings
    targets: Tensor
    """(cells, 64, 3): whether each voxel is in an object, in its core, and within its outline.
    The last is only known near an object."""
    fold: int

    @classmethod
    def of(cls, block: LabelledBlock, ids: np.ndarray, voxel_um: Vector, part: int) -> Surveyed:
        grid = Grid(block.image.shape, block.voxel_um)
        ids = labels_on(ids, grid, grid.resampled(voxel_um))
        # Mirrored at the far faces, as in a run.
        margins = [(0, n) for n in np.subtract(round_up(ids.shape, (_STRIDE,) * 3), ids.shape)]
        outlines = np.where(ndimage.maximum_filter(ids > 0, _NEAR), ids > 0, np.int8(UNKNOWN))
        codes = view_of(block, voxel_um, steady_noise=True).codes
        cells, *targets = (
            torch.from_numpy(fold(np.pad(volume, margins, "symmetric")))
            for volume in (codes, ids > 0, _cores(ids), outlines)
        )
        return cls(cells[None], survey(cells[None]), torch.stack(targets, -1).flatten(0, 2), part)

    @property
    def holds(self) -> Tensor:
        return self.targets[..., 0].bool().any(1)


def cell_table(blocks: Sequence[Surveyed]) -> Table:
    wanted = [torch.ones_like(block.holds) for block in blocks]
    parts = []
    for block, (index, weights) in zip(blocks, _thin(blocks, wanted, _GATE_CELLS), strict=True):
        folds = torch.full_like(index, block.fold)
        parts.append((block.around.contrasts[index], block.holds[index, None], weights, folds))
    return Table(*map(torch.cat, zip(*parts, strict=True)))


@torch.no_grad()
def voxel_table(blocks: Sequence[Surveyed], gate: nn.Module, measures: Measures) -> Table:
    logits = (gate(compressed(block.around.contrasts))[:, 0] for block in blocks)
    wanted = [own > GATE_OPENS - _GATE_MARGIN for own in logits]
    parts = []
    for block, (index, weights) in zip(blocks, _thin(blocks, wanted, _OUTLINED_CELLS), strict=True):
        rows = measures(block.cells, block.around, index).transpose(1, 2)
        weights = weights.repeat_interleave(CELL**3)
        folds = torch.full(weights.shape, block.fold)
        parts.append((rows.flatten(0, 1), block.targets[index].flatten(0, 1), weights, folds))
    return Table(*map(torch.cat, zip(*parts, strict=True)))


def _thin(
    blocks: Sequence[Surveyed], wanted: Sequence[Tensor], most: int
) -> list[tuple[Tensor, Tensor]]:
    """For each block, some of its cells that hold objects or are `wanted`, and their weights."""
    holds = torch.cat([block.holds for block in blocks])
    weights, generator = torch.zeros(len(holds)), torch.Generator().manual_seed(0)
    for kind in holds, torch.cat(list(wanted)) & ~holds:
        index = torch.nonzero(kind)[:, 0]
        kept = index[torch.randperm(len(index), generator=generator)[:most]]
        weights[kept] = max(1, len(index) / most)
    parts = weights.split([len(own) for own in wanted])
    return [(torch.nonzero(own)[:, 0], own[own > 0]) for own in parts]


def _cores(ids: np.ndarray) -> np.ndarray:
    cores = np.zeros(ids.shape, bool)
    for number, box in enumerate(ndimage.find_objects(ids), 1):
        if box:
            own = ids[box] == number
            places = np.argwhere(own)
            distances = (((places - places.mean(axis=0)) / own.shape) ** 2).sum(axis=1)
            cores[box][tuple(places[distances <= np.quantile(distances, _CORE_SHARE)].T)] = True
    return cores
