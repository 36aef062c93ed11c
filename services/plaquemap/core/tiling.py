"""The one lattice of tiles that the network sees in a sample. Blocks only group its tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from plaquemap.core.geometry import Box, Shape, ceil_div, round_up, triple

_STRIDE = 16
_HALO = 8
_LONGEST_TILE, _LONGEST_OF_MANY = 192, 256
"""Long tiles overlap less, but a small sample needs enough of them to share among workers."""
_BLOCK_VOXELS = 2**25


@dataclass(frozen=True)
class Tiling:
    """Cores cover the volume without overlap. Each is seen through a window of one shape."""

    shape: Shape
    core: Shape
    window: Shape

    @classmethod
    def of(cls, shape: Shape) -> Tiling:
        longest = _LONGEST_OF_MANY if math.prod(shape) > 2 * _BLOCK_VOXELS else _LONGEST_TILE
        cuts = (_cheapest_cut(length, longest) for length in round_up(shape, (_STRIDE,) * 3))
        cores, windows = zip(*cuts, strict=True)
        return cls(shape, triple(cores), triple(windows))

    @property
    def counts(self) -> Shape:
        return ceil_div(self.shape, self.core)

    def cores(self, block: Box) -> Iterator[Box]:
        return block.split(self.core)

    def place(self, core: Box) -> Shape:
        return triple(start // side for start, side in zip(core.start, self.core, strict=True))

    def window_of(self, core: Box) -> Box:
        """Shifted inwards at the volume's faces, which it passes by less than one stride."""
        padded = round_up(self.shape, (_STRIDE,) * 3)
        axes = zip(core.start, self.window, padded, strict=True)
        start = triple(max(0, min(first - _HALO, end - side)) for first, side, end in axes)
        return Box(start, triple(a + side for a, side in zip(start, self.window, strict=True)))

    def block_shape(self, wanted: Shape | None) -> Shape:
        """A whole number of tiles: at least `wanted`, or else a size that suits memory."""
        if wanted is None:
            # Rows are stored together, so a block grows along x first.
            tiles = max(1, round(_BLOCK_VOXELS / math.prod(self.core)))
            # In even parts, since each block decodes the stored chunks around it as well.
            along_x = math.ceil(self.counts[2] / max(1, round(self.counts[2] / tiles)))
            wanted = (1, max(1, tiles // along_x) * self.core[1], along_x * self.core[2])
        return round_up(map(min, wanted, self.shape, strict=True), self.core)


def _cheapest_cut(length: int, longest: int) -> tuple[int, int]:
    """The core and window along one axis that give the network the fewest voxels."""
    if length <= longest:
        return length, length
    cuts = []
    for core in range(_STRIDE, longest, _STRIDE):
        window = core + 2 * _HALO
        cuts.append((-(-length // core) * window, core, window))
    return min(cuts)[1:]
