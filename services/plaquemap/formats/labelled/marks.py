"""Boxes that remember where they were written, and how shapes on planes become boxes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from plaquemap.core.errors import InputError

MAX_LABEL_BYTES = 64 * 2**20
MAX_LABEL_ROWS = 500_000
MAX_SHAPES = 50_000
_LEAST_OVERLAP = 0.5
_FARTHEST = 2**31


@dataclass(frozen=True)
class Mark:
    where: str
    """The file and its row or shape, for messages."""
    corners: np.ndarray
    """z0, y0, x0, z1, y1, x1."""
    across: int | None = None
    """For a drawn shape, the axis across the plane that it was drawn on."""
    number: str | None = None
    """Of a shape that is named `object N`."""


def drawn(where: str, vertices: np.ndarray, name: str = "") -> Mark:
    """The voxels whose centres lie within the span of (n, 3) vertices. Voxel i is centred at i."""
    if not (abs(vertices) < _FARTHEST).all():
        raise InputError(f"{where} has coordinates far outside any image. Delete that shape.")
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    flat = np.flatnonzero(low == high)
    if len(flat) > 1:
        raise no_area(where, "a point or a line")
    across = int(flat[0]) if len(flat) else 0
    start = np.ceil(low)
    stop = np.maximum(np.ceil(high), start + 1)
    start[across], stop[across] = np.ceil(low[across] - 0.5), np.floor(high[across] + 0.5) + 1
    named = re.match(r"object[ _-]?(\d+)", name.strip(), re.IGNORECASE)
    corners = np.concatenate([start, stop]).astype(np.int64)
    return Mark(where, corners, across, named[1] if named else None)


def drawn_on_plane(where: str, z: int, xy: np.ndarray, name: str) -> Mark:
    """For Fiji and QuPath, where whole numbers are the edges of pixels."""
    return drawn(where, np.column_stack([np.full(len(xy), z), xy[:, ::-1] - 0.5]), name)


def no_area(where: str, kind: str) -> InputError:
    return InputError(
        f"{where} is {kind}, which gives no box. Draw a rectangle, an ellipse or an outline."
    )


def refuse_many(path: object, shapes: int) -> None:
    if shapes > MAX_SHAPES:
        raise InputError(f"{path} has over {MAX_SHAPES:,} shapes. Label smaller blocks.")


def join_planes(shapes: Sequence[Mark]) -> list[Mark]:
    """One box for each object. See docs/labels.md for which shapes belong together."""
    return [
        box
        for axis in range(3)
        for box in _join([shape for shape in shapes if shape.across == axis], axis)
    ]


def _join(shapes: list[Mark], axis: int) -> list[Mark]:
    chains: list[list[Mark]] = []
    growing: list[list[Mark]] = []
    shapes = sorted(shapes, key=lambda shape: shape.corners[axis])
    for plane, on_plane in groupby(shapes, key=lambda shape: shape.corners[axis]):
        new = list(on_plane)
        growing = [c for c in growing if c[-1].number or c[-1].corners[axis + 3] >= plane]
        follows = _pair([chain[-1] for chain in growing], new, axis)
        for index, shape in enumerate(new):
            if index in follows:
                growing[follows[index]].append(shape)
            else:
                chains.append([shape])
                growing.append(chains[-1])
    return [replace(chain[0], corners=_span(chain)) for chain in chains]


def _span(marks: list[Mark]) -> np.ndarray:
    corners = np.array([mark.corners for mark in marks])
    return np.concatenate([corners[:, :3].min(axis=0), corners[:, 3:].max(axis=0)])


def _pair(ends: list[Mark], shapes: list[Mark], axis: int) -> dict[int, int]:
    """Which end each shape goes on from: one to one, and the most alike first."""
    if not ends:
        return {}
    sides = np.array([a for a in range(3) if a != axis])
    corners = np.array([end.corners for end in ends])
    starts, stops = corners[:, sides], corners[:, sides + 3]
    areas = (stops - starts).prod(axis=1)
    offers = []
    for index, shape in enumerate(shapes):
        start, stop = shape.corners[sides], shape.corners[sides + 3]
        shared = (np.minimum(stops, stop) - np.maximum(starts, start)).clip(0).prod(axis=1)
        area = (stop - start).prod()
        adjoining = corners[:, axis + 3] == shape.corners[axis]
        nested = adjoining & (shared >= _LEAST_OVERLAP * np.minimum(areas, area))
        for end in np.flatnonzero(shared).tolist():
            numbers = ends[end].number, shape.number
            named = None not in numbers
            if numbers[0] == numbers[1] if named else nested[end]:
                offers.append((named, shared[end] / (areas[end] + area - shared[end]), index, end))
    pairs: dict[int, int] = {}
    taken = set()
    for *_, index, end in sorted(offers, reverse=True):
        if index not in pairs and end not in taken:
            pairs[index] = end
            taken.add(end)
    return pairs
