"""Sharing the corrections among all faces, so that the brain neither drifts nor straightens.

Warping each section onto the last would hand every error, and the first section's shape, down
the whole series. Here each face moves as little as it can from where its section lies rigidly,
so an error dies away within a few sections.
"""

from collections.abc import Callable, Sequence

import numpy as np

PointMap = Callable[[np.ndarray], np.ndarray]

# The costs of moving a face, and of shearing a section, beside 1 for leaving a sound joint open.
_MOVING, _SHEARING = 1e-4, 3e-3
_ROUNDS = 3


def spread(nodes_um: np.ndarray, matches: Sequence[PointMap], trust: np.ndarray) -> np.ndarray:
    """(sections, 2, n, 2): where each face is to be read for the brain's (n, 2) nodes.

    All lie in one frame, in which the sections are rigidly aligned. Match k takes points of the
    last face of section k to the first face of the next, and `trust[k]`, up to 1, is its weight.
    """
    faces = 2 * (len(matches) + 1)
    steps = np.diff(np.eye(faces), axis=0)
    within, between = steps[::2], steps[1::2]
    costs = _MOVING * np.eye(faces) + _SHEARING * within.T @ within + between.T * trust @ between
    response = np.linalg.solve(costs, between.T * trust)
    places = np.broadcast_to(nodes_um, (faces, *nodes_um.shape))
    for _ in range(_ROUNDS if matches else 0):
        gaps = [match(at) - at for match, at in zip(matches, places[1:-1:2], strict=True)]
        places = nodes_um + np.tensordot(response, gaps, 1)
    return places.reshape(-1, 2, *nodes_um.shape)
