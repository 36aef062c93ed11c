"""The network that learns a lab's marker: a gate for cells, and a classifier of their voxels.

A few blocks cannot teach filters. They learn to recognise the block instead of the object, so both
classifiers see only fixed contrasts and, where it helps, the shipped network's opinion.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from plaquemap.segmentation.normalisation import CELL
from plaquemap.training.contrasts import Surroundings, survey
from plaquemap.training.filters import FILTERS, Filters
from plaquemap.training.network import PlaqueNet, neighbourhoods, padded

GATE_OPENS = -3.5
"""The logit. A cell that the gate misses is lost, while one too many only costs time."""
_VOXELS = CELL**3
_GAIN_SPREAD = 0.15
_DOUBT = 0.7
"""Noise on the shipped network's opinion, or its mistakes in other tissue would be followed."""
_CONTRASTS = ("voxel", *FILTERS, "background", "peak", "relief")
_OPINIONS = 3
"""The shipped network's mask, core and gate."""


@dataclass(frozen=True)
class Lens:
    """One way of looking at a voxel. The fewer measures, the better it carries to other blocks."""

    name: str
    contrasts: tuple[str, ...]
    """In the order of `_CONTRASTS`."""
    grain_power: float = 0.0
    """Contrasts are divided by the grain to this power. At 1 the grain replaces the run's noise.
    Below 0 it asks more of an object where that noise is mostly texture."""
    asks_shipped: bool = False
    handicap: float = 1.0
    """A factor on its error when lenses are compared. One that sees more is slower, and more
    readily learns what the labelled blocks happen to share."""

    def pick(self, measures: Tensor) -> Tensor:
        """Its own columns, from those of `ALL`."""
        opinions = range(-1 - _OPINIONS * self.asks_shipped, -1)
        return measures[:, [*map(_CONTRASTS.index, self.contrasts), *opinions, -1]]

    def prepare(self, measures: Tensor, varied: bool) -> Tensor:
        count = len(self.contrasts)
        contrasts = measures[:, :count] * measures[:, -1:] ** -self.grain_power
        if not self.asks_shipped:
            return compressed(contrasts, varied)
        opinions = measures[:, count:-1]
        if varied:
            opinions = opinions + _DOUBT * torch.randn(len(opinions), 1)
        return torch.cat([compressed(contrasts, varied), opinions], 1)


ALL = Lens("everything", _CONTRASTS, asks_shipped=True)
"""What training measures, once for all lenses."""
LENSES = (
    Lens("height", ("voxel", "smoothed", "background"), grain_power=1),
    Lens("spots", (*FILTERS[1:], "relief"), grain_power=-0.5),
    Lens("all contrasts", ("voxel", *FILTERS, "peak", "relief"), handicap=1.05),
    Lens("the shipped network", ("voxel", "peak"), asks_shipped=True, handicap=1.15),
)


class Measures(nn.Module):
    """(cells, measures, 64): a lens's contrasts, the opinions, and the grain."""

    def __init__(self, lens: Lens, shipped: PlaqueNet) -> None:
        super().__init__()
        names = [name for name in lens.contrasts if name in FILTERS]
        self.lens, self.filters = lens, Filters(names) if names else None
        self.shipped = shipped if lens.asks_shipped else None

    def forward(self, cells: Tensor, around: Surroundings, index: Tensor) -> Tensor:
        def of_cells(values: Tensor) -> Tensor:
            return values.index_select(0, index)[:, None, None].expand(-1, 1, _VOXELS)

        columns, background = [], around.background.index_select(0, index)[:, None]
        if "voxel" in self.lens.contrasts:
            columns.append((around.voxels.index_select(0, index) - background)[:, None])
        if self.filters:
            near, floor = neighbourhoods(index, cells), around.floor_of(index)
            columns.append(self.filters(around.voxels, near, background, floor))
        of_cell = {"background": around.background, "peak": around.peak, "relief": around.relief}
        columns += [of_cells(of_cell[name]) for name in self.lens.contrasts if name in of_cell]
        if self.shipped:
            features, gate = self.shipped.survey(cells)
            logits = self.shipped.outline(cells, features, index).reshape(-1, 2, _VOXELS)
            columns.append(compressed(torch.cat([logits, of_cells(gate)], 1)))
        return torch.cat([*columns, of_cells(around.grain)], 1)


class Levels(NamedTuple):
    """The logits that a voxel must pass, both of them, to be marked."""

    mask: float
    outline: float
    """Of being inside an object, given that one is there. The mask's logit also holds the doubt
    whether it is, and alone would shrink a doubtful object to a speck."""


class MarkerNet(nn.Module):
    """See `core.model.Model.network` for what goes in and comes out."""

    def __init__(
        self, gate: nn.Module, measures: Measures, voxels: nn.Module, levels: Levels, splits: bool
    ) -> None:
        """With `splits`, touching objects are split by their cores."""
        super().__init__()
        self.gate, self.measures, self.voxels = gate, measures, voxels
        self.levels, self.splits = levels, float(splits)

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        around = survey(cells)
        index = torch.nonzero(self.gate(compressed(around.contrasts))[:, 0] > GATE_OPENS)[:, 0]
        measures = self.measures(cells, around, padded(index))
        inputs = self.measures.lens.prepare(measures, False).transpose(1, 2)
        mask, cores, outline = self.voxels(inputs).transpose(1, 2).flatten(1).chunk(3, 1)
        mask = (mask - self.levels.mask) * (outline > self.levels.outline)
        return index, torch.cat([mask, cores * self.splits], 1)[: index.shape[0]]


def compressed(deviations: Tensor, varied: bool = False) -> Tensor:
    """Linear near 0 and a fourth root beyond, since a logarithm is slow in the runtimes."""
    if varied:
        deviations = deviations * (_GAIN_SPREAD * torch.randn(len(deviations), 1)).exp()
    root = (deviations * deviations + 1).sqrt().sqrt()
    return deviations / (root * root.sqrt())
