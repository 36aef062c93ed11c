"""A 3D HRNet (section 2.4), as a list of layers that a random walker can go back through."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, conv3d, interpolate

from plaquemap.core.chen2023 import Output

_WIDTHS = (16, 32, 64)
_FUSED_WIDTH = 32


class Skip(nn.Module):
    """Hands on an earlier layer's activations, by number, as they are."""

    def __init__(self, source: int) -> None:
        super().__init__()
        self.source = source

    def forward(self, activations: Tensor) -> Tensor:
        return activations

    def excite(self, activations: Tensor) -> Tensor:
        """As `forward`, but with only the positive weights and no bias."""
        return activations

    def trace(self, shares: Tensor) -> Tensor:
        """The transpose of `excite`."""
        return shares


class Convolution(Skip):
    """A convolution with batch normalisation, on a grid `shrink` times coarser, then enlarged.

    Averaging stands in for a stride, whose uneven weights would chequer the response map.
    """

    def __init__(
        self, source: int, widths: tuple[int, int], kernel: int, shrink: int = 1, enlarge: int = 1
    ) -> None:
        super().__init__(source)
        self.padding, self.shrink, self.enlarge = kernel // 2, shrink, enlarge
        self.conv = nn.Conv3d(*widths, kernel, padding=self.padding, bias=False)
        self.norm = nn.BatchNorm3d(widths[1])

    def forward(self, activations: Tensor) -> Tensor:
        return _enlarged(self.norm(self.conv(_shrunk(activations, self.shrink))), self.enlarge)

    def excite(self, activations: Tensor) -> Tensor:
        maps = conv3d(_shrunk(activations, self.shrink), self._kernel(), padding=self.padding)
        return _enlarged(maps, self.enlarge)

    def trace(self, shares: Tensor) -> Tensor:
        kernel = self._kernel().transpose(0, 1).flip(2, 3, 4) * (self.enlarge / self.shrink) ** 3
        maps = conv3d(_shrunk(shares, self.enlarge), kernel, padding=self.padding)
        return _enlarged(maps, self.shrink)

    def _kernel(self) -> Tensor:
        """Normalisation is part of the weight, and may turn its sign."""
        assert self.norm.running_var is not None
        gain = self.norm.weight / torch.sqrt(self.norm.running_var + self.norm.eps)
        return (self.conv.weight * gain.view(-1, 1, 1, 1, 1)).relu()


class HRNet(nn.Module):
    """Branches at strides 4, 8 and 16. Each layer is the ReLU of the sum of its paths.

    Activation 0 is the image, and activation n + 1 comes from layer n.
    """

    def __init__(self, output: Output) -> None:
        super().__init__()
        self.layers: list[Sequence[Skip]] = []
        self.paths = nn.ModuleList()
        self.widths = [1]
        fine = self.add(_WIDTHS[0], self._halving(0, _WIDTHS[0]))
        branches = [self._block(self.add(_WIDTHS[0], self._halving(fine, _WIDTHS[0])))]
        for width in _WIDTHS[1:]:
            branches.append(self.add(width, self._halving(branches[-1], width)))
            branches = [self._block(branch) for branch in branches]
            wanted = 1 if output == "keep" and width == _WIDTHS[-1] else len(branches)
            branches = [self._fuse(branches, rank) for rank in range(wanted)]
        if output == "fuse":
            # Joining the branches' channels and then mixing them is the same as this sum.
            paths = (self._enlarging(b, _FUSED_WIDTH, rank) for rank, b in enumerate(branches))
            self.add(_FUSED_WIDTH, *paths)

    def add(self, width: int, *paths: Skip) -> int:
        """Append a layer. Returns the number of its activation."""
        self.layers.append(paths)
        self.paths.extend(paths)
        self.widths.append(width)
        return len(self.layers)

    def forward(self, image: Tensor) -> list[Tensor]:
        activations = [image]
        for layer in self.layers:
            activations.append(_total([path(activations[path.source]) for path in layer]).relu())
        return activations

    def ratios(self, activations: list[Tensor]) -> list[Tensor]:
        """Each layer's activation times equation 3's Z, which makes its transitions sum to 1."""
        return [
            normalised(own, _total([path.excite(activations[path.source]) for path in layer]))
            for layer, own in zip(self.layers, activations[1:], strict=True)
        ]

    def walk(self, visits: Tensor, ratios: Sequence[Tensor]) -> Tensor:
        """Equations 2 and 3, from the last layer to the image.

        What is passed down is the probability of a visit over the activation there, as that
        activation is a factor of every transition to it.
        """
        arriving: list[list[Tensor]] = [[] for _ in self.layers] + [[visits]]
        for layer, ratio in reversed(list(zip(self.layers, ratios, strict=True))):
            shares = _total(arriving.pop()) * ratio
            for path in layer:
                arriving[path.source].append(path.trace(shares))
        return _total(arriving[0])

    def _block(self, source: int) -> int:
        width = self.widths[source]
        inner = self.add(width, Convolution(source, (width, width), 3))
        return self.add(width, Convolution(inner, (width, width), 3), Skip(source))

    def _fuse(self, branches: list[int], rank: int) -> int:
        """The branch of that rank, with what each of the others has to add."""
        width = self.widths[branches[rank]]
        paths = [Skip(branches[rank])]
        for other, source in enumerate(branches):
            if other > rank:
                paths.append(self._enlarging(source, width, other - rank))
            elif other < rank:
                for _ in range(rank - other - 1):
                    source = self.add(_WIDTHS[other], self._halving(source, _WIDTHS[other]))
                paths.append(self._halving(source, width))
        return self.add(width, *paths)

    def _halving(self, source: int, width: int) -> Convolution:
        return Convolution(source, (self.widths[source], width), 3, shrink=2)

    def _enlarging(self, source: int, width: int, doublings: int) -> Convolution:
        return Convolution(source, (self.widths[source], width), 1, enlarge=2**doublings)


def normalised(values: Tensor | float, excitation: Tensor) -> Tensor:
    """A walker that has no way back is lost."""
    return values / (excitation + 1e-10)


def _shrunk(maps: Tensor, factor: int) -> Tensor:
    return avg_pool3d(maps, factor) if factor > 1 else maps


def _enlarged(maps: Tensor, factor: int) -> Tensor:
    return interpolate(maps, scale_factor=float(factor)) if factor > 1 else maps


def _total(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])
