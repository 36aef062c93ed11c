"""Placed tiles as one image, which is fused only where it is read."""

import functools
from collections.abc import Sequence

import numpy as np

from plaquemap.core.geometry import Box, Shape, Vector, triple
from plaquemap.core.sharding import to_dtype
from plaquemap.core.source import ImageSource
from plaquemap.stitching import stripes
from plaquemap.stitching.flat_field import NO_SHADING, gain_over


class Mosaic:
    """An `ImageSource`. A voxel's value does not depend on the box in which it is read.

    Tiles lie on whole voxels: interpolating would blur small plaques, and by another amount in
    each tile. In an overlap each tile fades towards its edge.
    """

    voxel_um: Vector | None = None
    orientation: str | None = None
    slow_axis = 0

    def __init__(
        self,
        tiles: Sequence[ImageSource],
        positions: np.ndarray,
        flat_field: np.ndarray | None = None,
        destripe: stripes.Direction | None = None,
        padded: bool = False,
        fill: float = 0,
    ) -> None:
        """`padded` says that a tile's zeros were not imaged. `fill` is for where nothing was."""
        self._tiles, self._destripe = tiles, destripe
        self._flat_field = tuple(NO_SHADING if flat_field is None else flat_field)
        self._padded, self._fill = padded, fill
        # Of all lattices, the one to which rounding moves the tiles least.
        phase = np.angle(np.exp(2j * np.pi * positions).sum(axis=0)) / (2 * np.pi)
        placed = np.rint(positions - phase).astype(int)
        self.corner: Shape = triple(placed.min(axis=0).tolist())
        self.origin: np.ndarray = self.corner + phase
        """Where voxel 0 lies in the frame of `positions`. `corner` is that, rounded."""
        self._starts = placed - self.corner
        self._stops = self._starts + [tile.shape for tile in tiles]
        self.shape: Shape = triple(self._stops.max(axis=0).tolist())
        self.dtype = tiles[0].dtype
        self.read_unit: Shape = (1, *tiles[0].shape[1:]) if destripe else tiles[0].read_unit

    def read(self, box: Box) -> np.ndarray:
        total = np.zeros(box.shape, np.float32)
        weights = np.zeros(box.shape, np.float32)
        for tile, own, place in self._parts(box):
            self._add(tile, own, total[place.slices], weights[place.slices])
        fused = np.empty(box.shape, self.dtype)
        for plane, plane_total, weight in zip(fused, total, weights, strict=True):
            empty = weight == 0
            plane_total[empty], weight[empty] = self._fill, 1
            plane[:] = to_dtype(np.divide(plane_total, weight, out=plane_total), self.dtype)
        return fused

    def imaged(self, box: Box) -> np.ndarray:
        covered = np.zeros(box.shape, bool)
        for tile, own, place in self._parts(box):
            covered[place.slices] |= tile.read(own) != 0 if self._padded else True
        return covered

    def _parts(self, box: Box) -> list[tuple[ImageSource, Box, Box]]:
        """Each tile that meets the box, with the shared voxels as the tile's and as the box's."""
        parts = []
        meeting = ((self._starts < box.stop) & (self._stops > box.start)).all(axis=1)
        for index in np.flatnonzero(meeting).tolist():
            whole = Box(triple(self._starts[index].tolist()), triple(self._stops[index].tolist()))
            shared = whole.clipped(box)
            parts.append((self._tiles[index], shared.relative_to(whole), shared.relative_to(box)))
        return parts

    def _add(self, tile: ImageSource, own: Box, total: np.ndarray, weights: np.ndarray) -> None:
        factors = _factors(tile.shape[1:], self._flat_field)
        weight, scale, lift = (factor[own.slices[1:]] for factor in factors)
        for plane, plane_total, plane_weight in zip(
            self._planes(tile, own), total, weights, strict=True
        ):
            # Zeros stay zeros, which is how a user leaves out a tear.
            lit = True if plane.all() else plane != 0
            added = np.multiply(plane, scale, dtype=np.float32)
            np.add(added, lift, out=added, where=lit)
            plane_total += added
            np.add(plane_weight, weight, out=plane_weight, where=lit if self._padded else True)

    def _planes(self, tile: ImageSource, own: Box) -> Sequence[np.ndarray] | np.ndarray:
        if not self._destripe:
            return tile.read(own)
        dark = self._flat_field[0]
        wholes = Box((own.start[0], 0, 0), (own.stop[0], *tile.shape[1:]))
        return [
            stripes.destripe(tile.read(plane)[0], self._destripe, dark)[own.slices[1:]].copy()
            for plane in wholes.split((1, *tile.shape[1:]))
        ]


@functools.lru_cache(maxsize=4)
def _factors(shape: tuple[int, int], flat_field: tuple[float, ...]) -> tuple[np.ndarray, ...]:
    """A pixel's weight. Its corrected value times that weight is `pixel * scale + lift`."""
    ramps = (np.minimum(np.arange(1, n + 1), np.arange(n, 0, -1)).astype(np.float32) for n in shape)
    weight = np.multiply.outer(*ramps)
    scale = weight * gain_over(np.array(flat_field), shape)
    return weight, scale, (weight - scale) * np.float32(flat_field[0])
