"""Matching the opposing faces of two sections."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from plaquemap.registration.greedy.likeness import pyramid
from plaquemap.registration.slices import Picture, Warp, register_slices
from plaquemap.registration.slices.picture import Plane
from plaquemap.stitching.thick.survey import Survey

_TRIAL_SIZE, _FINAL_SIZE = 128, 768
_STIFFNESS = 2.0
_FEWEST_PIXELS = 64
UNLIKE = 0.15
"""Faces of a lower likeness have little but their outline in common."""


@dataclass(frozen=True)
class Joint:
    """Arrays only. The first two axes say which face of the one meets which face of the other.

    Two faces of the same index meet only if a section was turned over, and so as mirror images.
    """

    likeness: np.ndarray
    """(2, 2), from 0 to 1."""
    rigid: np.ndarray
    """(2, 2, 3, 3): the rigid motion that is closest to the match."""
    rest_um: np.ndarray
    """(2, 2, 2, y, x): what the match adds to it, on the first section's cells."""

    def warp(self, first: Survey, faces: tuple[int, int]) -> Warp:
        return Warp(self.rigid[faces], self.rest_um[faces], _cells(first))


def match_sections(first: Survey, second: Survey) -> Joint:
    """Try all four ways in which the two can meet, each from any rotation."""
    cells = _cells(first)
    joint = Joint(
        np.zeros((2, 2)), np.zeros((2, 2, 3, 3)), np.zeros((2, 2, 2, *cells.shape), np.float32)
    )
    pictures, warps = {}, {}
    for faces in itertools.product((1, 0), (0, 1)):
        ours, theirs = pictures[faces] = _picture(first, faces[0]), _picture(second, faces[1])
        mirrored = faces[0] == faces[1]
        warps[faces] = _centre_on_centre(first, second, mirrored)
        if min(ours.mask.sum(), theirs.mask.sum()) >= _FEWEST_PIXELS:
            warps[faces], joint.likeness[faces] = _trial(ours, theirs, mirrored)
    best = max(warps, key=lambda faces: joint.likeness[faces])
    if joint.likeness[best] >= UNLIKE:
        warps[best] = register_slices(
            *pictures[best], start=warps[best].affine, size=_FINAL_SIZE, stiffness=_STIFFNESS
        ).warp
    for faces, warp in warps.items():
        shared = _shared_um(*pictures[faces], warp)
        rigid = _closest_rigid(shared, warp, faces[0] == faces[1]) if len(shared) else warp.affine
        joint.rigid[faces] = rigid
        joint.rest_um[faces] = Warp.through(
            rigid, cells, warp.of_lattice(cells.points_um)
        ).displacement_um
    return joint


def _trial(ours: Picture, theirs: Picture, mirrored: bool) -> tuple[Warp, float]:
    """Unlike faces are only laid on each other: stretching one over the other would turn it."""
    register = partial(register_slices, ours, theirs, mirrored=mirrored, size=_TRIAL_SIZE)
    warp = register(stiffness=_STIFFNESS).warp
    likeness = _likeness(ours, theirs, warp)
    return warp if likeness >= UNLIKE else register(model="rigid").warp, likeness


def _likeness(ours: Picture, theirs: Picture, warp: Warp) -> float:
    """The correlation of the textures. Both faces have one stain, so its sign counts."""
    ours, theirs = ours.prepared(_TRIAL_SIZE), theirs.prepared(_TRIAL_SIZE)
    points = ours.plane.points_um
    # Any two faces have a dim rim in common.
    inner = ndimage.binary_erosion(ours.mask, iterations=2)
    one, other = (
        pyramid(*picture.seen_at(at), 1)[0][0] * inner
        for picture, at in ((ours, points), (theirs, warp.of_lattice(points)))
    )
    return max(0.0, np.vdot(one, other) / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))


def _plane(shape: tuple[int, ...], corner_um: np.ndarray, pixel_um: np.ndarray) -> Plane:
    top, left = corner_um + pixel_um / 2
    return Plane(shape, (pixel_um[0], pixel_um[1]), (top, left))


def _cells(section: Survey) -> Plane:
    return _plane(section.tissue.shape, section.corner_um, section.cell_um)


def _picture(section: Survey, face: int) -> Picture:
    image = section.faces[face]
    plane = _plane(image.shape, section.corner_um, section.pixel_um)
    return Picture(image, image > 0, plane.pixel_um, plane.origin_um)


def _centre_on_centre(first: Survey, second: Survey, mirrored: bool) -> Warp:
    """All that can be done for a face that has next to no tissue."""
    matrix = np.diag([1.0, -1.0 if mirrored else 1.0, 1.0])
    matrix[:2, 2] = second.tissue_um().mean(axis=0) - matrix[:2, :2] @ first.tissue_um().mean(
        axis=0
    )
    return Warp(matrix)


def _shared_um(ours: Picture, theirs: Picture, warp: Warp) -> np.ndarray:
    """(n, 2) points of our tissue that land on theirs. Only there is the match measured."""
    points = ours.tissue_um.T
    points = points[:: 1 + len(points) // 5000]
    landed = theirs.plane.to_index(warp(points).T)
    return points[ndimage.map_coordinates(theirs.mask, landed, order=0)]


def _closest_rigid(points_um: np.ndarray, warp: Warp, mirrored: bool) -> np.ndarray:
    landed = warp(points_um)
    start, end = points_um.mean(axis=0), landed.mean(axis=0)
    left, _, right = np.linalg.svd((landed - end).T @ (points_um - start))
    left[:, 1] *= np.linalg.det(left @ right) * (-1 if mirrored else 1)
    matrix = np.eye(3)
    matrix[:2, :2] = left @ right
    matrix[:2, 2] = end - matrix[:2, :2] @ start
    return matrix
