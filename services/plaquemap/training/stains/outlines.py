"""Turning boxes into labels for pixels, by the colour that sets the boxes apart."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from plaquemap.core.labelled_section import LabelledSection
from plaquemap.segmentation.stains.absorbance import absorbance

_DEPOSIT, _BACKGROUND = 0.35, 0.2
"""Shares of the stain in the stronger part of a box."""
_ROUNDS, _SAMPLED = 3, 50_000
_DARKEST = 1.5
"""Darker pixels are scaled back to this absorbance, or black cores would outweigh the rest."""
_NOISE, _AROUND_UM = 0.01, 50


def outline_boxes(sections: list[LabelledSection]) -> list[LabelledSection]:
    """Stain inside a box is deposit, and whatever is unstained is background.

    Stain outside the boxes stays unknown, since people seldom box every deposit.
    """
    boxed = [section for section in sections if section.share.any()]
    filters = {
        group: _stain_filter([section for section in boxed if section.group == group] or boxed)
        for group in {section.group for section in sections}
    }
    outlined = []
    for section in sections:
        weights, zero = filters[section.group]
        stain = ndimage.gaussian_filter(_absorbed(section.image) @ weights - zero, 0.7)
        deposit = (section.share > 0) & (stain >= _DEPOSIT)
        near = ndimage.binary_dilation(stain >= _DEPOSIT, iterations=2)
        known = (section.share > 0) | ((stain < _BACKGROUND) & ~near)
        outlined.append(replace(section, share=deposit, known=known))
    return outlined


def _stain_filter(sections: list[LabelledSection]) -> tuple[np.ndarray, float]:
    """Fisher's discriminant of colour, which is blind to the ways in which tissue and nuclei vary.

    Each round leaves out the unstained part of the boxes, and the stained part of the rest.
    """
    inside = _absorbed(_sample([s.image[s.share > 0] for s in sections]))
    outside = _absorbed(_sample([s.image[_around_boxes(s)] for s in sections]))
    outside = outside if len(outside) > 3 else inside
    stained, plain = inside, outside
    for _ in range(_ROUNDS):
        spread = np.cov(plain.T) + _NOISE**2 * np.eye(3)
        weights = np.linalg.solve(spread, stained.mean(axis=0) - plain.mean(axis=0))
        zero = np.quantile(plain @ weights, 0.7)
        level = max(np.quantile(inside @ weights, 0.9) - zero, 1e-6)
        stained = inside[inside @ weights >= np.median(inside @ weights)]
        plain = outside[outside @ weights <= zero + _DEPOSIT * level]
    return (weights / level).astype(np.float32), float(zero / level)


def _around_boxes(section: LabelledSection) -> np.ndarray:
    """The tissue that they lie in. Most of the rest of a picture may be glass."""
    boxed = section.share > 0
    return ndimage.maximum_filter(boxed, 2 * round(_AROUND_UM / section.pixel_um) + 3) & ~boxed


def _sample(parts: list[np.ndarray]) -> np.ndarray:
    step = sum(map(len, parts)) // _SAMPLED + 1
    return np.concatenate([part[::step] for part in parts])


def _absorbed(rgb: np.ndarray) -> np.ndarray:
    absorbed = absorbance(rgb)
    return absorbed / np.maximum(absorbed.min(axis=-1, keepdims=True) / _DARKEST, 1)
