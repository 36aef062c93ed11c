"""`compare` on masks and maps from another tool."""

import json
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import plaquemap
from plaquemap import InputError
from plaquemap.cli.main import main
from plaquemap.core.orientation import reorient
from plaquemap.formats.atlases import write_atlas
from plaquemap.simulate.atlas import simulate_atlas
from tests.study.cohorts import EFFECT, QUICK, SHAPE, UM, mask, planted_rows, save, write_study


def read(path):
    return np.asarray(nib.load(path).dataobj)


def binned(array):
    return array.reshape(12, 3, 16, 3, 20, 3).mean((1, 3, 5))


def overlap(out):
    true = np.zeros(SHAPE)
    true[EFFECT] = 1
    found, true = read(out / "clusters.nii.gz") > 0, binned(true) > 0.5
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def test_the_planted_effect_is_found_and_names_stay_text(tmp_path, capsys):
    rows = planted_rows(tmp_path, groups=("control", "=<b>$x_{$"))
    out = tmp_path / "out"
    assert main(["compare", str(write_study(tmp_path, rows)), "--out", str(out)]) == 0
    assert "1 significant cluster" in capsys.readouterr().out
    assert overlap(out) > 0.7
    [cluster] = pd.read_csv(out / "clusters.csv").to_dict("records")
    assert cluster["direction"] == "lower" and cluster["descriptive_count_difference"] < 0
    assert cluster["contrast"].startswith("'=")
    ours, theirs = (nib.load(path).affine for path in (out / "t.nii.gz", tmp_path / "m0.nii"))
    np.testing.assert_allclose(ours @ [0, 0, 0, 1], theirs @ [1, 1, 1, 1], atol=1e-6)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<b>$" not in page and page.index("Whole-brain load") < page.index("Clusters")
    assert "=<b>$x_{$" in ElementTree.parse(out / "figures/load.svg").getroot().itertext()
    assert len(list(out.glob("figures/*.svg"))) == 4


def test_t_is_scipys_on_the_binned_masks_and_a_rerun_leaves_nothing_stale(tmp_path):
    study, out = write_study(tmp_path, planted_rows(tmp_path, ".tif")), tmp_path / "out"
    with pytest.raises(InputError, match=r"line 2 \(m0\): .* does not state its voxel size"):
        plaquemap.compare(study, out)
    plaquemap.compare(study, out, voxel_size=UM, **QUICK)
    assert (out / "figures/cluster_animals.svg").exists()
    plain = {"smoothing": "binning", "statistic": "student", "method": "max-t", "permutations": 50}
    plaquemap.compare(study, out, voxel_size=UM, **plain)
    maps = np.array([binned(mask(n, n >= 5)) for n in range(10)])
    varied = (maps[:5].std(axis=0) > 0) & (maps[5:].std(axis=0) > 0)
    expected = stats.ttest_ind(maps[5:, varied], maps[:5, varied]).statistic
    np.testing.assert_allclose(read(out / "t.nii.gz")[varied], expected, atol=1e-3)
    assert not (out / "figures/cluster_animals.svg").exists()


def test_a_missing_hemisphere_is_not_a_difference(tmp_path):
    half = np.ones(SHAPE, np.uint8)
    half[..., 31:] = 0
    rows = planted_rows(tmp_path)
    for n, row in enumerate(rows):
        save(tmp_path / row["path"], mask(n, False) * (half if n >= 8 else 1))
        row["coverage"] = save(tmp_path / "half.nii", half) if n >= 8 else ""
    result = plaquemap.compare(write_study(tmp_path, rows), tmp_path / "out", **QUICK).comparison
    assert result.clusters.empty
    np.testing.assert_allclose(result.animals["load_percent"], 2, rtol=0.1)


def test_an_atlas_names_the_same_side_in_any_orientation_and_folds(tmp_path):
    atlas = simulate_atlas(np.multiply(SHAPE, UM), 30, seed=0)
    write_atlas(atlas, tmp_path / "atlas")
    rows = planted_rows(tmp_path, ".tif", lambda array: reorient(array, "asr", "lpi"))
    given = {"voxel_size": UM, "orientation": "lpi", "atlas": tmp_path / "atlas", **QUICK}
    study, out = write_study(tmp_path, rows), tmp_path / "out"
    result = plaquemap.compare(study, out, **given).comparison
    assert result.clusters["hemisphere"].tolist() == ["right"]
    assert "Striatum" in result.clusters["regions"][0]
    plaquemap.compare(study, out, fold_hemispheres=True, **given)
    clusters = read(out / "clusters.nii.gz")
    assert clusters.any() and (clusters == clusters[::-1]).all()


def test_three_groups_of_sections_give_a_volume_for_each_contrast(tmp_path):
    groups = "control", "low", "high"
    rows = planted_rows(tmp_path, ".tif", lambda array: array[9:27].max(axis=0), groups)
    plaquemap.compare(write_study(tmp_path, rows), tmp_path / "out", voxel_size=(30, 30), **QUICK)
    clusters = read(tmp_path / "out/clusters.nii.gz")
    assert clusters.shape == (1, 16, 20, 2) and clusters[0, 8, 5].all()
    record = json.loads((tmp_path / "out/compare.json").read_text())
    assert record["contrasts"] == ["low vs control", "high vs control"]


def test_a_slope_with_a_covariate(tmp_path):
    rows = planted_rows(tmp_path)
    for n, row in enumerate(rows):
        row |= {"group": "all", "Dose (mg)": n // 5 * 10 + n / 10, "Sex": "fm"[n % 2]}
    study, asked = write_study(tmp_path, rows), {"test": "Dose (mg)", "covariates": "SEX"}
    plaquemap.compare(study, tmp_path / "out", **asked, **QUICK)
    assert overlap(tmp_path / "out") > 0.6


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"array": np.zeros((36, 48, 61), "u1")}, "different grids. This one has 36 × 48 × 61"),
        ({"voxel_um": (30, 30, 31)}, "different grids. This one has .* 30 × 30 × 31 µm"),
        ({"orientation": "asl"}, "different grids. This one has the orientation asl"),
    ],
)
def test_mismatched_grids(tmp_path, other, message):
    study = write_study(tmp_path, planted_rows(tmp_path))
    save(tmp_path / "m3.nii", **{"array": mask(3, False)} | other)
    with pytest.raises(InputError, match=rf"line 5 \(m3\): the samples have {message}"):
        plaquemap.compare(study, tmp_path / "out")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"covariates": ["batch"]}, "'batch' equals what is tested"),
        ({"template": "unbiased"}, "needs images to register by"),
        ({"permutation": 5}, "Did you mean permutations"),
        ({"bin_size": -1}, "`bin_size` cannot be -1"),
    ],
)
def test_a_question_that_the_study_cannot_answer_leaves_no_folder(tmp_path, asked, message):
    rows = [row | {"batch": n // 5} for n, row in enumerate(planted_rows(tmp_path))]
    with pytest.raises(InputError, match=message):
        plaquemap.compare(write_study(tmp_path, rows), tmp_path / "out", **asked)
    assert not (tmp_path / "out").exists()
