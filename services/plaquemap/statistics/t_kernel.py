"""The t of a linear model at every voxel, for 64 relabellings at once.

Every value that depends on the relabelling is a set of lanes. Voxels come sorted by which animals
cover them, so the model is factorised once for each such pattern and not for each voxel.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from plaquemap.statistics.design import FEWEST_DEGREES
from plaquemap.statistics.lanes import compiled_bare, exceeds, load, over_root, store
from plaquemap.statistics.methods import FEWEST_ANIMALS

_TINY = 1e-30
_ROUNDING = 1e-6
_DEPENDENT = 1e-8
"""A column is a combination of earlier ones if no more than this is left of its square."""
_LEAST_VARIANCE = 1e-8
"""As a share of the squared effect. It keeps t finite where each group is constant."""


class Voxels(NamedTuple):
    """Sorted by pattern."""

    residuals: np.ndarray
    rows: np.ndarray
    """Where in the output each belongs."""
    weights: np.ndarray
    """What its t is multiplied by."""
    starts: np.ndarray
    """Each pattern's first voxel, and then the end."""
    animals: np.ndarray
    """For each pattern, the covered animals come first."""
    counts: np.ndarray


class Batch(NamedTuple):
    """Arrays from `lanes.allocate`, with a column for each relabelling."""

    matrix: np.ndarray
    """Row `animal * columns + column` of the design that the animal is given."""
    factors: np.ndarray
    arms: np.ndarray
    """1 if the animal is given a place in the second group."""
    basis: np.ndarray
    """Room to work in, as large as `matrix`."""
    fits: np.ndarray
    """Room to work in, with a row for each column."""


@compiled_bare
def fill_t(
    voxels: Voxels, batch: Batch, two_groups: bool, welch: bool, series: np.ndarray, out: np.ndarray
) -> None:
    """Each t is divided by the polynomial `series` of 1 / (its degrees of freedom)."""
    zero = load(batch.arms, 0) * 0
    for pattern in range(len(voxels.counts)):
        animals = voxels.animals[pattern, : voxels.counts[pattern]]
        _orthonormalise(batch.matrix, animals, len(batch.fits), batch.basis, zero)
        weights, degrees, usable = _weigh(batch.basis, batch.arms, animals, two_groups, welch, zero)
        shares = _shares(batch.arms, animals, zero)
        for v in range(voxels.starts[pattern], voxels.starts[pattern + 1]):
            if two_groups and len(batch.fits) == 2:
                effect, both, second = _fit_means(voxels.residuals[v], batch, animals, shares, zero)
            else:
                effect, both, second = _fit(voxels.residuals[v], batch, animals, zero)
            in_second = second * weights[1]
            variance = (both - second) * weights[0] + in_second
            variance = variance + effect * effect * _LEAST_VARIANCE + _TINY
            inverse = degrees[0]
            if welch:  # Satterthwaite's degrees of freedom
                share = in_second / variance
                inverse = (1 - share) * (1 - share) * degrees[0] + share * share * degrees[1]
            divisor = zero
            for coefficient in series:
                divisor = divisor * inverse + coefficient
            scaled = effect * usable * voxels.weights[v]
            store(out, voxels.rows[v], over_root(scaled, variance * divisor * divisor))


@numba.njit(inline="always")
def _fit(residuals: np.ndarray, batch: Batch, animals: np.ndarray, zero: Any) -> Any:
    """The tested effect, and the squared errors of both groups and of the second."""
    columns = len(batch.fits)
    fit = both = second = zero
    for column in range(columns):
        fit = zero
        for i in animals:
            value = load(batch.factors, i) * residuals[i]
            fit = fit + value * load(batch.basis, i * columns + column)
        store(batch.fits, column, fit)
    for i in animals:
        error = load(batch.factors, i) * residuals[i]
        error = error - fit * load(batch.basis, (i + 1) * columns - 1)
        for column in range(columns - 1):
            error = error - load(batch.fits, column) * load(batch.basis, i * columns + column)
        square = error * error
        both = both + square
        second = second + square * load(batch.arms, i)
    return fit, both, second


@numba.njit(inline="always")
def _fit_means(
    residuals: np.ndarray, batch: Batch, animals: np.ndarray, shares: Any, zero: Any
) -> Any:
    """`_fit` for two groups and no covariate, from four sums in place of two passes."""
    total = squares = second_total = second_squares = zero
    for i in animals:
        value = load(batch.factors, i) * residuals[i]
        own = value * load(batch.arms, i)
        total, squares = total + value, squares + value * value
        second_total, second_squares = second_total + own, second_squares + own * own
    first_mean, second_mean = (total - second_total) * shares[0], second_total * shares[1]
    # The margin exceeds the rounding errors, so that no difference comes out negative.
    margin = squares * _ROUNDING
    first = squares - second_squares - first_mean * (total - second_total) + margin
    second = second_squares - second_mean * second_total + margin
    return (second_mean - first_mean) * shares[2], first + second, second


@compiled_bare
def _shares(arms: np.ndarray, animals: np.ndarray, zero: Any) -> Any:
    """One over each group's size, and what turns a difference of means into an effect."""
    count = zero
    for i in animals:
        count = count + load(arms, i)
    first, second = 1 / (len(animals) - count + 1e-9), 1 / (count + 1e-9)
    return first, second, over_root(1, first + second)


@compiled_bare
def _orthonormalise(
    matrix: np.ndarray, animals: np.ndarray, columns: int, basis: np.ndarray, zero: Any
) -> None:
    """Gram-Schmidt, which leaves in the last column what only the tested term can explain."""
    for column in range(columns):
        before = zero
        for i in animals:
            value = load(matrix, i * columns + column)
            store(basis, i * columns + column, value)
            before = before + value * value
        for earlier in range(column):
            overlap = _dot(basis, animals, columns, column, earlier, zero)
            for i in animals:
                shared = overlap * load(basis, i * columns + earlier)
                store(basis, i * columns + column, load(basis, i * columns + column) - shared)
        left = _dot(basis, animals, columns, column, column, zero)
        scale = over_root(exceeds(left, before * _DEPENDENT), left + _TINY)
        for i in animals:
            store(basis, i * columns + column, load(basis, i * columns + column) * scale)


@compiled_bare
def _dot(basis: np.ndarray, animals: np.ndarray, columns: int, a: int, b: int, total: Any) -> Any:
    for i in animals:
        total = total + load(basis, i * columns + a) * load(basis, i * columns + b)
    return total


@compiled_bare
def _weigh(
    basis: np.ndarray,
    arms: np.ndarray,
    animals: np.ndarray,
    two_groups: bool,
    welch: bool,
    zero: Any,
) -> Any:
    """For each group, what turns its squared errors into the effect's variance, and its inverse
    degrees of freedom. Last comes 1 if the animals suffice for a test.
    """
    columns = len(basis) // len(arms)
    count = degrees = second_degrees = second_share = zero
    for i in animals:
        free, arm = zero + 1, load(arms, i)
        for column in range(columns):
            free = free - load(basis, i * columns + column) * load(basis, i * columns + column)
        tested = load(basis, (i + 1) * columns - 1)
        count, degrees = count + arm, degrees + free
        second_degrees = second_degrees + free * arm
        second_share = second_share + tested * tested * arm
    usable = exceeds(degrees, FEWEST_DEGREES - 0.5)
    if two_groups:
        enough = FEWEST_ANIMALS - 0.5
        usable = usable * exceeds(count, enough) * exceeds(len(animals) - count, enough)
    if not welch:
        pooled = usable / (degrees + (1 - usable))
        return (pooled, pooled), (pooled, pooled), usable
    usable = usable * exceeds(second_degrees, 0.1) * exceeds(degrees - second_degrees, 0.1)
    first = usable / (degrees - second_degrees + (1 - usable))
    second = usable / (second_degrees + (1 - usable))
    return ((1 - second_share) * first, second_share * second), (first, second), usable
