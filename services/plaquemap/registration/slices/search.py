"""First guesses at how one picture lies on another, from every rotation."""

import numpy as np
from scipy import fft

from plaquemap.registration.greedy.kernels import blur, transformed
from plaquemap.registration.greedy.likeness import pyramid
from plaquemap.registration.slices.picture import Picture, Plane

SIZE = 40
_ANGLES = np.radians(np.arange(0, 360, 7.5))
_GUESSES = 2
_MOST_UNSEEN = 0.15


def guess_poses(sample: Picture, target: Picture, mirrored: bool, scaled: bool) -> list[np.ndarray]:
    """Up to two (3, 3) matrices from the sample to the target, both prepared at `SIZE`.

    At each angle, one cross-correlation tries every shift, so a lost piece does no harm.
    """
    ours, theirs = sample.tissue_um, target.tissue_um
    whole = _is_whole(sample) and _is_whole(target)
    scale = np.sqrt(_area(target) / _area(sample)) if scaled and whole else 1.0
    pixel = max(target.pixel_um[0], scale * sample.pixel_um[0])
    centre = theirs.mean(axis=1, keepdims=True)
    plane = Plane.around(centre, pixel, 31.25 * pixel)
    spectrum = fft.fft2(edge_features(*target.seen_at(plane.points_um)))
    poses, scores = [], []
    for angle in _ANGLES:
        cos, sin = np.cos(angle), np.sin(angle)
        pose = np.diag([scale, -scale if mirrored else scale, 1.0])
        pose[:2, :2] = [[cos, -sin], [sin, cos]] @ pose[:2, :2]
        pose[:2, 2] = centre[:, 0] - pose[:2, :2] @ ours.mean(axis=1)
        turned = edge_features(*sample.seen_at(transformed(np.linalg.inv(pose), plane.points_um)))
        match = fft.ifft2((spectrum * fft.fft2(turned).conj()).sum(axis=0)).real
        peak, shape = np.unravel_index(match.argmax(), match.shape), np.array(match.shape)
        pose[:2, 2] += ((peak + shape // 2) % shape - shape // 2) * pixel
        poses.append(pose)
        scores.append(match.max())
    peaks = np.flatnonzero((scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1)))
    return [poses[index] for index in sorted(peaks, key=lambda i: -scores[i])[:_GUESSES]]


def _is_whole(picture: Picture) -> bool:
    assert picture.unseen is not None
    return bool(picture.unseen.sum() < _MOST_UNSEEN * picture.mask.sum())


def _area(picture: Picture) -> float:
    return picture.mask.sum() * picture.pixel_um[0] ** 2


def edge_features(image: np.ndarray, mask: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """Edges as complex numbers. Inner ones have their angle doubled, to forget their sign."""
    [(texture, outline, _, seen)] = pyramid(image, mask, unseen, 1)
    inner, outer = (down + 1j * across for down, across in map(np.gradient, (texture, outline)))
    inner = inner**2 / (np.abs(inner) + 1e-6)
    inner = blur(inner.real.copy(), 0.8) + 1j * blur(inner.imag.copy(), 0.8)
    inner, outer = (edges / (np.linalg.norm(edges) + 1e-6) for edges in (inner, outer))
    return np.stack([inner, outer * seen])
