"""What two images are compared by: the local correlation of their tissue, outlines and edges.

The correlation may have either sign, and change it from place to place, so stains, photographs and
MRI can all be compared. Where there is none, as in a tear or a fold, the images have little say.
"""

from dataclasses import dataclass

import numpy as np

from plaquemap.registration.greedy.kernels import blur, halve

TEXTURE, OUTLINE, EDGES, SEEN = range(4)
"""The channels of a pyramid's level."""
# In voxels of the level at hand.
_BAND, _WINDOW = 2.0, 4.0
_FAINT, _EVENNESS, _LEAST_NOISE = 0.02, 0.5, 0.2
_WEIGHTS = {OUTLINE: 6.0, EDGES: 8.0}


def pyramid(
    image: np.ndarray, mask: np.ndarray, unseen: np.ndarray, levels: int
) -> list[np.ndarray]:
    """From fine to coarse. `unseen` is beyond the image, where tissue may go on."""
    image, inside, unseen = (array.astype(np.float32) for array in (image, mask, unseen))
    # A ventricle is white on a slide and dark in a photograph, so it is no part of the texture.
    core = (2 * blur(inside, 1.0) - 1).clip(0) ** 2
    parts = [image, image * core, core, inside, unseen]
    described = [_describe(*parts)]
    for _ in range(levels - 1):
        parts = list(map(halve, parts))
        described.append(_describe(*parts))
    return described


def _describe(
    image: np.ndarray, masked: np.ndarray, core: np.ndarray, inside: np.ndarray, unseen: np.ndarray
) -> np.ndarray:
    share = blur(core, _BAND) + 1e-4
    detail = (masked - core * blur(masked, _BAND) / share) * core
    power = detail**2
    texture = detail / np.sqrt(blur(power, _BAND) / share + _EVENNESS * _mean(power, core) + 1e-12)
    steepness = np.square(np.gradient(blur(image, 0.6))).sum(axis=0)
    edges = steepness / (steepness + blur(steepness, _BAND) + _mean(steepness * core, core) + 1e-12)
    outline, seen = blur(inside, 1.0), (1 - 20 * blur(unseen, 2.0)).clip(0)
    return np.stack([blur(texture, 0.5), outline, blur(edges, 0.6) * (8 * share).clip(0, 1), seen])


def _mean(weighted: np.ndarray, weights: np.ndarray) -> float:
    return float(weighted.sum() / (weights.sum() + 1e-6))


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
    product = blur(fixed[TEXTURE] * moved[TEXTURE], _WINDOW)
    gain = product / (blur(moved[TEXTURE] ** 2, _WINDOW) + _FAINT)
    explained = gain * product / (blur(fixed[TEXTURE] ** 2, _WINDOW) + _FAINT)
    trust = 1 / np.sqrt(1 + _LEAST_NOISE - explained)
    residuals = [trust * (fixed[TEXTURE] - gain * moved[TEXTURE])]
    slopes = [trust * gain * np.stack(np.gradient(moved[TEXTURE]))]
    for channel, weight in _WEIGHTS.items():
        ours, theirs = (np.stack(np.gradient(side[channel])) for side in (fixed, moved))
        # A slope counts only near one that faces the same way, so no lost piece is stretched over.
        facing = np.maximum((ours * theirs).sum(axis=0), 0) * fixed[SEEN] * moved[SEEN]
        trust = np.sqrt(2 * weight * facing / ((ours**2 + theirs**2).sum(axis=0) + 1e-4))
        residuals.append(trust * (fixed[channel] - moved[channel]))
        slopes.append(trust / 2 * (ours + theirs))
    agreement = _mean(explained * fixed[OUTLINE], fixed[OUTLINE]) ** 0.5
    return Mismatch(np.stack(residuals), np.stack(slopes), agreement)


def overlap(fixed: np.ndarray, moved: np.ndarray) -> float:
    """The Dice coefficient of the masks, where both were seen."""
    ours, theirs = (side[OUTLINE] * fixed[SEEN] * moved[SEEN] for side in (fixed, moved))
    return 2 * _mean(np.minimum(ours, theirs), ours + theirs)
