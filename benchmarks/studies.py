"""Simulated studies with a known answer, and the score of a method on them."""

import numpy as np

from plaquemap.core.geometry import Grid
from plaquemap.simulate import boolean_poisson
from plaquemap.simulate.cohorts import simulate_animal
from plaquemap.statistics.cohort import BIN_UM, Burden, Cohort, Row
from plaquemap.statistics.comparison import compare_cohort

_BIN = 18
_BINS = boolean_poisson.SIDE // _BIN


def binned(image):
    """The means of the paper's 18 × 18 pixels, without the last 4 rows and columns."""
    whole = image[: _BINS * _BIN, : _BINS * _BIN]
    rows = whole.reshape(_BINS, _BIN, -1).mean(axis=1, dtype=np.float32)
    return rows.reshape(1, _BINS, _BINS, _BIN).mean(axis=3)


def cohort_of(groups, burdens, values=None):
    grid = Grid(burdens[0].load.shape, (BIN_UM,) * 3)
    values = values or [{}] * len(groups)
    rows = [Row(f"animal{i}", group, None, values[i]) for i, group in enumerate(groups)]
    return Cohort(rows, grid, burdens)


def paper_study(rate, seed):
    """The paper's ten against ten, and where they differ."""
    tissue = np.ones((1, _BINS, _BINS), np.float32)
    masks = boolean_poisson.simulate_masks(rate, 10, seed)
    groups, burdens = zip(*((g, Burden(binned(mask), tissue)) for g, mask in masks), strict=True)
    return cohort_of(groups, burdens), binned(boolean_poisson.relative_rate() > 1) > 0.5


def layered_brain(shape):
    """An ellipsoid with 400 plaques per mm³ in its shell and 100 within, and its coordinates."""
    places = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"))
    radius = np.linalg.norm(places, axis=0)
    return np.select([radius < 0.65, radius < 1], [100.0, 400.0]), places


def brain_study(effect, factor, seed, shape=(44, 36, 40), sizes=(10, 10)):
    """Treatment multiplies the plaques by `factor` in a ball, or in a sheet three voxels thick.

    Animals also differ by 15% as a whole, and by 15% in patches.
    """
    rng = np.random.default_rng(seed)
    density, places = layered_brain(shape)
    z, y, x = places
    if effect == "round":
        truth = (z - 0.3) ** 2 + (y - 0.2) ** 2 + (x - 0.3) ** 2 < 0.4**2
    else:
        truth = (np.abs(np.linalg.norm(places, axis=0) - 0.8) < 0.08) & (z + y / 2 > 0.3)
    grid, tissue = Grid(shape, (BIN_UM,) * 3), (density > 0).astype(np.float32)
    groups = ["control"] * sizes[0] + ["treated"] * sizes[1]
    rates = {"control": density, "treated": density * np.where(truth, factor, 1)}
    loads = (simulate_animal(rng, grid, rates[g] * rng.lognormal(0, 0.15)).load for g in groups)
    return cohort_of(groups, [Burden(load, tissue) for load in loads]), truth & (density > 0)


def f1(found, truth):
    return 2 * np.count_nonzero(found & truth) / (np.count_nonzero(found) + np.count_nonzero(truth))


def corrected_f1(cohort, truth, options):
    return f1(compare_cohort(cohort, options).contrasts[0].clusters > 0, truth)
