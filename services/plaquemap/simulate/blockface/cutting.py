"""Cutting a donor's brain from front to back: photographs of the block, and stained sections."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from plaquemap.registration.greedy.kernels import interpolate, lattice, transformed
from plaquemap.simulate.blockface.donor import Donor, random_bends, tissue_share, white_share
from plaquemap.simulate.fields import smooth_field

ORIENTATION = "asr"
FACE_MM = 210.0
"""The side of every picture, as the living brain would measure it."""
_BENDS_SHAPE, _PLAQUE_PITCH = (24, 24, 24), 8
_TABLE, _MEDIUM, _RULER = (35, 38, 45), (120, 130, 105), (225, 215, 190)
_FRESH = ((175, 135, 115), (235, 220, 195))
_STAINED = ((190, 178, 205), (220, 212, 224))
_GLASS, _DAB = (246, 246, 246), (125, 80, 45)


@dataclass(frozen=True)
class Cut:
    rgb: np.ndarray
    ventricles: np.ndarray


class Block:
    """The brain as embedded: tilted and bent. Points are the living brain's mm from its centre."""

    def __init__(self, donor: Donor, rng: np.random.Generator) -> None:
        self._volumes = donor.t1, donor.ventricles, donor.burden
        tilt = Rotation.from_rotvec(rng.uniform(-6, 6, 3), degrees=True).as_matrix()
        self._linear = tilt @ [[0, 0, -1], [-1, 0, 0], [0, -1, 0]] * rng.uniform(0.96, 1.04, 3)
        self._bends = random_bends(rng, _BENDS_SHAPE, 6, 2.0)
        self._centre = np.array(ndimage.center_of_mass(donor.t1))
        self._voxel_mm = donor.voxel_mm

    def face(self, depth_mm: float, points_mm: np.ndarray) -> np.ndarray:
        """The donor's T1, ventricles and burden at (2, y, x) points."""
        points = np.stack([np.full_like(points_mm[0], depth_mm), *points_mm])
        points += interpolate(self._bends, (points / FACE_MM + 0.5) * (_BENDS_SHAPE[0] - 1))
        at = np.tensordot(self._linear, points, 1) / self._voxel_mm
        at += self._centre[:, None, None]
        return np.stack([ndimage.map_coordinates(v, at, order=1) for v in self._volumes])


def photograph(
    block: Block, depth_mm: float, camera: np.ndarray, side: int, rng: np.random.Generator
) -> Cut:
    """`camera` is (3, 3), from the frame to the block. A ruler and shavings lie on the table."""
    points = transformed(camera, _frame(side))
    t1, ventricles, _ = block.face(depth_mm, points)
    in_block = (np.abs(points[0]) < 0.39 * FACE_MM) & (np.abs(points[1]) < 0.41 * FACE_MM)
    around = np.where(in_block[..., None], _MEDIUM, _TABLE).astype(np.float32)
    ruler = (np.abs(points[0] - 0.44 * FACE_MM) < 3) & (np.abs(points[1]) < 50)
    around[ruler & (points[1] % 10 > 1.5)] = _RULER
    for x, y in (rng.uniform((0.05, 0.02), (0.95, 0.08), (3, 2)) * side).astype(int).tolist():
        cv2.circle(around, (x, y), side // 100, _FRESH[1], -1)
    light = rng.normal(1, 0.02) * (1 - 0.3 * ((_frame(side) / FACE_MM) ** 2).sum(axis=0))
    return Cut(_developed(_painted(t1, _FRESH, around) * light[..., None], rng), ventricles > 0.5)


def section(
    block: Block, depth_mm: float, mirrored: bool, side: int, rng: np.random.Generator
) -> Cut:
    """Turned any way, stretched, bent and torn. Each plaque's size gives the burden around it."""
    mount = similarity(rng.uniform(0, 360), 1, rng.uniform(-8, 8, 2))
    mount[:2, :2] *= rng.uniform(0.95, 1.05, 2) * (1, -1 if mirrored else 1)
    points = transformed(mount, _frame(side))
    points += np.stack([1.5 * smooth_field(rng, (1, side, side), side / 5)[0] for _ in "yx"])
    points, gap = _torn(points, rng)
    t1, ventricles, burden = block.face(depth_mm, points) * ~gap
    rgb = _painted(t1, _STAINED, np.array(_GLASS))
    in_cell = lattice((side, side)) % _PLAQUE_PITCH - rng.uniform(3, 4, (2, 1, 1))
    rank = (in_cell**2).sum(axis=0)[:_PLAQUE_PITCH, :_PLAQUE_PITCH].ravel().argsort().argsort()
    ranks = np.tile(rank.reshape(_PLAQUE_PITCH, -1), (side // _PLAQUE_PITCH + 1,) * 2)
    rgb[ranks[:side, :side] + rng.random((side, side)) < burden * _PLAQUE_PITCH**2] = _DAB
    return Cut(_developed(rgb, rng), ventricles > 0.5)


def similarity(degrees: float, scale: float, shift_mm: np.ndarray) -> np.ndarray:
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    return np.array([[cos, -sin, shift_mm[0]], [sin, cos, shift_mm[1]], [0, 0, 1]])


def _frame(side: int) -> np.ndarray:
    return ((lattice((side, side)) + 0.5) / side - 0.5) * np.float32(FACE_MM)


def _torn(points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A wedge opens from the surface inwards, and pushes its two banks apart."""
    turn = similarity(rng.uniform(0, 360), 1, np.zeros(2))
    along, across = transformed(turn, points)
    half_gap = np.float32(rng.uniform(0.03, 0.07)) * (along - rng.uniform(15, 35)).clip(0)
    closed = across - np.sign(across) * half_gap * np.exp(-np.abs(across) / 30)
    return transformed(turn.T, np.stack([along, closed])), np.abs(across) < half_gap


def _painted(t1: np.ndarray, colours: tuple, around: np.ndarray) -> np.ndarray:
    grey, white = np.array(colours, np.float32)
    tissue = grey + (white - grey) * white_share(t1)[..., None]
    return around + (tissue - around) * tissue_share(t1)[..., None]


def _developed(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rgb + 1.5 * rng.standard_normal(rgb.shape, np.float32)).clip(0, 255).astype(np.uint8)
