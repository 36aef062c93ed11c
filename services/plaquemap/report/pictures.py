"""The report's pictures of the sample: sections through it, and detections over the image."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image

from plaquemap.core.geometry import Box, Grid, Volume, triple
from plaquemap.core.orientation import side_labels

ReadCrop = Callable[[str, Box], tuple[np.ndarray, np.ndarray]]
"""From a marker and a box of the working grid to the image and the object ids there."""

_SIZE_GROUPS = 4
_SCORE_QUANTILES = (0.0, 0.5, 1.0)
_CROP_SIDE_VOXELS = (40, 160)
_CROP_REACH_PLANES = 3
_MAX_SECTION_PIXELS = 512
_MAX_DOTS = 1000


@dataclass(frozen=True)
class Picture:
    """A grey plane. The SVG paths are in its pixels, counted from the top left corner."""

    png_uri: str
    pixel_um: tuple[float, float]
    width_um: float
    height_um: float
    window: tuple[float, float]
    """The intensities shown as black and as white."""

    @property
    def scale_bar_um(self) -> float:
        """A round length of at most a third of the width."""
        decade = 10 ** np.floor(np.log10(self.width_um / 3))
        return float(
            max(n * decade for n in (1, 2, 5) if n == 1 or n * decade <= self.width_um / 3)
        )


@dataclass(frozen=True)
class Crop:
    picture: Picture
    outline: str
    other_outlines: str
    row: dict[str, object]


@dataclass(frozen=True)
class Section:
    picture: Picture
    dots: str
    caption: str
    sides: tuple[str, ...]
    """Letters for the top, bottom, left and right edge, if the orientation is known."""


def png_uri(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def choose_examples(objects: pd.DataFrame, size: str = "volume_um3") -> pd.DataFrame:
    """From each quarter of the objects by size, those with the lowest, middle and highest score."""
    scores = objects["score"].to_numpy()
    chosen: list[int] = []
    for group in np.array_split(np.argsort(objects[size].to_numpy()), _SIZE_GROUPS):
        by_score = group[np.argsort(scores[group], kind="stable")]
        if group.size:
            chosen += [by_score[round(q * (group.size - 1))] for q in _SCORE_QUANTILES]
    return objects.iloc[list(dict.fromkeys(chosen))]


def crop_examples(objects: pd.DataFrame, read_crop: ReadCrop, grid: Grid) -> list[Crop]:
    """Outline some of one marker's objects over the image, with one small read for each."""
    crops = []
    for row in choose_examples(objects).to_dict("records"):
        image, labels = read_crop(row["marker"], _box_around(row, grid))
        # A curved or hollow object can miss the plane of its own centroid.
        z = (labels == row["id"]).sum(axis=(1, 2)).argmax()
        own = labels[z] == row["id"]
        # White follows the object itself, or a bright neighbour would hide a dim one.
        white = image[z][own].max() if own.any() else image[z].max()
        picture = _picture(image[z], grid.voxel_um[1:], float(white))
        crops.append(Crop(picture, outline(own), outline(np.where(own, 0, labels[z])), row))
    return crops


def _box_around(row: dict, grid: Grid) -> Box:
    centre = np.rint(grid.to_index(np.array([row["z_um"], row["y_um"], row["x_um"]]))).astype(int)
    sides = np.clip(2 * row["length_um"] / np.array(grid.voxel_um[1:]), *_CROP_SIDE_VOXELS)
    shape = np.minimum([2 * _CROP_REACH_PLANES + 1, *sides.astype(int)], grid.shape)
    start = np.clip(centre - shape // 2, 0, grid.shape - shape)
    return Box(triple(start.tolist()), triple((start + shape).tolist()))


def outline(labels: np.ndarray) -> str:
    """An SVG path along every pixel edge at which the label changes."""
    padded = np.pad(labels, 1)
    above = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1]).tolist()
    left = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1]).tolist()
    return "".join([f"M{x} {y}h1" for y, x in above] + [f"M{x} {y}v1" for y, x in left])


def central_sections(overview: Volume, objects: pd.DataFrame) -> list[Section]:
    """The overview's middle plane across each axis, with a dot for each centroid in it."""
    grid = overview.grid
    indices = grid.to_index(objects[["z_um", "y_um", "x_um"]].to_numpy(float))
    sections = []
    for axis, name in enumerate("zyx"):
        middle = grid.shape[axis] // 2
        down, across = (other for other in range(3) if other != axis)
        inside = indices[np.abs(indices[:, axis] - middle) <= 0.5]
        shown = inside[:: max(1, -(-len(inside) // _MAX_DOTS))]
        at_um = grid.origin_um[axis] + middle * grid.voxel_um[axis]
        share = f"{len(shown):,} of " if len(shown) < len(inside) else ""
        code = overview.orientation
        plane = np.moveaxis(overview.data, axis, 0)[middle]
        pixel_um = grid.voxel_um[down], grid.voxel_um[across]
        sections.append(
            Section(
                _picture(plane, pixel_um, float(np.percentile(plane, 99))),
                "".join(f"M{x:.1f} {y:.1f}h0" for y, x in shown[:, [down, across]] + 0.5),
                f"{name} = {at_um:,.0f} µm; objects marked: {share}{len(inside):,}",
                (*side_labels(code, down), *side_labels(code, across)) if code else (),
            )
        )
    return sections


def _picture(plane: np.ndarray, pixel_um: tuple[float, float], white: float) -> Picture:
    black = min(float(np.percentile(plane, 0.5)), white)
    grey = ((plane.astype(np.float32) - black) / ((white - black) or 1)).clip(0, 1)
    image = Image.fromarray(np.rint(255 * grey).astype(np.uint8))
    width, height = (min(side, _MAX_SECTION_PIXELS) for side in image.size)
    image = image.resize((width, height), Image.Resampling.BOX)
    png = io.BytesIO()
    image.save(png, "PNG", compress_level=3)
    height_um, width_um = np.multiply(plane.shape, pixel_um).tolist()
    return Picture(png_uri(png.getvalue()), pixel_um, width_um, height_um, (black, white))
