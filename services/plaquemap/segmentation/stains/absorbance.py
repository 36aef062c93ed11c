"""Colour as absorbance, in which stains add up (Beer and Lambert's law)."""

import numpy as np

FLARE = 4
"""Grey levels of stray light, which keep the absorbance of black finite."""


def absorbance(rgb: np.ndarray) -> np.ndarray:
    """In natural logarithms: 0 for white and about 4 for black."""
    return -np.log((rgb.astype(np.float32) + FLARE) / (255 + FLARE))


def transmitted(absorbed: np.ndarray) -> np.ndarray:
    """The inverse of `absorbance`, before rounding."""
    return np.exp(-absorbed) * (255 + FLARE) - FLARE
