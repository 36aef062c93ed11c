import itertools
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from nilearn.mass_univariate._utils import calculate_cluster_measures, calculate_tfce
from scipy import ndimage, stats

from plaquemap.statistics.clustering import ZONES, find_neighbours, largest_masses
from plaquemap.statistics.inference import infer
from plaquemap.statistics.linear_model import LinearModel
from plaquemap.statistics.methods import METHODS, Method
from plaquemap.statistics.relabelling import relabel
from plaquemap.statistics.tfce import enhance
from tests.statistics.planted import contrast_of, smooth_noise

SHAPE = (7, 8, 9)
MASK = np.ones(SHAPE, bool)
FACES = ndimage.generate_binary_structure(3, 1)
TEN_AND_FIVE = "a" * 10 + "b" * 5


def with_gaps(rng, values):
    return np.where(rng.random(values.shape) < 0.2, np.nan, values)


@pytest.mark.parametrize("welch", [False, True])
def test_t_is_scipys_where_each_group_has_three_animals(welch):
    rng = np.random.default_rng(0)
    values = with_gaps(rng, 50 + rng.normal(0, [1] * 10 + [3] * 5, (120, 15)))
    enough = (~np.isnan(values[:, 10:])).sum(axis=1) >= 3
    t = LinearModel(values, contrast_of(TEN_AND_FIVE), welch).t()
    a, b = values[enough, :10], values[enough, 10:]
    expected = stats.ttest_ind(b, a, axis=1, equal_var=not welch, nan_policy="omit")
    assert t[enough] == pytest.approx(expected.statistic, abs=1e-3)
    assert not enough.all()
    assert not t[~enough].any()


def test_the_cluster_threshold_is_each_voxels_own_welch_test():
    rng = np.random.default_rng(1)
    values = rng.normal([0] * 10 + [3] * 5, [1] * 10 + [3] * 5, (2000, 15))
    contrast = contrast_of(TEN_AND_FIVE)
    model = LinearModel(values, contrast, welch=True)
    scores = next(model.scores(relabel(contrast, 1, 0), 0.01))[0][:, 0]
    p = stats.ttest_ind(values[:, 10:], values[:, :10], axis=1, equal_var=False).pvalue
    clear = np.abs(p - 0.01) > 2e-4
    assert np.array_equal((np.abs(scores) > model.threshold(0.01))[clear], (p < 0.01)[clear])


@pytest.mark.parametrize("test", [None, "age"])
def test_relabelled_t_is_freedman_and_lanes_by_statsmodels(test):
    rng = np.random.default_rng(2)
    ages = rng.normal(300, 20, 15)
    contrast = contrast_of(TEN_AND_FIVE, test=test, age=ages, sex="fmfmfmfmmmffmfm")
    values = rng.normal(ages / 10, 1, (3, 15))
    values[1, 2] = values[2, [0, 12]] = np.nan
    model, relabellings = LinearModel(values, contrast, welch=False), relabel(contrast, 5, 0)
    scores = next(model.scores(relabellings, 0.05))[0]
    for voxel, lane in itertools.product(range(3), range(5)):
        kept = ~np.isnan(values[voxel])
        residuals = sm.OLS(values[voxel, kept], contrast.matrix[kept, :-1]).fit().resid
        fit = sm.OLS(residuals, contrast.matrix[relabellings.places[lane][kept]]).fit()
        rescaled = stats.t.isf(0.025, 11) / stats.t.isf(0.025, fit.df_resid)
        assert scores[voxel, lane] == pytest.approx(fit.tvalues[-1] * rescaled, abs=1e-3)


def test_pairs_are_tested_by_their_differences():
    values = np.random.default_rng(3).normal(size=(50, 12))
    contrast = contrast_of("aaaaaabbbbbb", "123456" + "654321")
    t = LinearModel(contrast.observe(values), contrast, welch=True).t()
    assert t == pytest.approx(stats.ttest_rel(values[:, :5:-1], values[:, :6], axis=1)[0], abs=1e-4)


def test_constant_voxels_give_no_t_and_separated_ones_a_finite_t():
    values = np.array([[0] * 15, [0.3] * 15, [0] * 10 + [1] * 5], np.float32)
    t = LinearModel(values, contrast_of(TEN_AND_FIVE), welch=True).t()
    assert t[0] == t[1] == 0
    assert 100 < t[2] < np.inf


def largest_mass(t, threshold):
    masses = [0]
    for side in t, -t:
        labels, count = ndimage.label(side > threshold, FACES)
        masses += list(ndimage.sum_labels(side, labels, range(1, count + 1)))
    return max(masses)


def test_cluster_masses_are_scipys_and_nilearns_within_a_ragged_mask():
    rng = np.random.default_rng(4)
    mask = rng.random(SHAPE) < 0.9
    maps = smooth_noise(rng, SHAPE, 64).reshape(*SHAPE, 64) * mask[..., None]
    scores, neighbours = np.ascontiguousarray(maps[mask]), find_neighbours(mask)
    expected = [largest_mass(maps[..., lane], 1) for lane in range(64)]
    zones = np.full(len(scores), ZONES, np.int8)
    ours = largest_masses(scores, np.float32(1), neighbours, zones)[:, 0]
    assert ours == pytest.approx(expected, rel=1e-5)
    # nilearn sums only what exceeds the threshold.
    excess = np.sign(scores) * (np.abs(scores) - 1).clip(min=0)
    theirs = calculate_cluster_measures(maps, 1, FACES, two_sided_test=True)[1]
    ours = largest_masses(excess, np.float32(0), neighbours, zones)[:, 0]
    assert ours == pytest.approx(theirs, rel=1e-5)


def test_stepping_down_never_judges_against_less_than_what_remains():
    scores = smooth_noise(np.random.default_rng(9), SHAPE, 64)
    zones = np.full(SHAPE, ZONES, np.int8)
    zones[:3], zones[3:5, :4] = 0, 1
    ours = largest_masses(scores, np.float32(1), find_neighbours(MASK), zones.ravel())
    for step in 1, 2:
        remains = [largest_mass(lane.reshape(SHAPE) * (zones >= step), 1) for lane in scores.T]
        assert (ours[:, step] >= np.array(remains) - 1e-3).all()
        assert np.mean(np.isclose(ours[:, step], remains)) > 0.3
    assert (np.diff(ours) <= 1e-9).all()


def test_tfce_is_nilearns():
    scores = smooth_noise(np.random.default_rng(5), SHAPE, 1)
    step = float(np.abs(scores).max()) / 100
    theirs = calculate_tfce(scores.reshape(*SHAPE, 1).astype(float), FACES).ravel()
    ours = enhance(scores.ravel(), step * (1 - 1e-6), find_neighbours(MASK))
    assert ours == pytest.approx(np.abs(theirs) * step, rel=1e-4)


def test_the_papers_p_is_that_of_a_loop_over_all_relabellings():
    values = smooth_noise(np.random.default_rng(6), SHAPE, 8)
    values[:200, 4:] += 2
    contrast, threshold = contrast_of("aaaabbbb"), stats.t.isf(0.025, 6)
    null = []
    for chosen in itertools.combinations(range(8), 4):
        t = stats.ttest_ind(np.delete(values, chosen, 1), values[:, chosen], axis=1).statistic
        null.append(largest_mass(t.reshape(SHAPE), threshold))
    found = infer(values, MASK, contrast, METHODS["vandenberghe2018"], relabel(contrast, 5000, 0))
    labels, count = ndimage.label(found.t.reshape(SHAPE) > threshold, FACES)
    assert count > 1
    for own in (labels.ravel() == label for label in range(1, count + 1)):
        assert found.p[own] == pytest.approx(np.mean(np.array(null) > found.t[own].sum() - 1e-2))


@pytest.mark.parametrize("correction", ["cluster-mass", "tfce", "max-t", "fdr"])
def test_each_correction_finds_both_directions_and_little_else(correction):
    effect = np.zeros(SHAPE)
    effect[:3, :4, :4], effect[:3, :4, 4:8] = 6, -6
    values = smooth_noise(np.random.default_rng(7), SHAPE, 16)
    values[:, 8:] += effect.reshape(-1, 1)
    contrast = contrast_of("a" * 8 + "b" * 8)
    found = infer(values, MASK, contrast, Method(correction), relabel(contrast, 256, 0))
    assert np.mean(np.sign(found.t) * (found.p <= 0.05) == np.sign(effect).ravel()) > 0.97


def test_table_1s_variances_mislead_students_t_but_not_the_default():
    rng, contrast = np.random.default_rng(8), contrast_of(TEN_AND_FIVE)
    default = METHODS["cluster-mass"]
    false = np.zeros(2)
    for seed in range(200):
        values = smooth_noise(rng, SHAPE, 15) * np.repeat([0.09, 0.46], [10, 5])
        for index, method in enumerate([default, replace(default, statistic="student")]):
            found = infer(values, MASK, contrast, method, relabel(contrast, 60, seed))
            false[index] += found.p.min() <= 0.05
    assert false[0] <= stats.binom.isf(0.005, 200, 0.05)
    assert false[1] > 60
    assert found.spread_ratio == pytest.approx(0.46 / 0.09, rel=0.25)
