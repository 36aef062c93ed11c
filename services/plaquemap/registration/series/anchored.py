"""Placing sections where QuickNII, VisuAlign or DeepSlice put them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.interpolate import LinearNDInterpolator

from plaquemap.core.geometry import Grid
from plaquemap.core.placement import Placement
from plaquemap.core.series import Slide

# VisuAlign holds these points still, a tenth of the picture beyond its corners.
_FRAME = np.array([[-0.1, -0.1], [-0.1, 1.1], [1.1, -0.1], [1.1, 1.1]])


@dataclass(frozen=True)
class Anchor:
    """Points of the picture are (y, x) as shares of its height and width."""

    corner: np.ndarray
    """Of the top left corner: z, y, x in asr, as shares of the atlas's extent."""
    edges: np.ndarray
    """(2, 3): from there down the left edge, and along the top one."""
    markers: np.ndarray
    """(n, 2, 2): a point of the picture, and the point of the flat plane that belongs there."""


def place_anchored(
    slides: Sequence[Slide], anchors: Sequence[Anchor], atlas: Grid, positions_known: bool
) -> list[Placement]:
    """Slabs lie along the sections' mean normal, at the pace at which the anchors advance."""
    extent = np.array(atlas.extent_um)
    centres = (
        np.array([anchor.corner + anchor.edges.sum(axis=0) / 2 for anchor in anchors]) * extent
    )
    normals = np.array([np.cross(*(anchor.edges * extent)) for anchor in anchors])
    normal = np.linalg.svd(normals, full_matrices=False)[2][0]  # Mirrored sections count alike.
    positions = np.array([slide.position_um for slide in slides])
    if np.ptp(positions) and np.ptp(centres @ normal) > 1:
        pace = np.polyfit(positions - positions.mean(), centres @ normal, 1)[0]
    else:
        pace = 1.0 if positions_known else slides[0].thickness_um or min(atlas.voxel_um)
    return [
        Placement.sampled(
            partial(_place, slide.grid, anchor, atlas, pace * normal),
            slide.grid.extent_um[1:],
            max(slide.reach_um),
        )
        for slide, anchor in zip(slides, anchors, strict=True)
    ]


def _place(
    slide: Grid, anchor: Anchor, atlas: Grid, onward_um: np.ndarray, points_um: np.ndarray
) -> np.ndarray:
    shares = (points_um[:, 1:] / slide.voxel_um[1:] + 0.5) / slide.shape[1:]
    if len(anchor.markers):
        seen, flat = (np.vstack([_FRAME, anchor.markers[:, side]]) for side in (0, 1))
        shares = shares + LinearNDInterpolator(seen, flat - seen, fill_value=0)(shares)
    flat_um = atlas.to_um((anchor.corner + shares @ anchor.edges) * atlas.shape - 0.5)
    return flat_um + points_um[:, :1] * onward_um
