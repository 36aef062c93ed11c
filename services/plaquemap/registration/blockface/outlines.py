"""Telling the brain from the block around it, by colour difference (Ushizima 2022, 2.6.1)."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.cluster.vq import kmeans, vq
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from plaquemap.core.errors import InputError

_COLOURS, _SAMPLED_PIXELS = 10, 8000
_CENTRAL = 0.8
"""A colour is the brain's if its share of the picture's middle is this much of its whole share."""
_LEAST_DIFFERENCE = 4.0
_MOST_PIECES, _DUST = 40, 4e-4
# Two pieces are joined in the graph up to this ΔE, or a gap of this share of the picture.
_LIKE_COLOUR, _NEAR = 30.0, 0.15
_FURTHEST = 0.36


class Palette(NamedTuple):
    """Learnt once for all photographs, so that one without tissue gets an empty mask."""

    tissue: np.ndarray
    """(n, 3) in LAB."""
    background: np.ndarray
    threshold: np.ndarray
    brightness: np.ndarray
    """Of the frame's border, which evens out changes of exposure."""


def guess_palette(photographs: Sequence[np.ndarray]) -> Palette:
    """From photographs with the brain in their middle."""
    brightness = _border_brightness(photographs[0])
    labs = [_lab(rgb, brightness) for rgb in photographs]
    whole = np.vstack([lab.reshape(-1, 3) for lab in labs])
    middles = [lab[tuple(slice(n // 3, n - n // 3) for n in lab.shape[:2])] for lab in labs]
    middle = np.vstack([lab.reshape(-1, 3) for lab in middles])
    rng = np.random.default_rng(0)
    whole, middle = (rng.choice(pixels, _SAMPLED_PIXELS) for pixels in (whole, middle))
    colours, _ = kmeans(whole, _COLOURS, iter=3, seed=0)
    everywhere, central = (
        np.bincount(vq(pixels, colours)[0], minlength=len(colours)) for pixels in (whole, middle)
    )
    is_tissue = central > _CENTRAL * everywhere
    return _palette(colours[is_tissue], colours[~is_tissue], labs[0], brightness)


def clicked_palette(rgb: np.ndarray, tissue: np.ndarray, background: np.ndarray) -> Palette:
    """From (n, 2) pixels of one photograph."""
    brightness = _border_brightness(rgb)
    lab = _lab(rgb, brightness)
    return _palette(lab[tuple(tissue.T)], lab[tuple(background.T)], lab, brightness)


def find_brain(rgb: np.ndarray, palette: Palette) -> np.ndarray:
    lab = _lab(rgb, palette.brightness)
    mask = _nearness(lab, palette.tissue, palette.background) > palette.threshold
    return _main_pieces(ndimage.binary_opening(mask, np.ones((3, 3))), lab)


def _palette(
    tissue: np.ndarray, background: np.ndarray, lab: np.ndarray, brightness: np.ndarray
) -> Palette:
    apart = cdist(tissue, background)
    if not apart.size or apart.min(axis=1).max() < _LEAST_DIFFERENCE:
        raise InputError(
            "The brain has no colour of its own in the blockface photographs. Give `tissue_points` "
            "on grey and white matter, and `background_points` on all that lies around the brain."
        )
    nearness = _nearness(lab, tissue, background)
    threshold, _ = cv2.threshold(nearness, 0, 255, cv2.THRESH_OTSU)
    return Palette(tissue, background, np.array(threshold), brightness)


def _nearness(lab: np.ndarray, tissue: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The two ΔE maps in one: 0 at a colour of the background, and 255 at one of the tissue."""
    ours, theirs = (vq(lab.reshape(-1, 3), colours)[1] for colours in (tissue, background))
    return (255 * theirs / (ours + theirs + 1e-6)).astype(np.uint8).reshape(lab.shape[:2])


def _main_pieces(mask: np.ndarray, lab: np.ndarray) -> np.ndarray:
    """In the graph of pieces that are alike and near, the part with most area in the middle."""
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels[mask], minlength=1)
    pieces = [i for i in np.argsort(-sizes)[:_MOST_PIECES] if sizes[i] > _DUST * mask.size]
    if not pieces:
        return np.zeros_like(mask)
    edges = labels * (mask & ~ndimage.binary_erosion(mask))
    rims = [np.argwhere(edges == piece) / mask.shape for piece in pieces]
    rims = [rim[:: 1 + len(rim) // 200] for rim in rims]
    gaps = np.array([[cdist(a, b).min() for a in rims] for b in rims])
    # A ruler can have the brain's colour, but does not lie in the embedding medium.
    rings = ndimage.maximum_filter(labels, 11) * ~ndimage.maximum_filter(mask, 5)
    colours = np.hstack([_mean_colours(lab, regions, pieces) for regions in (labels, rings)])
    _, parts = connected_components(
        np.hypot(cdist(colours, colours) / _LIKE_COLOUR, gaps / _NEAR) < 1
    )
    off_centre = np.array([np.linalg.norm(rim.mean(axis=0) - 0.5) for rim in rims])
    best = np.bincount(parts, sizes[pieces] * np.exp(-((off_centre / 0.2) ** 2))).argmax()
    is_central = off_centre[parts == best].min() < _FURTHEST
    return np.isin(labels, np.array(pieces)[parts == best]) & is_central


def _mean_colours(lab: np.ndarray, labels: np.ndarray, pieces: list[int]) -> np.ndarray:
    inside = labels > 0
    sums = [np.bincount(labels[inside], c, max(pieces) + 1)[pieces] for c in lab[inside].T]
    return np.transpose(
        sums / np.bincount(labels[inside], minlength=max(pieces) + 1)[pieces].clip(1)
    )


def _border_brightness(rgb: np.ndarray) -> np.ndarray:
    """With an offset, so that the noise of a black border cannot pass for a change of exposure."""
    return np.array(
        np.median(np.vstack([rgb[0], rgb[-1], rgb[:, 0], rgb[:, -1]]).mean(axis=1)) + 30
    )


def _lab(rgb: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    gain = np.float32(np.clip(brightness / _border_brightness(rgb), 0.8, 1.25) / 255)
    return cv2.cvtColor(cv2.GaussianBlur(rgb * gain, (3, 3), 0.6).clip(0, 1), cv2.COLOR_RGB2Lab)
