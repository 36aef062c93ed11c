import numpy as np
import pytest

from plaquemap import InputError
from plaquemap.statistics.design import make_design
from plaquemap.statistics.methods import Options
from plaquemap.statistics.relabelling import relabel
from tests.statistics.planted import contrast_of, rows_of

EIGHT = "aaaabbbb"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (rows_of(EIGHT, batch="xxxxyyyy"), {"covariates": ("batch",)}, "'batch' equals what"),
        (rows_of(EIGHT, dose=[0] * 4 + [2.5] * 4), {"covariates": ("Dose",)}, "'dose' equals"),
        (rows_of(EIGHT, cage="ppqqrrss"), {"covariates": ("cage",)}, "'cage' equals what"),
        (rows_of(EIGHT), {"covariates": ("group",)}, "is what is tested"),
        (rows_of(EIGHT), {"covariates": ("age",)}, "no such column"),
        (rows_of(EIGHT, age=[1, None, *range(6)]), {"covariates": ("age",)}, "no value for s1"),
        (rows_of(EIGHT), {"control": "c"}, "Choose from a, b"),
        (rows_of("aaaa"), {}, "Every sample is in the group 'a'"),
        (rows_of("aaaabb"), {}, "too few ever to reach significance"),
        (rows_of(EIGHT, "1122" + "3456"), {}, "'a' has 2 animal"),
        (rows_of(EIGHT, "1234" + "1235"), {}, "4, 5 in only one"),
        (rows_of(EIGHT, age=[3] * 8), {"test": "age"}, "the same for every animal"),
        (rows_of(EIGHT, "11234567", age=range(8)), {"test": "age"}, "'1' has 2 values"),
        (rows_of("aaabbb", cage="pqrpqs"), {"covariates": ("cage",)}, "too few to fit"),
    ],
)
def test_a_study_that_cannot_answer_is_told_why(rows, options, message):
    with pytest.raises(InputError, match=message):
        make_design(rows, Options(**options))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "x"},
        {"permutations": 5},
        {"permutations": 10**9},
        {"seed": -1},
        {"kernel": np.nan},
    ],
)
def test_senseless_options_are_refused(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        Options(**options)


def test_each_group_is_set_against_the_control():
    rows = rows_of(["low"] * 3 + ["Control"] * 4 + ["high"] * 3)
    low, high = make_design(rows, Options()).contrasts
    assert (low.name, high.name) == ("low vs Control", "high vs Control")
    assert [side.tolist() for side in high.sides] == [[3, 4, 5, 6], [7, 8, 9]]


def test_testing_another_column_adjusts_for_the_group():
    design = make_design(rows_of(EIGHT, sex="fmfmfmmf"), Options(test="sex", control="M"))
    assert (design.contrasts[0].name, design.covariates) == ("f vs m", ["group"])


@pytest.mark.parametrize(
    ("contrast", "distinct", "smallest_p"),
    [
        (contrast_of("aaabbb"), 20, 2 / 20),
        (contrast_of("a" * 10 + "b" * 5), 3003, 1 / 3003),
        (contrast_of("aaabbb", sex="ffmfmm"), 180, 1 / 180),
        (contrast_of("aaaaabbbbb", "1234512345"), 32, 2 / 32),
        (contrast_of("aaabbb", test="age", age=[1, 2, 3, 1, 1, 4]), 18, 1 / 18),
    ],
)
def test_few_relabellings_are_each_made_once(contrast, distinct, smallest_p):
    made = relabel(contrast, 5000, seed=0)
    designs = contrast.matrix[made.places] * made.factors[..., None]
    assert made.exhaustive
    assert len(made) == len(np.unique(designs, axis=0)) == distinct
    assert np.array_equal(designs[0], contrast.matrix)
    assert made.smallest_p == pytest.approx(smallest_p)
