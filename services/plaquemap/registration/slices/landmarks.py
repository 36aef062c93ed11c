"""A first warp from pairs of points that the user clicked."""

import numpy as np
from scipy.interpolate import RBFInterpolator

from plaquemap.core.errors import InputError
from plaquemap.registration.slices.picture import Plane
from plaquemap.registration.slices.warp import Warp

_THINNEST = 0.02


def check_landmarks(pairs: np.ndarray, name: str = "The landmarks") -> None:
    """`pairs` is (n, 2, 2): each landmark on the sample, and on the target."""
    for side in np.moveaxis(pairs, 1, 0):
        spread = np.linalg.svd(side - side.mean(axis=0))[1] if len(side) > 2 else (0, 0)
        if spread[1] <= _THINNEST * spread[0] or len(np.unique(side, axis=0)) < len(side):
            raise InputError(
                f"{name} cannot place a section. Give three or more different points, spread over "
                "the tissue and not along one line."
            )


def warp_by_landmarks(pairs: np.ndarray, plane: Plane, bend: bool) -> Warp:
    """The closest affine, or if it may `bend`, the thin-plate spline through the landmarks."""
    check_landmarks(pairs)
    ours, theirs = pairs[:, 0], pairs[:, 1]
    affine = np.vstack([np.linalg.lstsq(np.c_[ours, np.ones(len(ours))], theirs)[0].T, [0, 0, 1]])
    if not bend:
        return Warp(affine)
    landed = RBFInterpolator(ours, theirs)(plane.points_um.reshape(2, -1).T)
    return Warp.through(affine, plane, landed.T.reshape(2, *plane.shape))
