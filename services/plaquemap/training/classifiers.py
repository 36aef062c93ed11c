"""Small classifiers of contrasts. One for each fold is trained at once, on the same batches."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from plaquemap.training.lesson import Lesson
from plaquemap.training.network import activate

UNKNOWN = -1
_WIDTH, _BATCH, _RATE = 16, 1024, 1e-2
_ROWS_FOR_SPREAD = 20_000

Prepare = Callable[[Tensor, bool], Tensor]
"""From rows of measures to a classifier's input, which is varied at random if it is to learn."""


@dataclass(frozen=True)
class Table:
    """One row for each cell or voxel that is learnt from."""

    measures: Tensor
    targets: Tensor
    """The first column says whether it is part of an object. UNKNOWN teaches nothing."""
    weights: Tensor
    """How many rows it stands for, since those that are no object are thinned."""
    folds: Tensor


class Classifiers(nn.Module):
    """Member i learns from all rows but those of fold i, so the last one learns from all."""

    def __init__(self, table: Table, prepare: Prepare, folds: int) -> None:
        super().__init__()
        self.prepare, self.folds = prepare, folds
        usual = prepare(table.measures[:: 1 + len(table.folds) // _ROWS_FOR_SPREAD], False)
        self._mean, self._spread = usual.mean(0), usual.std(0) + 0.1
        widths = usual.shape[1], _WIDTH, _WIDTH, table.targets.shape[1]
        # Members start alike, so that a threshold found for some suits the last.
        layers = [nn.Linear(*sides) for sides in pairwise(widths)]
        self.weights = nn.ParameterList(one.weight.data.T.repeat(folds + 1, 1, 1) for one in layers)
        self.biases = nn.ParameterList(one.bias.data.repeat(folds + 1, 1, 1) for one in layers)

    def forward(self, inputs: Tensor) -> Tensor:
        """(members, rows, outputs) logits."""
        hidden = (inputs - self._mean.to(inputs)) / self._spread.to(inputs)
        for number, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = (activate(hidden) if number else hidden) @ weight + bias
        return hidden

    def fit(self, table: Table, lesson: Lesson, phase: str, steps: int) -> None:
        self.to(lesson.device)
        optimiser = torch.optim.AdamW(self.parameters(), fused=True)
        members, usual = torch.arange(self.folds + 1)[:, None], table.weights.mean()
        for step, _ in lesson.checkpoints.steps(phase, steps, self, [optimiser]):
            rows = torch.randint(len(table.folds), (_BATCH,))
            logits = self(self.prepare(table.measures[rows], True).to(lesson.device))
            targets = table.targets[rows].to(logits).expand_as(logits)
            weights = (table.weights[rows] / usual * (table.folds[rows] != members)).to(logits)
            weights = weights[..., None] * (targets != UNKNOWN)
            optimiser.zero_grad()
            binary_cross_entropy_with_logits(logits, targets, weights).backward()
            optimiser.param_groups[0]["lr"] = _RATE * (1 - step / steps)
            optimiser.step()
        self.cpu()

    def member(self, number: int) -> nn.Sequential:
        """On its own, for prepared inputs."""
        layers = []
        for weight, bias in zip(self.weights, self.biases, strict=True):
            layers.append(layer := nn.Linear(*weight.shape[1:]))
            layer.load_state_dict({"weight": weight[number].T, "bias": bias[number, 0]})
        layers[0].weight.data /= self._spread
        layers[0].bias.data -= layers[0].weight.data @ self._mean
        return nn.Sequential(layers[0], activate, layers[1], activate, layers[2])

    @torch.no_grad()
    def held_out(self, table: Table) -> Tensor:
        """Each row's logits, from the member that never saw it."""
        logits = torch.empty(table.targets.shape)
        for fold in range(self.folds):
            own = table.folds == fold
            logits[own] = self.member(fold)(self.prepare(table.measures[own], False))
        return logits
