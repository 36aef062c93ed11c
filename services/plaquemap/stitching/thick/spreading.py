"""Sharing the corrections among all faces, so that the brain neither drifts nor straightens.

Warping each section onto the last would hand every error, and the first section's shape, down
the whole series. Here each face moves as little as it can from where its section lies rigidly,
so an error dies away within a few sections.
"""

from collections.abc import Callable, Sequence

import numpy as np

PointMap = Callable[[np.ndarray], np.ndarray]

# The cost of moving a face, beside 1 for leaving a sound joint open.
_MOVING = 1e-4
_RIGIDITY = (3.0, 50.0)
_LEAST_SHARE = 0.02
_ROUNDS = 3


def spread(
    nodes_um: np.ndarray,
    matches: Sequence[PointMap],
    trust: np.ndarray,
    planes: float,
    areas: np.ndarray,
) -> np.ndarray:
    """(sections, 2, n, 2): where each face is to be read for the brain's (n, 2) nodes.

    All lie in one frame, in which the sections are rigidly aligned. Match k takes points of the
    last face of section k to the first face of the next, and `trust[k]`, up to 1, is its weight.
    A section is `planes` voxels thick, and each face resists moving by its (sections, 2) `areas`.
    Were all alike, a tip's ill-determined scale would shrink or swell the sections next to it.
    """
    faces = 2 * (len(matches) + 1)
    steps = np.diff(np.eye(faces), axis=0)
    within, between = steps[::2], steps[1::2]
    # Opposing faces are seen one plane apart, and a match takes the anatomy's change over that
    # distance for a warp. The fewer the planes, the less far its word may be handed on.
    rigidity = np.clip(planes**2 / 7, *_RIGIDITY)
    staying = np.diag(np.maximum(areas.ravel() / max(areas.max(), 1), _LEAST_SHARE))
    costs = _MOVING * (staying + rigidity * within.T @ within) + between.T * trust @ between
    response = np.linalg.solve(costs, between.T * trust)
    places = np.broadcast_to(nodes_um, (faces, *nodes_um.shape))
    for _ in range(_ROUNDS if matches else 0):
        gaps = [match(at) - at for match, at in zip(matches, places[1:-1:2], strict=True)]
        places = nodes_um + np.tensordot(response, gaps, 1)
    return places.reshape(-1, 2, *nodes_um.shape)
