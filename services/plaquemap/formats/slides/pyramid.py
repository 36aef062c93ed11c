"""The OME-Zarr 0.5 pyramid of one slide: its colours as (c, y, x), or its labels as (y, x)."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from plaquemap.core.geometry import Box, Grid, Shape, triple
from plaquemap.core.series import coarser_plane
from plaquemap.formats.pyramid import (
    FOR_NOISE,
    FOR_RUNS,
    open_array,
    plain_errors,
    sharded,
    write_group,
)
from plaquemap.store.base import Store

_COARSE_SHARD, _COARSE_CHUNK = (1, 2048, 2048), 256
_COLOURS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


class PlanePyramid:
    """Boxes and grids are (1, y, x). Level n has pixels 2**n times those of level 0."""

    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._prefix = store, prefix
        self._levels: dict[int, Any] = {}

    def create(self, grid: Grid, colour: bool, shard: Shape, chunk: int, level: int = 0) -> None:
        """Each of the boxes that are written side by side must be a whole shard."""
        lead = [3] if colour else []
        metadata = sharded(
            [*lead, *grid.shape[1:]],
            "uint8" if colour else "uint32",
            [*lead, *shard[1:]],
            [*lead, chunk, chunk],
            FOR_NOISE if colour else FOR_RUNS,
        )
        metadata["dimension_names"] = ["c"] * colour + ["y", "x"]
        options = {"metadata": metadata, "create": True, "open": True}
        self._levels[level] = open_array(self._store, f"{self._prefix}/{level}", **options)

    def read(self, box: Box | None = None, level: int = 0) -> np.ndarray:
        """(y, x, 3) colours or (y, x) labels."""
        with plain_errors(self._prefix):
            return self._part(box, level).read().result()

    def write(self, box: Box, pixels: np.ndarray, level: int = 0) -> None:
        with plain_errors(self._prefix):
            self._part(box, level).write(pixels).result()

    def finish(self, grid: Grid, levels: int, halve: Callable[[np.ndarray], np.ndarray]) -> None:
        """Once level 0 is written, derive the others and describe them all."""
        colour = self._part(None, 0).ndim == 3
        grids = [coarser_plane(grid, 2**level) for level in range(levels)]
        for level in range(1, levels):
            self.create(grids[level], colour, _COARSE_SHARD, _COARSE_CHUNK, level)
            for box in Box.of(grids[level - 1].shape).split(triple(2 * n for n in _COARSE_SHARD)):
                self.write(box.coarsened(2), halve(self.read(box, level - 1)), level)
        shown = (
            {"omero": _in_colour()} if colour else {"image-label": {"source": {"image": "../../"}}}
        )
        write_group(self._store, self._prefix, multiscales=[_multiscale(grids, colour)], **shown)

    def grid(self) -> Grid:
        """Of level 0, in a finished pyramid."""
        group = json.loads(self._store.read(f"{self._prefix}/zarr.json"))
        first = group["attributes"]["ome"]["multiscales"][0]["datasets"][0]
        scale, shift = first["coordinateTransformations"]
        shape = triple([1, *self._part(None, 0).shape[:2]])
        return Grid(
            shape, triple([1.0, *scale["scale"][-2:]]), triple([0.0, *shift["translation"][-2:]])
        )

    def _part(self, box: Box | None, level: int) -> Any:
        if level not in self._levels:
            self._levels[level] = open_array(self._store, f"{self._prefix}/{level}")
        array = self._levels[level]
        array = array.transpose((1, 2, 0)) if array.ndim == 3 else array
        return array[box.slices[1:]] if box else array


def _multiscale(grids: list[Grid], colour: bool) -> dict[str, Any]:
    return {
        "axes": [{"name": "c", "type": "channel"}] * colour
        + [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "yx"],
        "datasets": [
            {
                "path": str(number),
                "coordinateTransformations": [
                    {"type": "scale", "scale": [1.0] * colour + [*grid.voxel_um[1:]]},
                    {"type": "translation", "translation": [0.0] * colour + [*grid.origin_um[1:]]},
                ],
            }
            for number, grid in enumerate(grids)
        ],
    }


def _in_colour() -> dict[str, Any]:
    window = {"start": 0, "end": 255, "min": 0, "max": 255}
    channels = [
        {"label": name, "color": code, "window": window, "active": True}
        for name, code in _COLOURS.items()
    ]
    return {"channels": channels, "rdefs": {"model": "color"}}
