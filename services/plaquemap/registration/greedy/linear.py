"""Rigid, similarity and affine fits by Gauss-Newton steps."""

import itertools
from typing import Literal

import numpy as np
from scipy.linalg import expm

from plaquemap.registration.greedy.kernels import interpolate, lattice, transformed
from plaquemap.registration.greedy.likeness import OUTLINE, mismatch

LinearModel = Literal["rigid", "similarity", "affine"]
_SETTLED = 0.02
_DAMPING = 1e-3
# Noise in the slopes makes every step too short.
_BOLDNESS = 1.6


def fit_linear(
    fixed: list[np.ndarray], moving: list[np.ndarray], model: LinearModel, steps: tuple[int, ...]
) -> np.ndarray:
    """The matrix from one pyramid's finest voxels to the other's. `steps` is for each level."""
    axes = fixed[0].ndim - 1
    affine = np.eye(axes + 1)
    for level in reversed(range(len(steps))):
        finer = np.diag([2.0**level] * axes + [1])
        start = np.linalg.inv(finer) @ affine @ finer
        found = _fit_level(fixed[level], moving[level], start, _motions(model, axes), steps[level])
        affine = finer @ found @ np.linalg.inv(finer)
    return affine


def _fit_level(
    fixed: np.ndarray, moving: np.ndarray, affine: np.ndarray, motions: np.ndarray, steps: int
) -> np.ndarray:
    points = lattice(fixed.shape[1:])
    axes, radius = len(points), max(fixed.shape[1:]) / 2
    centred = np.eye(axes + 1)
    centred[:axes] = np.c_[np.eye(axes), -np.array(fixed.shape[1:]) / 2] / radius
    count, used = points[0].size, np.flatnonzero(fixed[OUTLINE] > 0.01)
    places = transformed(centred, points.reshape(axes, -1)[:, used])
    places = np.vstack([places, np.ones_like(places[:1])])
    basis = motions[:, :axes].reshape(len(motions), -1)
    for _ in range(steps):
        problem = mismatch(fixed, interpolate(moving, transformed(affine, points)))
        slopes = np.moveaxis(problem.slopes.reshape(-1, axes, count).take(used, axis=2), 0, 1)
        jacobian = (slopes[:, None] * places[:, None]).reshape(basis.shape[1], -1)
        curvature = basis @ (jacobian @ jacobian.T) @ basis.T
        curvature += (_DAMPING * curvature.diagonal().mean() + 1e-6) * np.eye(len(basis))
        pull = basis @ (jacobian @ problem.residuals.reshape(-1, count).take(used, axis=1).ravel())
        step = _BOLDNESS * np.linalg.solve(curvature, pull)
        step /= max(1, np.abs(step).max())
        motion = expm(np.tensordot(step / radius, motions, 1))
        affine = affine @ np.linalg.inv(centred) @ motion @ centred
        if np.abs(step).max() < _SETTLED:
            break
    return affine


def _motions(model: LinearModel, axes: int) -> np.ndarray:
    """The generators of a model's group, as homogeneous matrices."""
    unit = np.eye((axes + 1) ** 2).reshape((axes + 1,) * 4)
    if model == "affine":
        return unit[:axes].reshape(-1, axes + 1, axes + 1)
    turns = [unit[a, b] - unit[b, a] for a, b in itertools.combinations(range(axes), 2)]
    growth = [sum(unit[a, a] for a in range(axes))] if model == "similarity" else []
    return np.array([*unit[:axes, axes], *turns, *growth])
