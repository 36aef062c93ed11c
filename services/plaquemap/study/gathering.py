"""What both ways onto one grid share: samples in one space, and samples that are registered."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from plaquemap.core.atlas import LEFT, RIGHT, Atlas
from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.labelled import labels_on
from plaquemap.core.orientation import reorient, reorient_volume
from plaquemap.core.resampling import axis_weights, read_resampled
from plaquemap.formats.registration_folder import Space
from plaquemap.formats.spaces import within
from plaquemap.segmentation.tissue import find_tissue
from plaquemap.statistics.cohort import Burden, Cohort, Midline
from plaquemap.store.base import Store
from plaquemap.study.maps import Map, refuse_too_many

_ANATOMY_VOXELS = 2**21


@dataclass(frozen=True)
class Gathered:
    cohort: Cohort
    space: Space
    """Where the cohort's grid lies, for writing maps."""
    anatomy: np.ndarray | None
    """On that grid."""
    methods: str
    """How the samples came onto it, to go before the statistics' own paragraph."""
    notes: list[str] = field(default_factory=list)
    is_folded: bool = False
    """Whether right hemibrains have been mirrored already."""
    registrations: pd.DataFrame | None = None


class Shelf:
    """Keeps the maps in a nameless file, so that memory need not hold them all."""

    def __init__(self, store: Store, bins: Grid, count: int) -> None:
        refuse_too_many(bins)
        with store.temporary_file() as file:
            self._maps = np.asarray(
                np.memmap(file, np.float32, "w+", shape=(count, 2, *bins.shape))
            )
        self.burdens: list[Burden] = []
        self._names: dict[bytes, list[str]] = {}

    def add(self, name: str, load: np.ndarray, coverage: np.ndarray, is_shared: bool) -> None:
        """A coverage that `is_shared` among samples is not copied."""
        own_load, own_coverage = self._maps[len(self.burdens)]
        np.minimum(load, coverage, out=own_load)
        if not is_shared:
            own_coverage[:] = coverage
        self.burdens.append(Burden(own_load, coverage if is_shared else own_coverage))
        if own_load.any():
            self._names.setdefault(hashlib.sha256(own_load.data).digest(), []).append(name)

    def notes(self) -> list[str]:
        return [
            f"{' and '.join(names)} have identical maps. Is one a copy of the other?"
            for names in self._names.values()
            if len(names) > 1
        ]


def all_or_none(objects: Sequence[pd.DataFrame | None]) -> list[pd.DataFrame] | None:
    """Objects are described only if every sample has them, which a burden map has not."""
    tables = [table for table in objects if table is not None]
    return tables if len(tables) == len(objects) else None


def read_anatomy(anatomy: Map, orientation: str | None) -> tuple[Volume, np.ndarray]:
    """A small copy, and its tissue."""
    small = within(anatomy.grid, _ANATOMY_VOXELS)
    image = read_resampled(anatomy.source, anatomy.grid, small)
    return Volume(image, small, orientation), find_tissue(image, small.voxel_um)


def averaged(values: np.ndarray, grid: Grid, bins: Grid) -> np.ndarray:
    """An array that is in memory, as float32 on another grid."""
    across, rows, columns = (axis_weights(grid, bins, axis) for axis in range(3))
    planes = [(columns @ (rows @ plane.astype(np.float32)).T).T.ravel() for plane in values]
    return (across @ np.array(planes)).reshape(bins.shape)


def atlas_on(atlas: Atlas, bins: Grid, orientation: str) -> tuple[Atlas, Midline, np.ndarray]:
    """For bins that span the atlas, in any orientation. The array is each bin's share of brain."""
    turned = reorient_volume(Volume(atlas.annotation, atlas.grid, "asr"), orientation)[0].grid
    grid = Grid(turned.shape, turned.voxel_um, bins.resampled(turned.voxel_um).origin_um)
    template, *labels = (
        reorient(array, "asr", orientation)
        for array in (atlas.template, atlas.annotation, atlas.hemispheres)
    )
    annotation, hemispheres = (labels_on(array, grid, bins) for array in labels)
    axis = lateral_axis(orientation)
    middle = atlas.hemispheres[atlas.grid.shape[0] // 2]
    columns = np.flatnonzero((middle == RIGHT).sum(axis=0) > (middle == LEFT).sum(axis=0))
    edge = columns.max(initial=-1) + 1
    edge = edge if orientation[axis] == "r" else grid.shape[axis] - edge
    midline = Midline(axis, float(grid.to_um(np.full(3, edge - 0.5))[axis]))
    mean = averaged(template, grid, bins)
    binned = Atlas(atlas.name, bins, mean, annotation, hemispheres, atlas.structures)
    return binned, midline, averaged(labels[0] > 0, grid, bins)


def lateral_axis(orientation: str) -> int:
    return orientation.replace("l", "r").index("r")
