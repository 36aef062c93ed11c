"""`compare` on series that were placed in an atlas."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import plaquemap
from plaquemap import InputError
from plaquemap.formats.atlases import write_atlas
from plaquemap.simulate.atlas import simulate_atlas
from tests.slides.drawn import save, section
from tests.study.cohorts import QUICK, write_study


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """AT8 is on the front half of the brain only, and MC1 on the back half."""
    folder = tmp_path_factory.mktemp("series")
    write_atlas(simulate_atlas((1200, 1500, 2000), 50, 0), folder / "atlas")
    slices = []
    for name, back in {"AT8/a1.png": 18, "MC1/m1.png": 6}.items():
        save(folder / name, section(back, discs=back)[0])
        anchoring = [6, back, 25.5, 28, 0, 0, 0, 0, -21]
        slices.append({"filename": name, "width": 400, "height": 300, "anchoring": anchoring})
    anchors = {"target-resolution": [40, 24, 30], "slices": slices}
    (folder / "anchors.json").write_text(json.dumps(anchors))
    (folder / "sample.yaml").write_text(
        "slides:\n- {image: AT8/a1.png, marker: AT8, position_um: 300}\n"
        "- {image: MC1/m1.png, marker: MC1, position_um: 900}\n"
        "voxel_size: [400, 5, 5]\natlas: atlas\nanchoring: anchors.json"
    )
    return plaquemap.run(folder / "sample.yaml", folder / "out")


@pytest.fixture
def study(original, tmp_path):
    for n in range(6):
        ignored = shutil.ignore_patterns("*.zarr", ".plaquemap")
        out = shutil.copytree(original.out, tmp_path / f"m{n}", ignore=ignored)
        image = nib.load(out / "load_MC1.nii.gz")
        load = image.get_fdata(dtype="f4") * (1 - n / 10)
        nib.save(nib.Nifti1Image(load, None, image.header), out / "load_MC1.nii.gz")
    rows = [{"sample": n, "group": "ab"[n // 3], "path": f"m{n}"} for n in range(6)]
    return write_study(tmp_path, rows)


def test_each_marker_is_compared_over_its_own_coverage(original, study, tmp_path):
    coverage = nib.load(original.out / "coverage_MC1.nii.gz").get_fdata()
    assert coverage[15:21, 15, 20].min() > 0.9 and not coverage[:12].any()
    plaquemap.compare(study, tmp_path / "out", marker="MC1", **QUICK)
    regions = original.regions().set_index(["marker", "acronym", "hemisphere"])
    expected = regions.loc[("MC1", "root", "both"), "load_percent"]
    loads = pd.read_csv(tmp_path / "out/animals.csv")["load_percent"]
    assert loads.tolist() == pytest.approx([expected] * 6)
    tested = np.nan_to_num(nib.load(tmp_path / "out/t.nii.gz").get_fdata()).any(axis=(1, 2))
    front, back = np.array_split(tested, 2)
    assert back.any() and not front.any()


def test_sections_are_not_registered_anew_as_if_they_were_volumes(study, tmp_path):
    with pytest.raises(InputError, match="sections are compared in an atlas"):
        plaquemap.compare(study, tmp_path / "out", marker="MC1", template="unbiased", **QUICK)
