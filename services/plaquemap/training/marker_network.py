"""The network that learns a lab's marker: the shipped one, with a second opinion on each voxel.

A few blocks cannot teach a trunk. It learns to recognise the block instead of the object, so the
shipped trunk stays as it is and only its head and gate go on learning. Beside them, two small
classifiers see nothing but local contrast, which carries over best from block to block.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, max_pool3d

from plaquemap.segmentation.normalisation import CELL
from plaquemap.training.network import PlaqueNet, activate, neighbourhoods, rows, values

_VOXELS, _SIDE = CELL**3, 3 * CELL
_BLURS = (0.1, 0.7, 1.2, 2.0)
"""In voxels. The first leaves the image as it is."""
_WIDTH, _GATE_WIDTH = 24, 16
_MARKED_FROM = 0.3
"""The probability. At even odds, each object's unsure rim would be left out of its volume."""
_SUREST = 0.999


class MarkerNet(PlaqueNet):
    """While it learns, `outline` gives both opinions on the mask, with the cores between them."""

    trust: Tensor
    """The head's share in the mask's probability. The rest is the voxel classifier's."""
    splits: Tensor
    """1 if it gives cores, by which touching objects are split, or else 0."""

    def __init__(self, shipped: dict[str, Tensor]) -> None:
        super().__init__()
        self.load_state_dict(shipped)
        self.local = nn.ModuleDict({"cells": _CellClassifier(), "voxels": _VoxelClassifier()})
        self.register_buffer("trust", torch.tensor(0.0))
        self.register_buffer("splits", torch.tensor(1.0))

    def survey(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            fine = self.trunk(cells)
        features, gate = self.read_out(fine)
        return features, gate + self.local["cells"](cells)

    def outline(self, cells: Tensor, features: Tensor, index: Tensor) -> Tensor:
        head = super().outline(cells, features, index)
        local = self.local["voxels"](rows(cells.flatten(0, 3), neighbourhoods(index, cells)))
        if self.training:
            return torch.cat([head, local], 1)
        mask = torch.lerp(local.sigmoid(), head[:, :_VOXELS].sigmoid(), self.trust)
        mask = (_SUREST * mask).clamp(min=1 - _SUREST)
        lean = math.log(1 / _MARKED_FROM - 1)
        return torch.cat([(mask / (1 - mask)).log() + lean, self.splits * head[:, _VOXELS:]], 1)


class _CellClassifier(nn.Module):
    """How a cell's brightest voxel, and its neighbours', stand out from what is around."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, _GATE_WIDTH), activate, nn.Linear(_GATE_WIDTH, 1))

    def forward(self, cells: Tensor) -> Tensor:
        codes = cells.float()[:, None]
        top, mean = _deviations(codes.amax(-1)), _deviations(codes.mean(-1))
        around = avg_pool3d(mean, 3, 1, 1, count_include_pad=False)
        nearby = max_pool3d(top, 3, 1, 1)
        contrasts = [top - mean, top - around, mean - around, nearby - around, around]
        return self.layers(_compressed(torch.stack(contrasts, -1).reshape(-1, 5))).flatten()


class _VoxelClassifier(nn.Module):
    """Fixed filters at each voxel of a cell, then the same few weights for all of them."""

    in_planes: Tensor
    along_z: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, matrix in zip(("in_planes", "along_z"), _filters(), strict=True):
            self.register_buffer(name, torch.from_numpy(matrix).float(), False)
        self._count = self.along_z.shape[1] // CELL
        self.from_voxel = nn.Linear(self._count, _WIDTH)
        self.from_peaks = nn.Linear(2, _WIDTH, bias=False)
        self.layers = nn.Sequential(
            activate, nn.Linear(_WIDTH, _WIDTH), activate, nn.Linear(_WIDTH, 1)
        )

    def forward(self, codes: Tensor) -> Tensor:
        """From the codes of 27 cells, to the logits of the middle one's voxels."""
        # The dimmest cell is the background, which a run may misjudge near the tissue's surface.
        floor = _deviations(codes.reshape(-1, 27, _VOXELS).float().mean(2).amin(1))
        cube = codes.reshape(-1, 3, 3, 3, CELL, CELL, CELL).permute(0, 1, 4, 2, 5, 3, 6)
        planes = _deviations(cube.reshape(-1, _SIDE, _SIDE**2)) - floor[:, None, None]
        filtered = (planes @ self.in_planes).reshape(-1, _SIDE, CELL**2, len(_BLURS))
        filtered = filtered.transpose(1, 2).flatten(2) @ self.along_z
        features = _compressed(filtered).reshape(-1, CELL**2, CELL, self._count)
        peaks = torch.stack([_compressed(planes.amax((1, 2))), features[..., 0].amax((1, 2))], 1)
        hidden = self.from_voxel(features) + self.from_peaks(peaks)[:, None, None]
        return self.layers(hidden).reshape(-1, CELL**2, CELL).transpose(1, 2).flatten(1)


def _filters() -> tuple[np.ndarray, np.ndarray]:
    """Differences of Gaussians and two levels, as one matrix for y and x and one for z."""
    blurs = [_gaussian(sigma) for sigma in _BLURS]
    each = np.eye(len(blurs))
    differences = [each[fine] - each[coarse] for fine, coarse in ((1, 3), (0, 1), (1, 2), (2, 3))]
    in_planes = np.stack([np.kron(blur, blur) for blur in blurs], -1)
    along_z = np.einsum("sio,fs->isof", blurs, [*differences, each[0], each[3]])
    return in_planes.reshape(_SIDE**2, -1), along_z.reshape(_SIDE * len(blurs), -1)


def _gaussian(sigma: float) -> np.ndarray:
    """From the voxels of three cells in a row, to those of the middle one."""
    offsets = np.arange(_SIDE)[:, None] - np.arange(CELL, 2 * CELL)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return weights / weights.sum(axis=0)


def _deviations(codes: Tensor) -> Tensor:
    """Their sinh, which runtimes work out far faster in this form."""
    growth = values(codes).exp()
    return (growth - 1 / growth) / 2


def _compressed(deviations: Tensor) -> Tensor:
    """Linear near 0 and a fourth root beyond, since a logarithm is slow in the runtimes."""
    root = (deviations * deviations + 1).sqrt().sqrt()
    return 2 * deviations / (root * root.sqrt()) - 1
