"""Reading a mask or a burden map of any size into bins, a piece at a time."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Grid, Vector, triple
from plaquemap.core.resampling import read_resampled
from plaquemap.formats.images.reader import Reader, spell_shape
from plaquemap.measurement.census import Census

_MOST_BINS = 2**25
_NEARLY = 0.8
"""Averaging voxels that are nearly bins already would only blur them."""
_COARSEST_LABELS_UM = 40.0
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Map:
    source: Reader
    grid: Grid

    def on(self, bins: Grid, within: Map | None = None) -> tuple[np.ndarray, pd.DataFrame | None]:
        """The share of each bin that is marked and, if this is a mask, its objects.

        What lies outside `within` does not count.
        """
        census = Census(self.grid.shape, self.source.slow_axis)
        shares = _Shares(self, census, within if within and self._reads_like(within) else None)
        binned = read_resampled(shares, self.grid, bins)
        if shares.has_fractions:
            return binned, None
        centroids, voxels = census.objects()
        axes = zip(self.grid.shape, self.grid.voxel_um, strict=True)
        size = voxels * math.prod(um for length, um in axes if length > 1)
        return binned, objects_table(self.grid.to_um(centroids), size)

    def shares_on(self, bins: Grid) -> np.ndarray:
        return read_resampled(_Shares(self), self.grid, bins)

    def _reads_like(self, other: Map) -> bool:
        return (self.grid, self.source.slow_axis) == (other.grid, other.source.slow_axis)


def objects_table(points_um: np.ndarray, sizes: np.ndarray) -> pd.DataFrame:
    columns = ["z_um", "y_um", "x_um", "size"]
    return pd.DataFrame(np.column_stack([points_um, sizes]), columns=columns, dtype=np.float32)


def bins_over(grid: Grid, bin_um: float, finest_um: Vector | None = None) -> Grid:
    """A grid of exactly the same extent. By default it is no finer than `grid`."""
    finest = np.array(finest_um or grid.voxel_um)
    wanted = np.where(finest > _NEARLY * bin_um, finest, bin_um)
    shape = np.rint(grid.extent_um / wanted).clip(1)
    if tuple(shape) == grid.shape:
        return grid
    return grid.resampled(triple((grid.extent_um / shape).tolist()))


def refuse_too_many(bins: Grid) -> None:
    if math.prod(bins.shape) > _MOST_BINS:
        raise InputError(
            f"The maps would have {spell_shape(bins.shape)} bins, over the limit of "
            f"{_MOST_BINS:,}. Check that the voxel size is in µm, or give a larger --bin-size."
        )


class _Shares:
    """An `ImageSource` from 0 to 1. Whole numbers are a mask or labels, and others are shares."""

    def __init__(self, map: Map, census: Census | None = None, within: Map | None = None) -> None:
        self._map, self._census, self._within = map, census, within
        source = map.source
        self.shape, self.dtype = source.shape, np.dtype(np.float32)
        self.voxel_um, self.orientation = source.voxel_um, source.orientation
        self.read_unit, self.slow_axis = source.read_unit, source.slow_axis
        self.has_fractions = False
        self._lowest, self._highest = math.inf, 0.0

    def read(self, box: Box) -> np.ndarray:
        values = self._map.source.read(box)
        if self._within:
            values = values * (self._within.source.read(box) > 0)
        self._check(values[values != 0])
        if self.has_fractions:
            return values.clip(0, 1).astype(np.float32)
        if self._census:
            self._census.add(box, values.astype(np.uint32) if values.dtype.kind == "f" else values)
        return (values > 0).astype(np.float32)

    def _check(self, marked: np.ndarray) -> None:
        if not marked.size:
            return
        self._lowest = min(self._lowest, float(marked.min()))
        self._highest = max(self._highest, float(marked.max()))
        self.has_fractions |= marked.dtype.kind == "f" and bool((marked % 1).any())
        # Voxels this large cannot hold labelled objects, so several values are counts or percent.
        graded = self._lowest < self._highest and min(self._map.grid.voxel_um) > _COARSEST_LABELS_UM
        is_shares = self._highest <= 1 + _ROUNDING
        if self._lowest < -_ROUNDING or (not is_shares and (self.has_fractions or graded)):
            raise InputError(
                f"{self._map.source.path} holds values from {self._lowest:g} to "
                f"{self._highest:g}. Give a mask with 0 for the background, or a floating-point "
                "map of shares from 0 to 1: divide percentages by 100."
            )
