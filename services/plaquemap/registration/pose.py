"""A first affine, found by laying the sample's surface on the target's.

Matching centres and sizes would stretch half a brain over a whole one. So the search starts from
many guesses at which part is present, and surface that lies deep inside the target (a cut face) has
no say. It also starts from all 24 ways of turning the sample, to notice a wrong orientation.
"""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from plaquemap.core.geometry import Grid, triple
from plaquemap.core.orientation import ALL_ORIENTATIONS, is_mirrored, turn
from plaquemap.registration.agreement import look_up, pick_points, texture_agreement
from plaquemap.registration.brain import Brain

_WHOLE = (0.0, 1.0)
_LENGTHWISE = (_WHOLE, (0.06, 1), (0, 0.8), (0.06, 0.8), (0, 0.55), (0.45, 1), (0.2, 0.7))
_HALVES = ((0, 0.5), (0.5, 1))
# The span of the target's volume that is kept, front to back, top to bottom and right to left.
_PARTS = (
    *((span, _WHOLE, _WHOLE) for span in _LENGTHWISE),
    *((_WHOLE, span, _WHOLE) for span in ((0, 0.65), (0.35, 1))),
    *((span, _WHOLE, half) for span in (_WHOLE, (0.06, 0.8)) for half in _HALVES),
)
_CODES = [code for code in ALL_ORIENTATIONS if not is_mirrored(code)]
_TURNS = np.array([turn(code, "asr") for code in _CODES])
_REACHES = np.geomspace(0.1, 0.02, 20)  # Of the brain's size, for each step of the fit.
_STIFFNESS = 0.003
_SURFACE_POINTS, _INTERIOR_POINTS = 300, 2000


@dataclass(frozen=True)
class Pose:
    affine: np.ndarray
    """(4, 4), from the sample to the target in µm."""
    orientation: str
    """How the sample must really lie for this to be right, where it claims to be asr."""
    score: float


def find_poses(sample: Brain, target: Brain) -> list[Pose]:
    """Candidate affines between two brains in asr, the best first."""
    surface = _surface_points(sample)
    starts = _starts(sample, target)
    fitted, on_surface = _fit_surface(starts, surface, target)
    sound = np.linalg.det(fitted) > 0.01 * np.linalg.det(starts)
    # The whole brain's starts stay in as they were, so that every orientation has a pose.
    affines = np.concatenate([fitted[sound], starts[: len(_TURNS)]])
    on_surface = np.pad(on_surface[sound], (0, len(_TURNS)))
    points = pick_points(sample.interior, sample.grid, _INTERIOR_POINTS)
    landed = _apply(affines, points)
    inside = look_up(target.mask, target.grid, landed).mean(axis=1)
    scores = (texture_agreement(sample, target, points, landed) + 0.5 * on_surface) * inside
    nearest = np.einsum("mij,tij->mt", _rotations(affines[:, :3, :3]), _TURNS).argmax(axis=1)
    order = np.argsort(-scores, kind="stable")
    return [Pose(affines[i], _CODES[nearest[i]], float(scores[i])) for i in order]


def _surface_points(brain: Brain) -> np.ndarray:
    """Where tissue ends. Where the image ends says nothing, unless there is nothing else."""
    surface = brain.mask & ~ndimage.binary_erosion(brain.mask, border_value=1)
    if surface.sum() < _SURFACE_POINTS:
        surface = brain.mask & ~ndimage.binary_erosion(brain.mask)
    return pick_points(surface, brain.grid, _SURFACE_POINTS)


def _starts(sample: Brain, target: Brain) -> np.ndarray:
    """For each part of the target and each turn, the affine that matches centres and spreads."""
    ours, theirs = (pick_points(brain.mask, brain.grid, 8000) for brain in (sample, target))
    spread = ours.std(axis=0) + min(sample.grid.voxel_um) / 10
    affines = []
    for part in _PARTS:
        low, high = np.transpose([np.quantile(theirs[:, a], span) for a, span in enumerate(part)])
        kept = theirs[((theirs >= low) & (theirs <= high)).all(axis=1)]
        their_spread = kept.std(axis=0) + min(target.grid.voxel_um) / 10
        batch = np.tile(np.eye(4), (len(_TURNS), 1, 1))
        batch[:, :3, :3] = their_spread[:, None] * _TURNS / spread
        batch[:, :3, 3] = kept.mean(axis=0) - batch[:, :3, :3] @ ours.mean(axis=0)
        affines.append(batch)
    return np.concatenate(affines)


def _fit_surface(
    affines: np.ndarray, surface_um: np.ndarray, target: Brain
) -> tuple[np.ndarray, np.ndarray]:
    """Robust Gauss-Newton steps for all starts at once, and each one's share of surface matched."""
    size = target.size_um
    distances = _Distances(target)
    centre, radius = surface_um.mean(axis=0), surface_um.std(axis=0).mean() + 1e-9
    denormalise = np.vstack([np.c_[radius * np.eye(3), centre], [0, 0, 0, 1]])
    points = np.c_[(surface_um - centre) / radius, np.ones(len(surface_um))].astype(np.float32)
    fits = (affines @ denormalise)[:, :3] / size
    is_linear = np.tile([1.0, 1, 1, 0], 3)
    for reach in _REACHES:
        distance, normal = distances(points @ fits.transpose(0, 2, 1).astype(np.float32))
        weight = 1 / (1 + (distance / np.float32(reach)) ** 2)
        weight = np.where(distance < 0, weight**2, weight) / len(points)
        jacobian = (normal[..., None] * points[:, None, :]).reshape(len(fits), -1, 12)
        weighted = (jacobian * weight[..., None]).transpose(0, 2, 1)
        # A weak pull towards a rotation and one scale settles what the surface leaves open.
        linear, strain = fits[..., :3], np.zeros_like(fits)
        scale = np.cbrt(np.abs(np.linalg.det(linear)))[:, None, None]
        strain[..., :3] = linear - scale * _rotations(linear)
        slope = weighted @ distance[..., None] + _STIFFNESS * strain.reshape(-1, 12, 1)
        curvature = weighted @ jacobian + np.diag(_STIFFNESS * is_linear + 0.005)
        fits = fits - np.linalg.solve(curvature, slope).reshape(-1, 3, 4)
    fitted = affines.copy()
    fitted[:, :3] = size * fits @ np.linalg.inv(denormalise)
    return fitted, (np.abs(distance) < _REACHES[-1]).mean(axis=1)


class _Distances:
    """Signed distance to a brain's surface (negative inside), in units of its size."""

    def __init__(self, brain: Brain) -> None:
        margin = 8
        voxel = np.array(brain.grid.voxel_um) / brain.size_um
        mask = sitk.GetImageFromArray(np.pad(brain.mask, margin).astype(np.uint8))
        mask.SetSpacing(voxel[::-1].tolist())
        signed = sitk.SignedMaurerDistanceMap(mask, squaredDistance=False, useImageSpacing=True)
        distance = ndimage.uniform_filter(sitk.GetArrayFromImage(signed), 3)
        self._table = np.stack([distance, *np.gradient(distance, *voxel)], -1, dtype=np.float32)
        origin = brain.grid.to_um(np.full(3, -margin)) / brain.size_um
        self._grid = Grid(triple(distance.shape), triple(voxel), triple(origin))

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances and their gradients at (..., 3) points."""
        shape = self._grid.shape
        nearest = np.rint(self._grid.to_index(points)).clip(0, np.subtract(shape, 1))
        cells = (nearest @ (shape[1] * shape[2], shape[2], 1)).astype(np.intp)
        entries = self._table.reshape(-1, 4).take(cells, axis=0)
        offsets = (points - self._grid.to_um(nearest)).astype(np.float32)
        normal = entries[..., 1:]
        return entries[..., 0] + np.einsum("...k,...k", normal, offsets), normal


def _apply(affines: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ affines[:, :3, :3].transpose(0, 2, 1) + affines[:, None, :3, 3]


def _rotations(linear: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(linear)
    return left @ right
