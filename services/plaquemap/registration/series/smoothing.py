"""Reconciling each section's fit to the atlas with its fit to its neighbours.

The atlas knows the brain's course but matches a stain only roughly. Neighbours match closely but
drift. So slow changes along the series are taken from the first, and quick ones from the second.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from plaquemap.registration.series.planes import AtlasPlanes
from plaquemap.registration.series.search import Chained
from plaquemap.registration.slices import Picture, SliceFit, Warp, register_slices
from plaquemap.registration.slices.picture import Plane

_WIDTH = 0.016
"""As a share of the brain's size: 130 µm in a mouse."""
_NODES = 48
_SIZE, _STIFFNESS = 128, 2.0
_REACH = 2.5
_MOST_NEIGHBOURS = 12
_LEAST_WEIGHT = 0.3
_SAME_TURN_DEGREES = 20


def reconcile(
    chained: Sequence[Chained], fits: Sequence[SliceFit], planes: AtlasPlanes
) -> list[Warp]:
    """From each section's pose in the chain and its fit to its plane, its final warp."""
    warps, trust = [fit.warp for fit in fits], np.array([fit.score**2 for fit in fits])
    if not trust.any():
        return warps
    sections, poses = [each.picture for each in chained], np.array([each.pose for each in chained])
    positions_um, width_um = np.array([c.position_um for c in chained]), _WIDTH * planes.size_um
    warps = _averaged(sections, poses, warps, trust, positions_um, width_um)
    return list(_settled(sections, warps, positions_um, width_um, planes.plane))


def headings(linear: np.ndarray) -> np.ndarray:
    """The rotations of (n, 2, 2) matrices, as complex numbers of length 1."""
    turns = linear[:, 0, 0] + linear[:, 1, 1] + 1j * (linear[:, 1, 0] - linear[:, 0, 1])
    return turns / np.abs(turns)


def _averaged(
    sections: Sequence[Picture],
    poses: np.ndarray,
    warps: Sequence[Warp],
    trust: np.ndarray,
    positions_um: np.ndarray,
    width_um: float,
) -> list[Warp]:
    """Each warp to the atlas, averaged with those near it as the chain's `poses` lay them over it.

    A section that has no `trust` goes wholly by the nearest ones that do.
    """
    trusted, averaged = np.flatnonzero(trust), []
    turns = headings((np.array([warp.affine for warp in warps]) @ np.linalg.inv(poses))[:, :2, :2])
    for section, pose, position in zip(sections, poses, positions_um, strict=True):
        tissue = section.tissue_um
        length = np.ptp(tissue, axis=1).max() + section.pixel_um[0]
        plane = Plane.around(tissue, length / _NODES, 0.1 * length)
        near, weights = _nearest(trusted, positions_um, position, width_um)
        weights = weights / weights.max() * trust[near]
        # Where the chain or a fit took a wrong turn, the majority decides.
        agree = np.abs(np.angle(turns[near, None] / turns[near], deg=True)) < _SAME_TURN_DEGREES
        weights *= agree[(agree @ weights).argmax()]
        landed, affine = np.zeros((2, *plane.shape)), np.zeros((3, 3))
        for other, weight in zip(near, weights / weights.sum(), strict=True):
            across = np.linalg.inv(poses[other]) @ pose
            landed += weight * warps[other].of_lattice(Warp(across).of_lattice(plane.points_um))
            affine += weight * warps[other].affine @ across
        averaged.append(Warp.through(affine, plane, landed))
    return averaged


def _settled(
    sections: Sequence[Picture],
    warps: Sequence[Warp],
    positions_um: np.ndarray,
    width_um: float,
    onto: Plane,
) -> Iterator[Warp]:
    """Bend each placed section part of the way to the mean of its neighbours, if it has any."""
    placed = [_placed(section, warp, onto) for section, warp in zip(sections, warps, strict=True)]
    for index, warp in enumerate(warps):
        others = np.delete(np.arange(len(warps)), index)
        near, weights = _nearest(others, positions_um, positions_um[index], width_um)
        image, cover = np.tensordot(weights, [placed[other] for other in near], 1)
        mask, (own, inside) = cover > weights.sum() / 2, placed[index]
        if weights.sum() < _LEAST_WEIGHT or not mask.any() or not (inside > 0.5).any():
            yield warp
            continue
        ours = Picture(own / (inside + 1e-3), inside > 0.5, onto.pixel_um, onto.origin_um)
        theirs = Picture(image / (cover + 1e-3), mask, onto.pixel_um, onto.origin_um)
        fit = register_slices(ours, theirs, start=np.eye(3), size=_SIZE, stiffness=_STIFFNESS)
        # The neighbours move too, and the section is part of the mean that it should reach.
        share = weights.sum() / (1 + weights.sum()) * (fit.overlap > 0.8)
        before = warp.of_lattice(warp.plane.points_um)
        after = before + share * (fit.warp.of_lattice(before) - before)
        yield Warp.through(warp.affine, warp.plane, after)


def _nearest(
    among: np.ndarray, positions_um: np.ndarray, at_um: float, width_um: float
) -> tuple[np.ndarray, np.ndarray]:
    """Indices and Gaussian weights, of at least one."""
    distances = np.abs(positions_um[among] - at_um) / width_um
    order = np.argsort(distances, kind="stable")[:_MOST_NEIGHBOURS]
    order = order[distances[order] <= max(_REACH, distances.min())]
    return among[order], np.exp(-np.minimum(distances[order] ** 2 / 2, 50))


def _placed(section: Picture, warp: Warp, onto: Plane) -> np.ndarray:
    """Its standardised brightness times its share of tissue, and that share."""
    image, share, _ = section.seen_at(warp.inverse().of_lattice(onto.points_um))
    inside = section.image[section.mask]
    return np.stack([(image - inside.mean()) / (inside.std() + 1e-6) * share, share])
