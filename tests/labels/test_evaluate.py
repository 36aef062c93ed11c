"""`evaluate` against MedPy and against figures that can be counted."""

import json

import numpy as np
import pytest
import tifffile
from medpy.metric import binary
from scipy import ndimage

import plaquemap
from plaquemap.cli.main import main

UM = (6.0, 2.0, 1.5)


def save(path, array):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, array.astype(np.uint16), photometric="minisblack")
    return path


@pytest.mark.parametrize("shape", [(20, 50, 60), (1, 120, 120)])
def test_voxel_figures_agree_with_medpy(tmp_path, shape):
    fields = ndimage.gaussian_filter(
        np.random.default_rng(1).normal(size=(2, *shape)), (0, 1, 2, 2)
    )
    true, found = (f > 1.6 * f.std() for f in (fields[0], fields[0] + 0.6 * fields[1]))
    paths = save(tmp_path / "found.tif", found), save(tmp_path / "true.tif", true * 255)
    scores = plaquemap.evaluate(*paths, voxel_size=UM).overall
    found, true = found.squeeze(), true.squeeze()
    assert scores.dice == pytest.approx(binary.dc(found, true))
    assert scores.sensitivity == pytest.approx(binary.sensitivity(found, true))
    assert scores.hd95_um == pytest.approx(binary.hd95(found, true, UM[-true.ndim :]))
    assert scores.volume_bias == pytest.approx(binary.ravd(found, true))


@pytest.fixture
def folders(tmp_path):
    """A medium object found in two halves, a small one found, one missed and two made up."""
    true, found = np.zeros((2, 12, 40, 40), int)
    true[:10, :12, :10], true[:2, 20:24, :4], true[:2, 30:34, :4] = 1, 1, 1
    found[:5, :12, :10], found[5:10, :12, :10], found[:2, 20:24, :2] = 7, 8, 900
    found[11, 39, 39], found[11, 30, 39] = 3, 4
    for name, prediction in {"x_0": found, "x_1": found, "y_0": true}.items():
        save(tmp_path / "found" / f"{name}.tif", prediction)
        save(tmp_path / "masks" / f"{name}.tiff", true)
    save(tmp_path / "masks/z_0.tif", true)
    return tmp_path / "found", tmp_path


def test_objects_by_block_group_and_size(folders):
    result = plaquemap.evaluate(*folders, voxel_size=UM)
    x = result.groups["x"]
    assert (x.blocks, x.true_count, x.found_count) == (2, 6, 10)
    assert (x.precision, x.recall, x.f1) == pytest.approx((2 / 5, 2 / 3, 1 / 2))
    assert (x.one_to_one_f1, x.count_bias) == pytest.approx((1 / 2, 2 / 3))
    assert result.groups["y"].dice == result.by_block["y_0"].f1 == 1
    medium, small = result.size_classes["medium"], result.size_classes["small"]
    assert (medium.true_count, medium.found_count, medium.dice) == (3, 5, 1)
    assert (small.true_count, small.found_count, small.recall) == (6, 8, pytest.approx(4 / 6))
    assert "z_0" in result.notes[0]


def test_json_has_null_for_what_cannot_be_known(folders, capsys):
    assert main(["evaluate", *map(str, folders), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert printed["hd95_um"] is None and printed["size_classes"] == {}
    assert printed["true_count"] == 9 and "--voxel-size" in printed["notes"][1]


def test_masks_that_do_not_fit_are_refused(folders):
    found, data = folders
    tifffile.imwrite(found / "x_0.tif", np.full((12, 40, 40), 0.3, np.float32))
    with pytest.raises(plaquemap.InputError, match="not ids"):
        plaquemap.evaluate(found, data)
    save(found / "x_0.tif", np.ones((40, 40, 12)))
    with pytest.raises(plaquemap.InputError, match="has 40 × 40 × 12 voxels"):
        plaquemap.evaluate(found, data)
    with pytest.raises(plaquemap.InputError, match="no mask named other"):
        plaquemap.evaluate(save(found / "other.tif", np.ones((5, 5, 5))), data)
