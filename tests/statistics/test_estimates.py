import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from plaquemap.statistics.estimates import estimate, mixed_model, outlier_scores
from plaquemap.statistics.linear_model import LinearModel
from tests.statistics.planted import contrast_of

GROUPS = "a" * 10 + "b" * 5


@pytest.mark.parametrize("welch", [False, True])
def test_difference_interval_and_p_are_scipys(welch):
    values = np.random.default_rng(0).normal([5] * 10 + [7] * 5, [1] * 10 + [3] * 5)
    values[3] = np.nan
    found = estimate(values, contrast_of(GROUPS), welch)
    a, b = np.delete(values[:10], 3), values[10:]
    expected = stats.ttest_ind(b, a, equal_var=not welch)
    assert (found.t, found.p) == pytest.approx(tuple(expected))
    assert (found.ci_low, found.ci_high) == pytest.approx(tuple(expected.confidence_interval()))
    pooled = np.sqrt((8 * a.var(ddof=1) + 4 * b.var(ddof=1)) / 12)
    assert found.effect_size == pytest.approx((b.mean() - a.mean()) / pooled * (1 - 3 / 47))


def test_tables_and_maps_have_the_same_welch_t_with_a_covariate():
    rng = np.random.default_rng(1)
    contrast, values = contrast_of(GROUPS, age=rng.normal(size=15)), rng.normal(size=(5, 15))
    expected = [estimate(row, contrast, welch=True).t for row in values]
    assert LinearModel(values, contrast, welch=True).t() == pytest.approx(expected, abs=1e-4)


def test_the_mixed_model_is_statsmodels():
    rng = np.random.default_rng(2)
    ages = rng.normal(10, 2, 15)
    means = rng.normal(100 + 3 * ages + np.repeat([0, 20], [10, 5]), 10)
    sizes = [rng.normal(mean, 30, rng.integers(5, 60)) for mean in means]
    sizes[4] = np.array([])
    plaques = pd.DataFrame({"y": sizes, "group": list(GROUPS), "age": ages}).explode("y").dropna()
    model = smf.mixedlm("y ~ group + age", plaques.astype({"y": float}), groups=plaques.index)
    fit = model.fit(reml=True, method="powell")
    found = mixed_model(sizes, contrast_of(GROUPS, age=ages))
    assert found.difference == pytest.approx(fit.params["group[T.b]"], rel=1e-3)
    assert found.t == pytest.approx(fit.tvalues["group[T.b]"], rel=0.01)
    assert found.p == pytest.approx(2 * stats.t.sf(found.t, 14 - 3))


def test_with_equal_counts_paired_sizes_are_a_paired_test_of_animals():
    rng = np.random.default_rng(3)
    sizes = [rng.normal(mean, 5, 40) for mean in rng.normal(100, 20, 12)]
    means = np.mean(sizes, axis=1)
    found = mixed_model(sizes, contrast_of("aaaaaabbbbbb", "123456" * 2))
    assert found.p == pytest.approx(stats.ttest_rel(means[6:], means[:6]).pvalue, rel=1e-3)


def test_one_group_in_twenty_has_an_outlier_by_chance():
    groups = np.random.default_rng(4).normal(size=(600, 5))
    assert np.mean([outlier_scores(group)[1].any() for group in groups]) == pytest.approx(
        0.05, abs=0.02
    )
