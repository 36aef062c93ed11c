from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from plaquemap import InputError, simulate_study
from plaquemap.core.atlas import LEFT
from plaquemap.core.geometry import Grid
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.simulate.boolean_poisson import true_load
from plaquemap.simulate.cohorts import simulate_animal
from plaquemap.statistics.bootstrap import best_kernel
from plaquemap.statistics.cohort import Burden, Cohort, Midline
from plaquemap.statistics.comparison import compare_cohort
from plaquemap.statistics.methods import Options
from tests.statistics.planted import rows_of, smooth_noise

ATLAS = simulate_atlas((3600, 2160, 2700), 90, seed=0)
TISSUE = (ATLAS.annotation > 0).astype(np.float32)
STRIATUM, CEREBELLUM, ON_THE_LEFT = (
    ATLAS.annotation == 6,
    ATLAS.annotation == 9,
    ATLAS.hemispheres == LEFT,
)
MIDLINE = Midline(2, (ATLAS.grid.shape[2] - 1) / 2 * 90)
QUICK = Options(permutations=200)


def cohort_with(groups, factors, seed=0, **columns):
    """`factors` has, for each animal, what its 1,500 plaques per mm³ are multiplied by."""
    rng = np.random.default_rng(seed)
    animals = [simulate_animal(rng, ATLAS.grid, 1500 * TISSUE * f, 0.05) for f in factors]
    burdens = [Burden(animal.load, TISSUE) for animal in animals]
    objects = [animal.objects for animal in animals]
    return Cohort(rows_of(groups, **columns), ATLAS.grid, burdens, ATLAS, MIDLINE, objects)


def only(cohort, kept):
    """Each animal imaged only where its entry of `kept` is true."""
    pairs = zip(cohort.burdens, kept, strict=True)
    return replace(cohort, burdens=[Burden(b.load * k, b.coverage * k) for b, k in pairs])


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.fixture(scope="module")
def treated():
    effect = np.select([STRIATUM & ON_THE_LEFT, CEREBELLUM], [0.25, 2.5], 1)
    cohort = cohort_with("a" * 7 + "b" * 7, [1] * 7 + [effect] * 7)
    return cohort, compare_cohort(cohort, QUICK)


def test_clusters_are_found_named_and_described(treated):
    cohort, found = treated
    labels, table = found.contrasts[0].clusters, found.clusters.set_index("cluster")
    assert table["direction"].tolist() == ["higher", "lower"]
    assert dice(labels == 1, CEREBELLUM) > 0.8
    assert dice(labels == 2, STRIATUM & ON_THE_LEFT) > 0.7
    lower = table.loc[2]
    assert lower["regions"].startswith("Striatum")
    assert lower["hemisphere"] == "left"
    assert lower["volume_mm3"] == pytest.approx((labels == 2).sum() * 0.09**3)
    loads = [100 * own.load[labels == 2].mean() for own in cohort.burdens]
    assert lower["difference"] == pytest.approx(np.mean(loads[7:]) - np.mean(loads[:7]), rel=1e-4)
    assert lower["descriptive_count_mean_control"] == pytest.approx(
        1500 * lower["volume_mm3"], rel=0.15
    )
    assert lower["descriptive_count_p"] < 1e-4
    assert lower["descriptive_size_ci_low"] < 0 < lower["descriptive_size_ci_high"]
    part = found.cluster_regions.query("cluster == 2 and acronym == 'STR'").iloc[0]
    assert part["share_of_region"] == pytest.approx((labels[STRIATUM] == 2).mean())


def test_regions_are_tested_by_side(treated):
    cohort, found = treated
    regions = found.regions.set_index(["acronym", "hemisphere"])
    assert (
        regions.loc[("STR", "left"), "p_corrected"]
        <= 0.05
        < regions.loc[("STR", "right"), "p_corrected"]
    )
    loads = [100 * own.load[CEREBELLUM].mean() for own in cohort.burdens]
    expected = stats.ttest_ind(loads[7:], loads[:7], equal_var=False)
    assert regions.loc[("CB", "both"), "t"] == pytest.approx(expected.statistic, rel=1e-4)
    whole = [100 * own.load.sum() / TISSUE.sum() for own in cohort.burdens]
    assert found.animals["load_percent"].tolist() == pytest.approx(whole, rel=1e-4)
    assert "200 random permutations (seed 0)" in found.methods


def test_the_smoothing_is_blind_to_the_groups(treated):
    cohort, found = treated
    mixed = compare_cohort(replace(cohort, rows=rows_of("ab" * 7)), QUICK)
    pd.testing.assert_frame_equal(mixed.bootstrap, found.bootstrap)
    assert mixed.clusters.empty
    assert list(mixed.clusters.columns) == list(found.clusters.columns)


def test_even_tissue_is_not_smoothed_so_widely_that_a_small_effect_is_lost():
    z, y, x = np.indices(ATLAS.grid.shape)
    ball = (z - 20) ** 2 + (y - 12) ** 2 + (x - 15) ** 2 < 9
    found = compare_cohort(
        cohort_with("a" * 8 + "b" * 8, [0.3] * 8 + [0.3 + 0.4 * ball] * 8), QUICK
    )
    assert found.kernel_um < best_kernel(found.bootstrap)
    assert dice(found.contrasts[0].clusters > 0, ball) > 0.5


def test_the_adaptive_filter_does_not_make_an_effect_of_the_noisier_groups_noise():
    rng, grid = np.random.default_rng(0), Grid((12, 12, 12), (90.0, 90.0, 90.0))
    rows, false = rows_of("a" * 10 + "b" * 5), 0
    for _ in range(40):
        loads = 0.02 + smooth_noise(rng, grid.shape, 15) * np.float32([0.0009] * 10 + [0.0046] * 5)
        maps = loads.clip(min=0).T.reshape(15, *grid.shape)
        cohort = Cohort(rows, grid, [Burden(load, np.ones_like(load)) for load in maps])
        false += not compare_cohort(cohort, Options(permutations=61, kernel=250)).clusters.empty
    assert false <= stats.binom.isf(0.01, 40, 0.05)


def test_missing_hemispheres_make_no_cluster_and_are_not_tested_on_too_few():
    cohort = cohort_with("a" * 6 + "b" * 5, [1] * 11)
    two = compare_cohort(only(cohort, [True] * 9 + [ON_THE_LEFT] * 2), QUICK)
    assert two.clusters.empty
    assert np.array_equal(two.contrasts[0].tested, TISSUE > 0)
    three = compare_cohort(only(cohort, [True] * 8 + [ON_THE_LEFT] * 3), QUICK)
    assert np.array_equal(three.contrasts[0].tested, (TISSUE > 0) & ON_THE_LEFT)
    assert three.regions.query("hemisphere == 'right'")["p_corrected"].isna().all()


def test_left_and_right_hemibrains_are_compared_only_when_folded():
    cohort = cohort_with("a" * 6 + "b" * 6, [1] * 6 + [1 + 2 * STRIATUM] * 6)
    cohort = only(cohort, [ON_THE_LEFT] * 6 + [~ON_THE_LEFT] * 6)
    with pytest.raises(InputError, match="--fold-hemispheres"):
        compare_cohort(cohort, QUICK)
    clusters = compare_cohort(cohort, replace(QUICK, fold_hemispheres=True)).contrasts[0].clusters
    assert np.array_equal(clusters, clusters[..., ::-1])
    assert dice(clusters > 0, STRIATUM) > 0.7


def test_a_covariate_explains_away_what_is_its_own():
    ages = np.array([0, 1, 2, 1, 2, 3, 2, 3, 4, 3, 4, 5.0])
    cohort = cohort_with("a" * 6 + "b" * 6, [1 + age * CEREBELLUM for age in ages], age=ages)
    assert compare_cohort(cohort, replace(QUICK, covariates=("age",))).clusters.empty
    slope = compare_cohort(cohort, replace(QUICK, test="age"))
    assert dice(slope.contrasts[0].clusters > 0, CEREBELLUM) > 0.8
    assert slope.clusters["difference"][0] == pytest.approx(3, rel=0.15)


def test_pairs_and_three_groups():
    own = [0.4, 0.6, 0.8, 1, 1.3, 1.6, 2]
    factors = [*own, *own, *(level * (1 + 3 * CEREBELLUM) for level in own)]
    cohort = cohort_with("a" * 7 + "b" * 7 + "c" * 7, factors, animals="1234567" * 3)
    found = compare_cohort(cohort, QUICK)
    assert found.clusters["contrast"].tolist() == ["c vs a"]
    assert found.clusters["p_corrected"][0] == pytest.approx(2 * 2 / 2**7)
    assert dice(found.contrasts[1].clusters > 0, CEREBELLUM) > 0.7


@pytest.mark.parametrize(
    ("groups", "factors", "note"),
    [
        ("aaabbb", [1, 1, 1, 3, 3, 3], "too small ever to reach significance"),
        ("aaaaaabbbb", [1] * 6 + [0.3, 0.8, 1.2, 2], "the smaller group the more variable"),
        ("aaaaabbbbb", [1] * 9 + [4], "s9 is an outlier in b"),
    ],
)
def test_the_reader_is_cautioned(groups, factors, note):
    found = compare_cohort(cohort_with(groups, factors), QUICK)
    assert note in " ".join(found.notes)


def test_a_kernel_in_millimetres_is_refused(treated):
    with pytest.raises(InputError, match=r"--kernel is 0\.27 µm"):
        compare_cohort(treated[0], replace(QUICK, kernel=0.27))


def test_a_cohort_without_any_plaque_has_no_cluster():
    found = compare_cohort(cohort_with("aaaabbbb", [0] * 8), QUICK)
    assert found.clusters.empty
    assert (found.contrasts[0].p_corrected == 1).all()


def test_simulated_masks_have_the_load_of_the_boolean_model(tmp_path):
    simulate_study(tmp_path, rate=1, animals=4)
    made = simulate_study(tmp_path, rate=1000, animals=3)
    study = pd.read_csv(made.study)
    assert len(study) == len(list(tmp_path.glob("masks/*"))) == 6
    truth = np.asarray(nib.load(made.truth).dataobj)[0] > 0
    masks = [np.asarray(nib.load(tmp_path / path).dataobj)[0] for path in study["path"]]
    expected = true_load(1000)
    assert np.mean([mask[truth].mean() for mask in masks[3:]]) == pytest.approx(
        expected[truth].mean(), rel=0.05
    )
    assert np.mean(masks[:3]) == pytest.approx(expected[~truth].mean(), rel=0.08)
