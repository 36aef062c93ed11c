"""The two ways of evening out staining batches."""

import numpy as np
import pytest

from plaquemap import InputError
from plaquemap.core.series import plane_grid
from plaquemap.measurement.batches import compare_batches, normalised
from plaquemap.measurement.profiles import Areas


def probe(batch, fractions):
    deposit = np.array([fractions], float)
    areas = Areas(plane_grid(deposit.shape, (1, 1)), np.ones(deposit.shape), deposit, deposit)
    return "tau", batch, areas, np.ones(deposit.shape, bool)


STRONG, WEAK = probe("a", [0, 0.01, 0.4, 0.6, 1]), probe("b", [0, 0, 0.01, 0.1, 0.3, 0.9])


def test_the_papers_rule_adds_the_difference_of_interquartile_means_to_what_is_not_zero():
    increases = compare_batches([STRONG, WEAK], "additive", None)["increase"]
    assert increases.tolist() == pytest.approx([0, 0.5 - 0.2], abs=1e-3)
    raised = normalised(WEAK[2], 1, 0.3).fraction()
    np.testing.assert_allclose(raised, [[0, 0, 0.31, 0.4, 0.6, 1]], rtol=1e-6)


def test_scaling_gives_each_control_the_load_of_the_reference():
    factors = compare_batches([STRONG, WEAK], "scale", "b")["factor"]
    assert factors[1] == 1
    assert normalised(STRONG[2], factors[0], 0).fraction().mean() == pytest.approx(1.31 / 6)


def test_a_control_without_deposit_is_refused():
    with pytest.raises(InputError, match="batch 'c'"):
        compare_batches([STRONG, probe("c", [0, 0])], "scale", None)
