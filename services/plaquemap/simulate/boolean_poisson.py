"""The simulation of Vandenberghe et al. 2018: disks at a rate that is raised in four squares."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import signal, special

from plaquemap.core.geometry import Grid

SIDE = 2560
GRID = Grid((1, SIDE, SIDE), (90.0, 5.0, 5.0))
RADIUS, RADIUS_SD = 7.0, 2.0
FACTORS = (20.0, 10.0, 5.0, 2.5)
SQUARE = 512
"""The paper gives no size. This one repeats its errors of binning alone."""
CONTROL, EXACERBATED = "control", "exacerbated"


def squares() -> Iterator[tuple[tuple[slice, slice], float]]:
    """Each lies in the middle of a quadrant, and comes with the factor on its rate."""
    first, second = (slice(c - SQUARE // 2, c + SQUARE // 2) for c in (SIDE // 4, 3 * SIDE // 4))
    places = (first, first), (first, second), (second, first), (second, second)
    return zip(places, FACTORS, strict=True)


def relative_rate() -> np.ndarray:
    """Of the exacerbated group over the control, in each pixel."""
    rate = np.ones((SIDE, SIDE), np.float32)
    for square, factor in squares():
        rate[square] = factor
    return rate


def true_load(basal: float) -> np.ndarray:
    """The chance that a pixel of the exacerbated group lies in a disk."""
    reach = math.ceil(RADIUS + 5 * RADIUS_SD)
    distance = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1])
    reaching = special.ndtr((RADIUS - distance) / RADIUS_SD).astype(np.float32)
    return -np.expm1(-signal.fftconvolve(relative_rate(), reaching, "same") * basal / SIDE**2)


def simulate_masks(basal: float, animals: int, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each animal's group and mask. `basal` is Λ, the disks that a control has on average."""
    rng = np.random.default_rng(seed)
    for group in [CONTROL] * animals + [EXACERBATED] * animals:
        centres = [rng.uniform(0, SIDE, (rng.poisson(basal), 2))]
        for (rows, columns), factor in squares() if group == EXACERBATED else ():
            count = rng.poisson(basal * (factor - 1) * (SQUARE / SIDE) ** 2)
            centres.append(
                rng.uniform(0, SQUARE, (count, 2)) + np.array([rows.start, columns.start])
            )
        mask = np.zeros((SIDE, SIDE), bool)
        for centre in np.concatenate(centres) - 0.5:
            _paint(mask, centre, max(rng.normal(RADIUS, RADIUS_SD), 0))
        yield group, mask


def _paint(mask: np.ndarray, centre: np.ndarray, radius: float) -> None:
    box = tuple(slice(max(int(c - radius), 0), min(int(c + radius) + 1, SIDE)) for c in centre)
    y, x = np.ogrid[box]
    mask[box] |= (y - centre[0]) ** 2 + (x - centre[1]) ** 2 <= radius**2
