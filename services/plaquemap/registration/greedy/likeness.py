"""What two images are compared by: their outlines, and the local correlation of their insides.

The correlation may have either sign, and change it from place to place, so stains, photographs and
MRI can all be compared. Where there is none, as in a tear or a fold, the images have little say.
"""

from dataclasses import dataclass

import numpy as np

from plaquemap.registration.greedy.kernels import blur, halve

# In voxels of the level at hand.
_BAND, _WINDOW = 2.0, 4.0
_FAINT = 0.02
_EVENNESS = 0.5
_OUTLINE_WEIGHT = 6.0
_LEAST_NOISE = 0.2


def pyramid(
    image: np.ndarray, mask: np.ndarray, unseen: np.ndarray, levels: int
) -> list[np.ndarray]:
    """For each level, from fine to coarse, three channels: texture, outline and trust in that.

    `unseen` is where tissue may go on beyond the image, so that its end is no outline.
    """
    inside, unseen = mask.astype(np.float32), unseen.astype(np.float32)
    masked = image.astype(np.float32) * inside
    described = [_describe(masked, inside, unseen)]
    for _ in range(levels - 1):
        masked, inside, unseen = halve(masked), halve(inside), halve(unseen)
        described.append(_describe(masked, inside, unseen))
    return described


def _describe(masked: np.ndarray, inside: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """The surround is left out of the texture: it is white on a slide and black in an MRI."""
    share = blur(inside, _BAND) + 1e-4
    detail = (masked - inside * blur(masked, _BAND) / share) * inside
    power = detail**2
    typical = float(power.sum() / (inside.sum() + 1e-6)) + 1e-12
    texture = detail / np.sqrt(blur(power, _BAND) / share + _EVENNESS * typical)
    return np.stack([blur(texture, 0.5), blur(inside, 1.0), (1 - 20 * blur(unseen, 2.0)).clip(0)])


@dataclass(frozen=True)
class Mismatch:
    """A weighted least-squares problem: a step s at a voxel leaves `residual - slope @ s`."""

    residuals: np.ndarray
    """(channels, ...)"""
    slopes: np.ndarray
    """(channels, axes, ...)"""
    agreement: float
    """The root mean square of the local correlation over the fixed tissue, from 0 to 1."""


def mismatch(fixed: np.ndarray, moved: np.ndarray) -> Mismatch:
    """Between two levels of pyramids, the second as it now lies on the first."""
    gain, explained = _regression(fixed[0], moved[0])
    trust = 1 / np.sqrt(1 + _LEAST_NOISE - explained)
    ours, theirs = np.stack(np.gradient(fixed[1])), np.stack(np.gradient(moved[1]))
    # An edge counts only near one that faces the same way, so a lost piece is not stretched over.
    facing = np.maximum((ours * theirs).sum(axis=0), 0) * fixed[2] * moved[2]
    weight = np.sqrt(_OUTLINE_WEIGHT * 2 * facing / ((ours**2 + theirs**2).sum(axis=0) + 1e-4))
    return Mismatch(
        np.stack([trust * (fixed[0] - gain * moved[0]), weight * (fixed[1] - moved[1])]),
        np.stack([trust * gain * np.stack(np.gradient(moved[0])), weight / 2 * (ours + theirs)]),
        float(np.sqrt((explained * fixed[1]).sum() / (fixed[1].sum() + 1e-6))),
    )


def overlap(fixed: np.ndarray, moved: np.ndarray) -> float:
    """The Dice coefficient of the outlines."""
    ours, theirs = (side[1] * fixed[2] * moved[2] for side in (fixed, moved))
    return float(2 * np.minimum(ours, theirs).sum() / ((ours + theirs).sum() + 1e-6))


def _regression(fixed: np.ndarray, moved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Around each voxel, the slope of one texture on the other, and the share it explains."""
    product = blur(fixed * moved, _WINDOW)
    gain = product / (blur(moved**2, _WINDOW) + _FAINT)
    return gain, gain * product / (blur(fixed**2, _WINDOW) + _FAINT)
