"""Random numbers and smooth random fields for the simulators."""

import math

import numpy as np
from scipy import ndimage

from plaquemap.core.geometry import Grid, Shape, Vector, triple
from plaquemap.core.resampling import resample


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def smooth_field(rng: np.random.Generator, shape: Shape, scale: float | Vector) -> np.ndarray:
    """Noise of about unit variance that changes over `scale` voxels."""
    steps = triple(float(s) for s in np.maximum(1.0, np.broadcast_to(scale, 3) / 2))
    coarse = Grid(triple(int(n / s) + 3 for n, s in zip(shape, steps, strict=True)), steps)
    field = ndimage.gaussian_filter(rng.standard_normal(coarse.shape, np.float32), 0.8, mode="wrap")
    fine = Grid(shape, (1.0, 1.0, 1.0), triple(rng.uniform(0, steps)))
    return resample(field * 5.2, coarse, fine)


def random_rotation(rng: np.random.Generator) -> np.ndarray:
    return np.linalg.qr(rng.standard_normal((3, 3)))[0]
