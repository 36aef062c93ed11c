"""Putting all sections into one brain."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Vector, triple
from plaquemap.registration.slices import Warp
from plaquemap.stitching.thick import ordering
from plaquemap.stitching.thick.joints import UNLIKE, Joint
from plaquemap.stitching.thick.spreading import spread
from plaquemap.stitching.thick.survey import Survey

_MOST_NODES = 128
_MARGIN = 0.04
_GAIN_STEPS = 256
_POOR_TRUST, _GAP_TRUST = 1e-3, 2e-4
_GAP_SAY = 0.3
_END_FACE_SHARE, _END_THICKNESS_SHARE = 0.75, 0.9
_GREATEST_SWELLING = 2.5


@dataclass(frozen=True)
class Reconstruction:
    """Arrays only, so that it can be stored. Most have a row for each section."""

    shape: np.ndarray
    voxel_um: np.ndarray
    node_um: np.ndarray
    """The spacing of the `lattice`."""
    numbers: np.ndarray
    bounds_um: np.ndarray
    """(sections, 2): the z in the brain at which each begins and ends."""
    ends_um: np.ndarray
    """(sections, 2, 3, y, x): the point of the section at both bounds, for each node."""
    dark: np.ndarray
    """(sections, channels)"""
    gains: np.ndarray
    """(sections, channels, steps), for equal steps from one bound to the other."""
    thickness_um: np.ndarray
    """As measured."""
    flipped: np.ndarray
    turn_degrees: np.ndarray
    warp_um: np.ndarray
    """How far the tissue was moved on average, beyond the rigid motion."""
    likeness: np.ndarray
    """Of the face to that of the section before. Like `poor`, it has no row for the first."""
    poor: np.ndarray

    @property
    def grid(self) -> Grid:
        return Grid(triple(self.shape.tolist()), triple(self.voxel_um.tolist()))

    @property
    def lattice(self) -> Grid:
        return Grid(triple([1, *self.ends_um.shape[-2:]]), triple([float(self.node_um)] * 3))

    @property
    def cuts_um(self) -> np.ndarray:
        """The z of every face but the outer two."""
        return np.unique(self.bounds_um.ravel()[1:-1].round(3))

    @property
    def lost(self) -> list[int]:
        return sorted(set(range(self.numbers[0], self.numbers[-1])) - set(self.numbers.tolist()))

    def gains_at(self, index: int, channel: int, shares: np.ndarray) -> np.ndarray:
        return _at_shares(self.gains[index, channel], shares)

    def table(self) -> pd.DataFrame:
        """A row for each section, lost ones too."""
        table = pd.DataFrame(
            {
                "state": np.where(self.flipped, "flipped", "placed"),
                "z_from_um": self.bounds_um[:, 0],
                "z_to_um": self.bounds_um[:, 1],
                "measured_thickness_um": self.thickness_um,
                "turn_degrees": self.turn_degrees,
                "warp_um": self.warp_um,
                "likeness_to_previous": [np.nan, *self.likeness],
                "poor_match": pd.array([None, *self.poor], "boolean"),
                "largest_gain": self.gains[:, 0].max(axis=1),
            },
            index=pd.Index(self.numbers, name="section"),
        )
        table = table.reindex(range(self.numbers[0], self.numbers[-1] + 1)).rename_axis("section")
        return table.fillna({"state": "lost"}).reset_index()

    def notes(self) -> list[str]:
        pairs = [f"{a} and {b}" for a, b in zip(self.numbers, self.numbers[1:], strict=False)]
        findings = {
            "Lost sections, left as gaps that count as not imaged: {}. The brain may be shifted or "
            "turned across a gap.": self.lost,
            "Sections that were mounted face down, and have been turned back: {}. Left and right "
            "follow the others.": self.numbers[self.flipped],
            "Sections whose faces match poorly: {}. The brain may be shifted or turned there. A "
            "section may be lost, torn or out of order. To leave a gap for a lost one, skip its "
            "number.": np.array(pairs)[self.poor],
        }
        return [text.format(", ".join(map(str, at))) for text, at in findings.items() if len(at)]


def reconstruct(
    surveys: Sequence[Survey],
    joints: Sequence[Joint],
    numbers: Sequence[int],
    voxel_um: Vector,
    thickness_um: float | None = None,
) -> Reconstruction:
    """`numbers` rise, and one that is skipped leaves a gap. Joint k follows survey k.

    Each section takes up `thickness_um` in the brain, or else the median of those measured.
    """
    touching, poor = np.diff(numbers) == 1, np.zeros(len(joints), bool)
    says = np.where(touching, 1, _GAP_SAY)
    leading = ordering.leading_faces(
        [j.likeness * say for j, say in zip(joints, says, strict=True)]
    )
    meeting = list(zip(1 - leading, leading[1:], strict=False))
    matches = [joint.warp(s, at) for joint, s, at in zip(joints, surveys, meeting, strict=False)]
    likeness = np.array([joint.likeness[at] for joint, at in zip(joints, meeting, strict=True)])
    lead = likeness - [np.sort(joint.likeness, axis=None)[1] for joint in joints]
    poor[touching] = ordering.poor_joints(lead[touching])
    poor |= touching & (likeness < UNLIKE)
    flipped = ordering.turned_over(leading)
    tissue = [survey.tissue_um() for survey in surveys]
    poses = ordering.rigid_poses(
        [m.affine for m in matches], flipped, np.array([*map(len, tissue)])
    )
    poses, extent_um = _framed(poses, tissue)
    trust = np.where(touching, np.where(poor, _POOR_TRUST, 1.0), _GAP_TRUST)
    node_um = max(extent_um.max() / _MOST_NODES, surveys[0].cell_um.max())
    ends, warp_um = _ends(surveys, leading, poses, matches, trust, extent_um, node_um)
    bounds = _stacked(surveys, leading, numbers, thickness_um, ends) - voxel_um[0] / 2
    return Reconstruction(
        shape=np.ceil(np.divide([bounds[-1, 1], *extent_um], voxel_um)).astype(int),
        voxel_um=np.array(voxel_um, float),
        node_um=np.array(node_um),
        numbers=np.array(numbers),
        bounds_um=bounds,
        ends_um=ends,
        dark=np.array([survey.dark for survey in surveys]),
        gains=_gains(surveys, leading),
        thickness_um=np.array([survey.thickness_um for survey in surveys]),
        flipped=flipped,
        turn_degrees=np.degrees(np.arctan2(poses[:, 1, 0], poses[:, 0, 0])),
        warp_um=warp_um,
        likeness=likeness,
        poor=poor,
    )


def _is_tip(surveys: Sequence[Survey], leading: np.ndarray, k: int, outer: int) -> bool:
    """Whether the first (0, 0) or the last (-1, 1) section ends in the brain's own surface."""
    areas, face = np.count_nonzero(surveys[k].faces, axis=(1, 2)), leading[k] ^ outer
    # A blunt tip can pass for a cut as wide as the true one, but not as far from it.
    thin = surveys[k].thickness_um < _END_THICKNESS_SHARE * _usual_thickness_um(surveys)
    return len(surveys) > 1 and bool(thin or areas[face] < _END_FACE_SHARE * areas[1 - face])


def _usual_thickness_um(surveys: Sequence[Survey]) -> float:
    measured = [survey.thickness_um for survey in surveys]
    return float(np.median(measured[1:-1]) if len(measured) > 2 else max(measured))


def _gains(surveys: Sequence[Survey], leading: np.ndarray) -> np.ndarray:
    """A tip takes its neighbour's, since its own would even out the fall towards the surface."""
    measured = [survey.gains for survey in surveys]
    for k, outer, neighbour in (0, 0, 1), (-1, 1, -2):
        if _is_tip(surveys, leading, k, outer):
            measured[k] = surveys[neighbour].gains
    steps = (np.arange(_GAIN_STEPS) + 0.5) / _GAIN_STEPS
    gains = [
        [_at_shares(channel, abs(face - steps)) for channel in channels]
        for channels, face in zip(measured, leading, strict=True)
    ]
    return np.array(gains, np.float32)


def _at_shares(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.interp(shares, (np.arange(len(values)) + 0.5) / len(values), values)


def _framed(poses: np.ndarray, tissue_um: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The poses from a corner that leaves a margin around all tissue, and that frame's extent."""
    placed = [Warp(pose).inverse()(points) for pose, points in zip(poses, tissue_um, strict=True)]
    low = np.min([points.min(axis=0) for points in placed], axis=0)
    high = np.max([points.max(axis=0) for points in placed], axis=0)
    margin = _MARGIN * (high - low).max()
    shift = np.eye(3)
    shift[:2, 2] = low - margin
    return poses @ shift, high - low + 2 * margin


def _ends(
    surveys: Sequence[Survey],
    leading: np.ndarray,
    poses: np.ndarray,
    matches: list[Warp],
    trust: np.ndarray,
    extent_um: np.ndarray,
    node_um: float,
) -> tuple[np.ndarray, np.ndarray]:
    """`Reconstruction.ends_um` and `warp_um`."""
    counts = np.ceil(extent_um / node_um).astype(int) + 2
    nodes = np.indices(counts).reshape(2, -1).T * node_um
    into = [Warp(pose) for pose in poses]
    framed = [partial(_through, into[k], m, into[k + 1].inverse()) for k, m in enumerate(matches)]
    areas = [
        np.count_nonzero(s.faces[[f, 1 - f]], axis=(1, 2))
        for s, f in zip(surveys, leading, strict=True)
    ]
    planes = np.median([s.gains.shape[1] for s in surveys])
    places = spread(nodes, framed, trust, planes, np.array(areas))
    ends, warp_um = np.empty((len(surveys), 2, 3, len(nodes)), np.float32), np.zeros(len(surveys))
    for k, survey in enumerate(surveys):
        for side, at in enumerate(places[k]):
            points = into[k](at)
            ends[k, side] = survey.depth_at(leading[k] ^ side, points), *points.T
            held = survey.holds(points)
            warp_um[k] += np.linalg.norm(at - nodes, axis=1) @ held / max(1, held.sum()) / 2
    return ends.reshape(-1, 2, 3, *counts), warp_um


def _through(into: Warp, match: Warp, back: Warp, points_um: np.ndarray) -> np.ndarray:
    return back(match(into(points_um)))


def _stacked(
    surveys: Sequence[Survey],
    leading: np.ndarray,
    numbers: Sequence[int],
    thickness_um: float | None,
    ends_um: np.ndarray,
) -> np.ndarray:
    """The bounds of each section, from 0. Moves the outer `ends_um` of the brain's two tips.

    A tip has only one cut face, and any thickness. It is flattened by that face alone.
    """
    usual = _usual_thickness_um(surveys)
    thickness_um = thickness_um or usual
    if not 1 / _GREATEST_SWELLING < thickness_um / usual < _GREATEST_SWELLING:
        raise InputError(
            f"The sections are said to be {thickness_um:g} µm thick, but measure {usual:.0f} µm. "
            "Correct their thickness, which is in µm, or the voxel size."
        )
    bounds = (np.subtract(numbers, numbers[0])[:, None] + [0, 1]) * float(thickness_um)
    for k, outer in ((0, 0), (-1, 1)) if len(surveys) > 1 else ():
        face, depth = leading[k] ^ outer, surveys[k].thickness_um
        if _is_tip(surveys, leading, k, outer):
            depth = max(depth, usual) * 1.1
            ends_um[k, outer, 0] = ends_um[k, 1 - outer, 0] + (depth if face else -depth)
        bounds[k, outer] = bounds[k, 1 - outer] + (2 * outer - 1) * depth * thickness_um / usual
    return bounds - bounds[0, 0]
