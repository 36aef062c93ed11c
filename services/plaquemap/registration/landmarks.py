"""Making a fit obey pairs of points that a user has matched. Pairs are (n, 2, 3), in µm."""

import numpy as np
from scipy.spatial.distance import cdist

from plaquemap.core.alignment import Mapping
from plaquemap.core.errors import RegistrationError
from plaquemap.core.geometry import Grid
from plaquemap.registration.brain import Brain

# As shares of the brain's size.
_LEAST_REACH, _LARGEST_MISS, _LEAST_SPREAD, _FIELD_VOXEL = 0.25, 0.2, 0.08, 0.025
_REACH_OVER_MISS = 4.0
"""The kernel's steepest slope is 2.1 over its reach, so a lone pull cannot fold the tissue."""
_SLACK = 1e-3
_NODES_AT_ONCE = 2**13


def pose_from(pairs: np.ndarray, size_um: float) -> np.ndarray | None:
    """The affine that fits them best, if they are spread widely enough to settle one."""
    ours, theirs = pairs[:, 0], pairs[:, 1]
    if len(pairs) < 4 or np.linalg.eigvalsh(np.cov(theirs.T))[0] < (_LEAST_SPREAD * size_um) ** 2:
        return None
    solved = np.linalg.lstsq(np.c_[ours, np.ones(len(ours))], theirs)[0]
    if np.linalg.det(solved[:3]) <= 0:
        raise RegistrationError(
            "The landmarks show the sample as a mirror image of what --orientation says. Check "
            "left and right in both, and that each point is given as z, y, x."
        )
    return np.vstack([solved.T, [0, 0, 0, 1]])


def misses_um(mapping: Mapping, pairs: np.ndarray) -> np.ndarray:
    return np.linalg.norm(pairs[:, 1] - mapping(pairs[:, 0]), axis=1)


def bend(mapping: Mapping, pairs: np.ndarray, sample: Brain, target: Brain) -> Mapping:
    """Send each point to its partner. Tissue that is far from all of them stays where it was."""
    misses = misses_um(mapping, pairs)
    if misses.max() > _LARGEST_MISS * target.size_um:
        raise RegistrationError(
            f"Landmark {misses.argmax() + 1} is {misses.max():,.0f} µm from where the anatomy "
            "puts it, too far for a correction. Check that its six numbers are z, y and x in µm, "
            "and check --orientation."
        )
    reach = sample.size_um * max(_LEAST_REACH, _REACH_OVER_MISS * misses.max() / target.size_um)
    ours = pairs[:, 0]
    near = _wendland(cdist(ours, ours) / reach) + _SLACK * np.eye(len(ours))
    weights = np.linalg.solve(near, pairs[:, 1] - mapping(ours))
    grid = _field_grid(mapping, sample)
    nodes = grid.to_um(np.indices(grid.shape).reshape(3, -1).T)
    field = mapping(nodes) - nodes @ mapping.affine[:3, :3].T - mapping.affine[:3, 3]
    for start in range(0, len(nodes), _NODES_AT_ONCE):
        some = slice(start, start + _NODES_AT_ONCE)
        field[some] += _wendland(cdist(nodes[some], ours) / reach) @ weights
    return Mapping(mapping.affine, field.T.reshape(3, *grid.shape).astype(np.float32), grid)


def _field_grid(mapping: Mapping, sample: Brain) -> Grid:
    step = _FIELD_VOXEL * sample.size_um
    return mapping.grid if min(mapping.grid.shape) > 1 else sample.grid.resampled((step,) * 3)


def _wendland(distance: np.ndarray) -> np.ndarray:
    return np.clip(1 - distance, 0, None) ** 4 * (4 * distance + 1)
