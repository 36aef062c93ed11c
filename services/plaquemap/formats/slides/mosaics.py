"""A slide that is camera tiles, or that `plaquemap stitch` has made of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plaquemap.core.acquisition import Acquisition
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box
from plaquemap.core.places import Place
from plaquemap.core.source import ImageSource
from plaquemap.formats.images import open_image
from plaquemap.formats.slides.reader import GLASS, SlideReader, not_colour
from plaquemap.formats.tiles import find_tiles, open_tiles
from plaquemap.stitching.flat_field import measure_flat_field
from plaquemap.stitching.mosaic import Mosaic
from plaquemap.stitching.solving import align

_ROOM_TO_GROW = 0.08


class ChannelSlide(SlideReader):
    """Red, green and blue from an image each. Beyond those there is glass."""

    def __init__(
        self, path: Place, format: str, channels: Sequence[ImageSource], shape: tuple[int, int]
    ) -> None:
        self.path, self.format, self.shape, self._channels = path, format, shape, channels
        self.read_width = channels[0].read_unit[2]

    def _read(self, rows: slice, columns: slice) -> np.ndarray:
        box = Box((0, rows.start, columns.start), (1, rows.stop, columns.stop))
        rgb = np.full((*box.shape[1:], 3), GLASS, np.uint8)
        inside = box.clipped(Box.of(self._channels[0].shape))
        for colour, channel in enumerate(self._channels if all(inside.shape) else ()):
            [plane] = channel.read(inside)
            rgb[*inside.relative_to(box).slices[1:], colour] = plane >> 8 * (plane.itemsize - 1)
        return rgb


def open_stitched(path: Place) -> ChannelSlide:
    first = open_image(path, 0)
    if first.shape[0] > 1 or first.channels != 3 or first.dtype not in (np.uint8, np.uint16):
        raise not_colour(path, f"{first.shape[0]} planes of {first.channels} × {first.dtype}")
    channels = [first, open_image(path, 1), open_image(path, 2)]
    slide = ChannelSlide(path, first.format, channels, first.shape[1:])
    slide.pixel_um = first.voxel_um[1:] if first.voxel_um else None
    return slide


def find_camera_tiles(
    path: Place, pixel_um: tuple[float, float] | None, overlap: float | None
) -> Acquisition:
    tiles = find_tiles(path, pixel_um, overlap)
    if (
        not tiles.rgb
        or tiles.sections[0].shapes[:, 0].max() > 1
        or tiles.dtype not in ("uint8", "uint16")
    ):
        raise not_colour(path, f"its tiles have {len(tiles.channels)} × {tiles.dtype} a pixel")
    return tiles


def frame_of(tiles: Acquisition) -> tuple[int, int]:
    """A shape that will hold the mosaic, since the work is planned before that is stitched."""
    [section] = tiles.sections
    extent = (section.stage_px + section.shapes).max(axis=0) - section.stage_px.min(axis=0)
    _, rows, columns = np.ceil(extent + _ROOM_TO_GROW * (extent + section.shapes[0])).astype(int)
    return int(rows), int(columns)


def stitch_tiles(tiles: Acquisition) -> dict[str, np.ndarray]:
    """What `open_mosaic` needs, and the rows and columns at which each tile `starts`."""
    [section] = tiles.sections
    channels = [open_tiles(tiles, section, colour) for colour in range(3)]
    first, *others = (channels[colour] for colour in tiles.matching_order)
    solution = align(first, section.stage_px, *others)
    mosaic = Mosaic(first, solution.positions)
    if np.greater(mosaic.shape[1:], frame_of(tiles)).any():
        raise InputError(
            f"The tiles of {tiles.path} overlap far less than was stated. Correct --overlap, or "
            "give `run` the image that `plaquemap stitch` makes of them."
        )
    return {
        "positions": solution.positions,
        "flat_fields": np.array([measure_flat_field(channel, solution) for channel in channels]),
        "starts": (solution.positions - mosaic.origin)[:, 1:],
        "weak": solution.weak,
    }


def open_mosaic(tiles: Acquisition, stitched: Mapping[str, Any]) -> ChannelSlide:
    [section] = tiles.sections
    channels = [
        Mosaic(open_tiles(tiles, section, colour), stitched["positions"], field, fill=tiles.fill)
        for colour, field in enumerate(stitched["flat_fields"])
    ]
    return ChannelSlide(tiles.path, "camera tiles", channels, frame_of(tiles))
