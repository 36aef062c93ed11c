"""Objects as coloured balls, for the projections and the 3D view."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plaquemap.core.atlas import ATLAS_ORIENTATION
from plaquemap.core.geometry import Volume
from plaquemap.core.orientation import reorient_volume
from plaquemap.measurement.burden import SIZE_CLASSES, size_classes
from plaquemap.report.regions import main_divisions

# On black. The first are the furthest apart, and go to the largest regions.
_COLOURS = (
    *("#ff6a3d", "#3ddc84", "#4db8ff", "#ffe14d", "#e07bff", "#5ff2e6", "#ff9ec4", "#8f8fff"),
    *("#b6e34b", "#ffb35c", "#e0334f", "#1fa396", "#d9c7ff", "#b08a4f", "#2f74e8", "#e6ffc2"),
)
_OTHER = "#c4c9ce"


@dataclass(frozen=True)
class Colouring:
    """By the atlas's main divisions or, without an atlas, by size class."""

    legend: list[tuple[str, str]]
    """The name and the colour of each code."""
    divisions: list[int]
    code_of_region: pd.Series | None

    @classmethod
    def of(cls, regions: pd.DataFrame | None) -> Colouring:
        if regions is None:
            return cls(list(zip(SIZE_CLASSES, _COLOURS[2::-1], strict=True)), [], None)
        divisions, rows = main_divisions(regions), regions.drop_duplicates("region_id")
        codes = {region: code for code, region in enumerate(divisions)}
        for region, parent in zip(rows["region_id"], rows["parent_id"], strict=True):
            codes.setdefault(region, codes.get(parent, len(divisions)))
        names = rows.set_index("region_id")["name"][divisions]
        legend = [*zip(names, _COLOURS, strict=False), ("Elsewhere", _OTHER)]
        return cls(legend, divisions, pd.Series(codes, dtype=np.uint8))

    def codes(self, objects: pd.DataFrame) -> np.ndarray:
        if self.code_of_region is None:
            return size_classes(objects)
        # Regions that were left out have no row, so their place is -1.
        places = self.code_of_region.index.get_indexer(objects["region_id"])
        return np.append(self.code_of_region, np.uint8(len(self.divisions)))[places]


@dataclass(frozen=True)
class Dots:
    points_um: np.ndarray
    """(n, 3), in the axes of what they are drawn over."""
    radii_um: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(
        cls, objects: pd.DataFrame, colouring: Colouring, matrix: np.ndarray, prefix: str = ""
    ) -> Dots:
        """`matrix` is (4, 4), and moves the positions in the columns `<prefix>z_um` and so on."""
        points = objects[[f"{prefix}{axis}_um" for axis in "zyx"]].to_numpy(np.float32)
        points = points @ matrix[:3, :3].T.astype(np.float32)
        points += matrix[:3, 3]
        return cls(
            points, objects["diameter_um"].to_numpy(np.float32) / 2, colouring.codes(objects)
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, chosen: np.ndarray | slice) -> Dots:
        return Dots(self.points_um[chosen], self.radii_um[chosen], self.codes[chosen])


def upright(volume: Volume) -> tuple[Volume, np.ndarray]:
    """Turned to lie like an atlas, if its orientation is known, and the matrix that does so."""
    return reorient_volume(volume, ATLAS_ORIENTATION) if volume.orientation else (volume, np.eye(4))


def spread(length: int, most: int) -> np.ndarray:
    """At most that many indices, each in the middle of an equal share of `length`."""
    count = min(length, most)
    return (2 * np.arange(count) + 1) * length // max(1, 2 * count)
