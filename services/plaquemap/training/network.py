"""A slim 3D network in the manner of HRNet: three resolutions side by side, then fused.

It takes and gives cells of 4 × 4 × 4 voxels as channels, so a mask at full resolution costs no
more than a coarse one.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import conv3d, interpolate, max_pool3d, relu

from plaquemap.segmentation.normalisation import CELL

_VOXELS = CELL**3
_PEAKS = 6


class _Residual(nn.Conv3d):
    """x + conv(x), with the sum made in the kernel, where it costs nothing once exported."""

    identity: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1)
        self.register_buffer("identity", nn.init.dirac_(torch.empty_like(self.weight)), False)

    def forward(self, features: Tensor) -> Tensor:
        return conv3d(features, self.weight + self.identity, self.bias, padding=1)


class PlaqueNet(nn.Module):
    """(n, z, y, x, 64) normalised voxels to (n, z, y, x, 128) logits: mask, then core."""

    def __init__(self, fine: int = 32, middle: int = 48, coarse: int = 48, head: int = 96) -> None:
        super().__init__()
        self.stem = nn.Conv3d(_VOXELS, _VOXELS, 1)
        self.to_fine = nn.Conv3d(_VOXELS, fine, 1)
        self.peaks_to_fine = nn.Conv3d(_PEAKS, fine, 1)
        self.fine = nn.ModuleList(_Residual(fine) for _ in range(2))
        self.to_middle = nn.Conv3d(fine, middle, 2, stride=2)
        self.middle = nn.ModuleList(_Residual(middle) for _ in range(2))
        self.to_coarse = nn.Conv3d(middle, coarse, 2, stride=2)
        self.coarse = _Residual(coarse)
        self.from_coarse = nn.Conv3d(coarse, middle, 1)
        self.from_middle = nn.Conv3d(middle, fine, 1)
        self.from_fine = nn.Conv3d(fine, head, 1)
        self.from_stem = nn.Conv3d(_VOXELS, head, 1)
        self.from_peaks = nn.Conv3d(_PEAKS, head, 1)
        self.head = nn.Conv3d(head, 2 * _VOXELS, 1)
        nn.init.constant_(self.head.bias, -3.0)  # type: ignore[arg-type]

    def forward(self, cells: Tensor) -> Tensor:
        stem = relu(self.stem(cells.permute(0, 4, 1, 2, 3)))
        peaks = _peaks(cells)
        fine = relu(self.to_fine(stem) + self.peaks_to_fine(peaks))
        fine = relu(self.fine[0](fine))
        middle = relu(self.to_middle(fine))
        middle = relu(self.middle[0](middle))
        coarse = relu(self.to_coarse(middle))
        coarse = relu(self.coarse(coarse))
        middle = middle + interpolate(self.from_coarse(coarse), scale_factor=2.0)
        middle = relu(self.middle[1](middle))
        fine = fine + interpolate(self.from_middle(middle), scale_factor=2.0)
        fine = relu(self.fine[1](fine))
        fused = relu(self.from_fine(fine) + self.from_stem(stem) + self.from_peaks(peaks))
        return self.head(fused).permute(0, 2, 3, 4, 1)


def _peaks(cells: Tensor) -> Tensor:
    """How bright it gets nearby. An outline is judged against that, and ReLUs learn it slowly."""
    own = torch.stack([cells.amax(-1), cells.mean(-1)], dim=1)
    near = max_pool3d(own, 3, 1, 1)
    return torch.cat([own, near, max_pool3d(near, 3, 1, 1)], dim=1)


def export_onnx(network: PlaqueNet, path: Path) -> None:
    free = {0: "tiles", 1: "z", 2: "y", 3: "x"}
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 8, 8, 8, _VOXELS),),
        path,
        input_names=["cells"],
        output_names=["logits"],
        dynamic_axes={"cells": free, "logits": free},
        opset_version=17,
        dynamo=False,
    )
