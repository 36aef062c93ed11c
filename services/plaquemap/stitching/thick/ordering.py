"""Which way up each section lies, and where it lies rigidly."""

from collections.abc import Sequence

import numpy as np

# A section counts as turned over only if that raises the likeness by more than this.
_TURNING_COST = 0.02
_POOR_SHARE, _LEAST_LEAD = 0.5, 0.03


def leading_faces(likeness: Sequence[np.ndarray]) -> np.ndarray:
    """For each section, the face (0 or 1) that looks towards the section before it.

    A section cannot meet both neighbours with one face, so the whole series is decided together,
    by dynamic programming over the joints' (2, 2) likenesses.
    """
    totals, paths = np.array([_TURNING_COST, 0.0]), [[0], [1]]
    for faces in likeness:
        through = totals[:, None] + faces[::-1] - _TURNING_COST * (1 - np.eye(2))
        paths = [[*paths[before], face] for face, before in enumerate(through.argmax(axis=0))]
        totals = through.max(axis=0)
    return np.array(paths[totals.argmax()])


def turned_over(leading: np.ndarray) -> np.ndarray:
    """The minority. If there are as many of each, the first section is taken to be right."""
    differs = leading != leading[0]
    return ~differs if differs.mean() > 0.5 else differs


def poor_joints(lead: np.ndarray) -> np.ndarray:
    """From how much more alike the meeting faces are than the sections' other faces."""
    usual = np.array([np.median(lead[max(0, k - 3) : k + 4]) for k in range(len(lead))])
    return lead < np.maximum(_POOR_SHARE * usual, _LEAST_LEAD)


def rigid_poses(
    motions: Sequence[np.ndarray], flipped: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """(sections, 3, 3), from the brain's y and x to each section's.

    The brain is turned as the sections that are not flipped lie on average, by these weights.
    """
    chain = [np.diag([1.0, -1.0 if flipped[0] else 1.0, 1.0])]
    for motion in motions:
        chain.append(motion @ chain[-1])
    poses = np.array(chain)
    cos, sin = (weights * ~flipped) @ poses[:, :2, 0]
    angle = np.arctan2(sin, cos)
    cos, sin = np.cos(angle), np.sin(angle)
    return poses @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
