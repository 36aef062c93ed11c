"""A slim 3D network in the manner of HRNet: three resolutions side by side, then fused.

It works on cells of 4 × 4 × 4 voxels, held as channels. The trunk sees every cell, and its gate
picks the few that may hold deposit. Only those go through the head, which outlines them voxel by
voxel, so the head can be large.
"""

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.functional import conv3d, interpolate

from plaquemap.segmentation.normalisation import CELL, CODE_STEP, ZERO_CODE
from plaquemap.training.onnx_graph import to_onnx

_VOXELS = CELL**3
_SELF_AND_FACES = [13, 4, 10, 12, 14, 16, 22]
"""Among the 27 cells of a neighbourhood."""
_RANGE = 60
"""In codes: the head tells voxels apart down to a twentieth of the brightest one nearby."""
_ROWS_STEP = 1024
_GATE_LEAN = 0.5
activate = nn.LeakyReLU(0.05)
"""With plain ReLUs, the coarse branch dies early in training."""


class _Residual(nn.Conv3d):
    """x + conv(x), activated, with the sum made in the kernel, where it is free once exported."""

    identity: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1)
        self.register_buffer("identity", nn.init.dirac_(torch.empty_like(self.weight)), False)

    def forward(self, features: Tensor) -> Tensor:
        return activate(conv3d(features, self.weight + self.identity, self.bias, padding=1))


class PlaqueNet(nn.Module):
    """See `core.model.Model.network` for what goes in and comes out."""

    def __init__(self, fine: int = 32, middle: int = 48, coarse: int = 64, head: int = 128) -> None:
        super().__init__()
        self.stem = nn.Linear(_VOXELS, fine)
        self.fine = _Residual(fine)
        self.to_middle = nn.Sequential(
            nn.Conv3d(fine, middle, 2, stride=2), activate, _Residual(middle)
        )
        self.to_coarse = nn.Sequential(
            nn.Conv3d(middle, coarse, 2, stride=2), activate, _Residual(coarse), _Residual(coarse)
        )
        self.from_coarse = nn.Conv3d(coarse, middle, 1)
        self.middle = _Residual(middle)
        self.from_middle = nn.Conv3d(middle, fine, 1)
        self.gate = nn.Conv3d(fine, 1, 1)
        self.from_features = nn.Linear(27 * fine, head)
        self.from_voxels = nn.Linear(len(_SELF_AND_FACES) * _VOXELS, head, bias=False)
        self.from_brightest = nn.Linear(27 + 1, head, bias=False)
        self.smooth = nn.Linear(len(_SELF_AND_FACES) * _VOXELS, _VOXELS)
        self.slopes = nn.Linear(head, 2)
        self.hidden = nn.ModuleList(nn.Linear(head, head) for _ in range(2))
        self.head = nn.Linear(head, 2 * _VOXELS)
        nn.init.constant_(self.gate.bias, -2.0)  # type: ignore[arg-type]
        nn.init.constant_(self.head.bias, -1.0)
        nn.init.ones_(self.slopes.bias)
        nn.init.zeros_(self.slopes.weight)
        nn.init.eye_(self.smooth.weight)

    def lean(self, direction: int) -> None:
        """Open the gate wider after training (1), or undo that before more of it (-1).

        The mask stays at even odds: leaning it too would inflate plaques with soft edges most.
        """
        assert self.gate.bias is not None
        self.gate.bias.data += direction * _GATE_LEAN

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        features, gate = self.survey(cells)
        index = torch.nonzero(gate > 0)[:, 0]
        return index, self.outline(cells, features, padded(index))[: index.shape[0]]

    def survey(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """A row of features for every cell, and the logit that it holds deposit."""
        fine = self.fine(activate(self.stem(values(cells))).permute(0, 4, 1, 2, 3))
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.middle(middle + interpolate(self.from_coarse(coarse), scale_factor=2.0))
        fine = activate(fine + interpolate(self.from_middle(middle), scale_factor=2.0))
        return fine.permute(0, 2, 3, 4, 1).flatten(0, 3), self.gate(fine).flatten()

    def outline(self, cells: Tensor, features: Tensor, index: Tensor) -> Tensor:
        near = neighbourhoods(index, cells)
        # An outline is judged against the brightest voxel nearby, which ReLUs would learn slowly.
        brightest = rows(cells.float().amax(-1).reshape(-1, 1), near)
        peak = brightest.amax(1, keepdim=True)
        voxels = rows(cells.flatten(0, 3), near[:, _SELF_AND_FACES]).float()
        voxels = _below(voxels, peak)
        hidden = activate(
            self.from_features(rows(features, near))
            + self.from_voxels(voxels)
            + self.from_brightest(torch.cat([_below(brightest, peak), values(peak)], 1))
        )
        for layer in self.hidden:
            hidden = hidden + activate(layer(hidden))
        # A short cut from each voxel to its own logits, which frees the hidden layers for context.
        direct = self.slopes(hidden)[:, :, None] * self.smooth(voxels)[:, None]
        return self.head(hidden) + direct.flatten(1)


def padded(index: Tensor) -> Tensor:
    """Runtimes compile, and keep, a kernel for each number of rows, so there are only a few."""
    return torch.cat([index, index.new_zeros((_ROWS_STEP - index.shape[0] % _ROWS_STEP,))])


def values(codes: Tensor) -> Tensor:
    return (codes.float() - ZERO_CODE) * CODE_STEP


def _below(codes: Tensor, peak: Tensor) -> Tensor:
    return ((codes - peak).clamp(min=-_RANGE) + _RANGE / 2) * CODE_STEP


def rows(table: Tensor, index: Tensor) -> Tensor:
    """For each row of `index`, the rows of `table` that it names, end to end."""
    return table.index_select(0, index.flatten()).reshape(-1, index.shape[1] * table.shape[1])


def neighbourhoods(index: Tensor, cells: Tensor) -> Tensor:
    """The 27 cells around each of `index`. At a tile's face, the outermost cell is repeated."""
    _, depth, height, width, _ = cells.shape
    near = index[:, None]
    for stride, length in ((height * width, depth), (width, height), (1, width)):
        place = index // stride % length
        before, after = (place > 0).long(), (place < length - 1).long()
        steps = torch.stack([-before, 0 * before, after], 1) * stride
        near = (near[:, :, None] + steps[:, None]).flatten(1)
    return near


def export(network: nn.Module) -> tuple[bytes, bytes]:
    """As ONNX and as safetensors. Both hold the weights rounded to float16, to stay small."""
    weights = save(network.cpu().half().state_dict())
    cells = torch.full((1, 8, 8, 8, _VOXELS), ZERO_CODE, dtype=torch.uint8)
    free = {
        "cells": {0: "tiles", 1: "z", 2: "y", 3: "x"},
        "index": {0: "marked"},
        "logits": {0: "marked"},
    }
    return to_onnx(network.float().eval(), (cells,), ["cells"], ["index", "logits"], free), weights
