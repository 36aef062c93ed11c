"""What the forest knows of a pixel: its colour, and the colour and texture around it."""

import functools

import numpy as np
from scipy import fft, ndimage

from plaquemap.core.stain_model import WINDOWS

_CORE, _HALO = WINDOWS["forest"]
_NEIGHBOURHOODS = 1.0, 6.0
"""Gaussian deviations, in pixels."""
_WAVELENGTHS = 3.0, 6.0, 12.0, 20.0
_DIRECTIONS = 4
_ENVELOPE = 0.4
"""A Gabor filter's deviation, in wavelengths. The widest is four deviations within the halo."""
FEATURES = 4 * (1 + len(_NEIGHBOURHOODS)) + 2 * len(_WAVELENGTHS)


def describe(window: np.ndarray) -> np.ndarray:
    """(FEATURES, core, core) for a window of RGB."""
    own = _hue_saturation_value(window)
    around = [ndimage.gaussian_filter(own, sigma, axes=(1, 2)) for sigma in _NEIGHBOURHOODS]
    planes = [own, *around, _texture(window.mean(axis=2, dtype=np.float32))]
    return np.concatenate([plane[:, _HALO:-_HALO, _HALO:-_HALO] for plane in planes])


def _hue_saturation_value(window: np.ndarray) -> np.ndarray:
    """Hue is a direction, scaled by saturation: as an angle it would jump just at red."""
    red, green, blue = np.moveaxis(window, 2, 0).astype(np.float32)
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    relative = np.stack([red - blue, green - (red + blue) / 2, chroma]) / np.maximum(value, 1)
    return np.concatenate([relative, value[None]])


def _texture(grey: np.ndarray) -> np.ndarray:
    """At each wavelength, the strongest and weakest Gabor response: tissue has no direction."""
    spectrum = fft.fft2(grey)
    responses = (abs(fft.ifft2(spectrum * bank)) for bank in _gabor_filters())
    return np.stack([plane for r in responses for plane in (r.max(axis=0), r.min(axis=0))])


@functools.cache
def _gabor_filters() -> np.ndarray:
    """Their spectra, by wavelength and direction. Even brightness gives no response."""
    frequency = fft.fftfreq(_CORE + 2 * _HALO)
    angle = (np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS)[:, None, None]
    wavelength = np.array(_WAVELENGTHS)[:, None, None, None]
    y, x = frequency[:, None] * wavelength, frequency * wavelength

    def envelope(squared: np.ndarray) -> np.ndarray:
        return np.exp(-2 * (np.pi * _ENVELOPE) ** 2 * squared)

    tuned = envelope((y - np.sin(angle)) ** 2 + (x - np.cos(angle)) ** 2)
    return (tuned - envelope(y**2 + x**2 + 1)).astype(np.float32)
