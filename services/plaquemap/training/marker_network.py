"""The network that learns a lab's marker: a gate for cells, and a classifier of their voxels.

A few blocks cannot teach filters. They learn to recognise the block instead of the object, so both
classifiers see only fixed contrasts and, where it helps, the shipped network's opinion.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from plaquemap.segmentation.normalisation import CELL
from plaquemap.training.contrasts import FILTERS, HEIGHTS, Filters, Surroundings, survey
from plaquemap.training.network import PlaqueNet, neighbourhoods, padded, rows

GATE_OPENS = -3.5
"""The logit. A cell that the gate misses is lost, while one too many only costs time."""
_VOXELS = CELL**3
_GAIN_SPREAD = 0.15
_DOUBT = 0.7
"""Noise on the shipped network's opinion, or its mistakes in other tissue would be followed."""


@dataclass(frozen=True)
class Lens:
    """One way of looking at a voxel. The fewer measures, the better it carries to other blocks."""

    name: str
    filters: tuple[str, ...]
    grain_power: float = 0.0
    """Contrasts are divided by the grain to this power. At 1 the grain replaces the run's noise.
    Below 0 it asks more of an object where that noise is mostly texture."""
    sees_peak: bool = False
    asks_shipped: bool = False
    handicap: float = 1.0
    """A factor on its error when lenses are compared. One that sees more is slower, and more
    readily learns what the labelled blocks happen to share."""

    def pick(self, measures: Tensor) -> Tensor:
        """Its own columns, from those of `ALL`."""
        peak, opinions = [len(FILTERS)] * self.sees_peak, [-4, -3, -2] * self.asks_shipped
        return measures[:, [*map(FILTERS.index, self.filters), *peak, *opinions, -1]]

    def prepare(self, measures: Tensor, varied: bool) -> Tensor:
        count = len(self.filters) + self.sees_peak
        contrasts = measures[:, :count] * measures[:, -1:] ** -self.grain_power
        if not self.asks_shipped:
            return compressed(contrasts, varied)
        opinions = measures[:, count:-1]
        if varied:
            opinions = opinions + _DOUBT * torch.randn(len(opinions), 1)
        return torch.cat([compressed(contrasts, varied), opinions], 1)


ALL = Lens("the shipped network", FILTERS, sees_peak=True, asks_shipped=True, handicap=1.15)
LENSES = (
    Lens("height", HEIGHTS, grain_power=1),
    Lens("spots", FILTERS[len(HEIGHTS) :], grain_power=-0.5),
    Lens("all contrasts", FILTERS, sees_peak=True, handicap=1.05),
    ALL,
)


class Measures(nn.Module):
    """(cells, measures, 64): a lens's filters, the peak, the opinions, and the grain."""

    def __init__(self, lens: Lens, shipped: PlaqueNet) -> None:
        super().__init__()
        self.lens, self.filters = lens, Filters(lens.filters)
        self.shipped = shipped if lens.asks_shipped else None

    def forward(self, cells: Tensor, around: Surroundings, index: Tensor) -> Tensor:
        def of_cells(values: Tensor) -> Tensor:
            return values.index_select(0, index)[:, None, None].expand(-1, 1, _VOXELS)

        codes = rows(cells.flatten(0, 3), neighbourhoods(index, cells))
        columns = [self.filters(codes, around.background.index_select(0, index))]
        if self.lens.sees_peak:
            columns.append(of_cells(around.peak))
        if self.shipped:
            features, gate = self.shipped.survey(cells)
            logits = self.shipped.outline(cells, features, index).reshape(-1, 2, _VOXELS)
            columns.append(compressed(torch.cat([logits, of_cells(gate)], 1)))
        return torch.cat([*columns, of_cells(around.grain)], 1)


class MarkerNet(nn.Module):
    """See `core.model.Model.network` for what goes in and comes out."""

    def __init__(
        self, gate: nn.Module, measures: Measures, voxels: nn.Module, level: float, splits: bool
    ) -> None:
        """Voxels are marked from the logit `level`. Touching objects are split by their cores."""
        super().__init__()
        self.gate, self.measures, self.voxels = gate, measures, voxels
        self.level, self.splits = level, float(splits)

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        around = survey(cells)
        index = torch.nonzero(self.gate(compressed(around.contrasts))[:, 0] > GATE_OPENS)[:, 0]
        measures = self.measures(cells, around, padded(index))
        inputs = self.measures.lens.prepare(measures, False).transpose(1, 2)
        mask, cores = self.voxels(inputs).transpose(1, 2).flatten(1).chunk(2, 1)
        return index, torch.cat([mask - self.level, cores * self.splits], 1)[: index.shape[0]]


def compressed(deviations: Tensor, varied: bool = False) -> Tensor:
    """Linear near 0 and a fourth root beyond, since a logarithm is slow in the runtimes."""
    if varied:
        deviations = deviations * (_GAIN_SPREAD * torch.randn(len(deviations), 1)).exp()
    root = (deviations * deviations + 1).sqrt().sqrt()
    return deviations / (root * root.sqrt())
