"""The galleries: typical and doubtful detections, outlined over the image."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np
import pandas as pd

from plaquemap.core.geometry import Box, Grid, triple
from plaquemap.core.quantities import OUTSIDE
from plaquemap.report.dots import spread
from plaquemap.report.pictures import Picture, greys
from plaquemap.report.regions import Row

_CROP_SIDE_VOXELS = (40, 160)
_CROP_REACH_PLANES = 3
_MOST_SORTED = 100_000


@dataclass(frozen=True)
class Crop:
    """The outlines are SVG paths in pixels, from the top left corner."""

    picture: Picture
    shape: tuple[int, ...]
    outline: str
    other_outlines: str
    row: Row
    window: tuple[float, float] | None = None
    """The intensities shown as black and as white, unless it is in colour."""


@dataclass(frozen=True)
class Galleries:
    typical: list[Crop]
    doubtful: list[Crop]
    """Each row has a `doubt`, in words."""


def galleries(objects: pd.DataFrame, crop: Callable[[Row], Crop], markers: int) -> Galleries:
    """Of one of the page's `markers`, with one small read for each picture."""
    count = 12 if markers <= 4 else 6
    return Galleries(*([crop(row) for row in pick(objects, count)] for pick in (typical, doubtful)))


def typical(objects: pd.DataFrame, count: int) -> list[Row]:
    """One from the middle of each equal share of the objects by size, whatever its score.

    On a section specks outnumber all else, so there the shares are of the marked area.
    """
    if objects.empty:
        return []
    drawn = spread(len(objects), _MOST_SORTED)
    by_size = drawn[np.argsort(objects["diameter_um"].to_numpy()[drawn], kind="stable")]
    weights = objects["area_um2"].to_numpy()[by_size] if "area_um2" in objects else 0 * drawn + 1
    middles = (np.arange(count) + 0.5) / count * weights.sum()
    chosen = np.unique(np.searchsorted(np.cumsum(weights), middles))
    return objects.iloc[by_size[chosen]].to_dict("records")


def doubtful(objects: pd.DataFrame, count: int) -> list[Row]:
    """The extremes of each kind in turn, each object once."""
    kinds = [[(place, doubt) for place in _lowest(key, count)] for doubt, key in _doubts(objects)]
    doubts: dict[int, str] = {}
    for place, doubt in filter(None, chain.from_iterable(zip_longest(*kinds))):
        doubts.setdefault(place, doubt)
    chosen = sorted(islice(doubts, count), key=lambda place: doubts[place])
    return objects.iloc[chosen].assign(doubt=[doubts[n] for n in chosen]).to_dict("records")


def _doubts(objects: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Each kind, with a value that is lowest for its worst object and empty where it is moot."""
    largest = -objects["diameter_um"]
    yield "Low score", objects["score"].where(objects["score"] < objects["score"].max())
    yield "Large", largest
    if "vessel_shaped" in objects:
        yield "Dim", objects["max_intensity"]
        yield "Vessel-shaped", largest.where(objects["vessel_shaped"])
    else:
        yield "Long", -objects["length_um"] * objects["elongation"]
    if "region_id" in objects:
        yield "Outside the atlas", largest.where(objects["region_id"] == OUTSIDE.id)


def _lowest(values: pd.Series, count: int) -> list[int]:
    return values.reset_index(drop=True).dropna().nsmallest(count).index.tolist()


def box_around(row: Row, grid: Grid) -> Box:
    """Inside the grid. A section's has one plane, wherever that lies."""
    position_um = np.array([row.get("z_um", 0), row["y_um"], row["x_um"]])
    centre = np.rint(grid.to_index(position_um)).astype(int)
    sides = np.clip(2 * row["length_um"] / np.array(grid.voxel_um[1:]), *_CROP_SIDE_VOXELS)
    shape = np.minimum([2 * _CROP_REACH_PLANES + 1, *sides.astype(int)], grid.shape)
    start = np.clip(centre - shape // 2, 0, grid.shape - shape)
    return Box(triple(start.tolist()), triple((start + shape).tolist()))


def grey_crop(row: Row, image: np.ndarray, labels: np.ndarray, grid: Grid) -> Crop:
    """From a few planes around the object."""
    # A curved or hollow object can miss the plane of its own centroid.
    z = (labels == row["id"]).sum(axis=(1, 2)).argmax()
    own = labels[z] == row["id"]
    # White follows the object itself, or a bright neighbour would hide a dim one.
    white = float(image[z][own].max() if own.any() else image[z].max())
    shades, black = greys(image[z], white)
    return outlined(row, shades, labels[z], row["id"], grid, (black, white))


def outlined(
    row: Row,
    pixels: np.ndarray,
    labels: np.ndarray,
    label: int,
    grid: Grid,
    window: tuple[float, float] | None = None,
) -> Crop:
    picture, own = Picture.of(pixels, np.multiply(labels.shape, grid.voxel_um[1:])), labels == label
    return Crop(
        picture, labels.shape, _outline(own), _outline(np.where(own, 0, labels)), row, window
    )


def _outline(labels: np.ndarray) -> str:
    """An SVG path along every pixel edge at which the label changes."""
    padded = np.pad(labels, 1)
    above = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1]).tolist()
    left = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1]).tolist()
    return "".join([f"M{x} {y}h1" for y, x in above] + [f"M{x} {y}v1" for y, x in left])
