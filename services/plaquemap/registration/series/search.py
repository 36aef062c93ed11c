"""Finding where in the atlas a series was cut, from a whole brain or any stretch of one."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from plaquemap.core.geometry import Grid
from plaquemap.registration.greedy.kernels import transformed
from plaquemap.registration.series.planes import AtlasPlanes, Cutting
from plaquemap.registration.slices import Picture
from plaquemap.registration.slices.picture import Plane
from plaquemap.registration.slices.search import edge_features

_PIXELS, _DEPTHS = 40, 96
_SCALES = 1.09 ** np.arange(-4, 7)
_STRETCHES = np.geomspace(0.5, 2, 41)
_STRETCH_COST = 0.15


@dataclass(frozen=True)
class Chained:
    """A section in the chain. The few that the search goes by are called probes."""

    picture: Picture
    position_um: float
    pose: np.ndarray
    """(3, 3), to the other sections."""


@dataclass(frozen=True)
class Guess:
    cutting: Cutting
    linear: np.ndarray
    """(2, 2): the turn and scale from the chained sections to the atlas's planes."""
    score: float

    @property
    def scale(self) -> float:
        return math.sqrt(np.linalg.det(self.linear))


class DepthSearch:
    """Compares each probe with each untilted plane, at each turn and scale.

    The series is the straight line through that table with the highest sum.
    """

    def __init__(self, probes: Sequence[Chained], grid: Grid) -> None:
        self._probes = [replace(probe, picture=probe.picture.prepared(_PIXELS)) for probe in probes]
        side_um = 1.2 * max(grid.extent_um[1:])
        self._frame = Plane.around(np.zeros((2, 1)), side_um / _PIXELS, side_um / 2)
        self._depths_um = np.linspace(0, grid.extent_um[0], _DEPTHS)
        positions = np.array([probe.position_um for probe in probes])
        self._middle_um = float(positions.mean())
        self._stretches = np.stack([_STRETCHES, -_STRETCHES])[..., None]
        lines = self._depths_um[:, None] + self._stretches[..., None] * (
            positions - self._middle_um
        )
        self._rows = np.rint(lines / self._depths_um[1]).astype(int).clip(-1, _DEPTHS)
        self._turned: dict[tuple[int, float], np.ndarray] = {}

    def guess(self, planes: AtlasPlanes) -> list[Guess]:
        """The best cutting in the stated direction, and the best in the opposite one."""
        # The last row stands for all that is beyond either end.
        theirs = np.zeros((_DEPTHS + 1, 4 * math.prod(self._frame.shape)), np.float32)
        for row, depth in zip(theirs, self._depths_um, strict=False):
            if picture := planes.picture(Cutting(0.0, (0.0, 1.0)), depth):
                row[:] = _features(picture.prepared(_PIXELS), np.eye(2), self._frame)
        guesses = []
        for way in (0, 1):
            rough = itertools.product(range(0, 360, 15), _SCALES[1::3])
            degrees, _ = max(rough, key=lambda pose: self._best(theirs, way, *pose).score)
            fine = itertools.product((degrees - 5, degrees, degrees + 5), _SCALES)
            guesses.append(
                max((self._best(theirs, way, *p) for p in fine), key=attrgetter("score"))
            )
        return guesses

    def _best(self, theirs: np.ndarray, way: int, degrees: int, scale: float) -> Guess:
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        linear = scale * np.array([[cos, -sin], [sin, cos]])
        if (degrees, scale) not in self._turned:
            self._turned[degrees, scale] = np.array(
                [_features(p.picture, linear @ p.pose[:2, :2], self._frame) for p in self._probes]
            )
        table = theirs @ self._turned[degrees, scale].T
        scores = table[self._rows[way], np.arange(len(self._probes))].mean(axis=2)
        scores *= 1 - _STRETCH_COST * np.log(_STRETCHES / scale)[:, None] ** 2
        stretch, depth = np.unravel_index(scores.argmax(), scores.shape)
        line = float(self._depths_um[depth]), float(self._stretches[way, stretch, 0])
        return Guess(Cutting(self._middle_um, line), linear, float(scores.max()))


def _features(picture: Picture, linear: np.ndarray, frame: Plane) -> np.ndarray:
    """Of a picture that is turned about its centre. Two alike have an inner product of 1."""
    back = np.eye(3)
    back[:2] = np.c_[np.linalg.inv(linear), picture.tissue_um.mean(axis=1)]
    edges = edge_features(*picture.seen_at(transformed(back, frame.points_um)))
    return np.stack([edges.real, edges.imag], dtype=np.float32).ravel() / math.sqrt(2)
