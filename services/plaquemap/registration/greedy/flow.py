"""A diffeomorphic fit: many small, smooth steps, each composed with those before it."""

import numpy as np

from plaquemap.registration.greedy.kernels import blur, interpolate, lattice
from plaquemap.registration.greedy.likeness import Mismatch, mismatch

# In voxels of the level at hand. A step this short and this smooth cannot fold.
_LONGEST_STEP, _STEP_SIGMA = 0.7, 4.5
_FIELD_SIGMAS, _AGREEMENTS = (2.6, 1.6), (0.35, 0.6)
"""Images with little in common, such as different sections, bend less: they would fit chance."""
_BOLDNESS = 3.0
_DAMPING = 0.15
_PIN_WEIGHT = 100.0


def fit_flow(
    fixed: list[np.ndarray],
    moving: list[np.ndarray],
    steps: tuple[int, ...],
    stiffness: float = 1.0,
    pins: np.ndarray | None = None,
) -> np.ndarray:
    """The (axes, ...) displacement in voxels from one pyramid's finest level to the other's.

    `steps` is for each level. The voxels at the (n, axes) `pins` are already in their place.
    """
    shape = fixed[len(steps) - 1].shape[1:]
    field = np.zeros((len(shape), *shape), np.float32)
    for level in reversed(range(len(steps))):
        points = lattice(fixed[level].shape[1:])
        if level < len(steps) - 1:
            field = 2 * interpolate(field, points / 2)
        held = _held(points.shape[1:], pins, level)
        for _ in range(steps[level]):
            problem = mismatch(fixed[level], interpolate(moving[level], points + field))
            step = _step(problem, field, held, _STEP_SIGMA * stiffness)
            field = step + interpolate(field, points + step)
            sigma = stiffness * np.interp(problem.agreement, _AGREEMENTS, _FIELD_SIGMAS)
            field = np.stack([blur(axis, sigma) for axis in field])
    return field


def _held(shape: tuple[int, ...], pins: np.ndarray | None, level: int) -> np.ndarray:
    held = np.zeros(shape, np.float32)
    if pins is not None:
        nearest = np.rint(pins / 2**level).astype(int).clip(0, np.subtract(shape, 1))
        held[tuple(nearest.T)] = _PIN_WEIGHT
    return held


def _step(problem: Mismatch, field: np.ndarray, held: np.ndarray, sigma: float) -> np.ndarray:
    pull = (problem.slopes * problem.residuals[:, None]).sum(axis=0) - held * field
    firmness = blur((problem.slopes**2).sum(axis=(0, 1)) + _BOLDNESS * held, sigma) + _DAMPING
    step = _BOLDNESS * np.stack([blur(axis, sigma) for axis in pull]) / firmness
    return step / np.sqrt(1 + (step**2).sum(axis=0) / _LONGEST_STEP**2)
