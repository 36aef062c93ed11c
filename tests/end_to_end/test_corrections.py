import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import tifffile

import plaquemap
from plaquemap import InputError

POINT = ["z_um", "y_um", "x_um"]
IN_ATLAS = [f"atlas_{name}" for name in POINT]


@pytest.fixture
def rerun(released):
    """Runs a sample with some corrections, and says which steps that did anew."""
    settings = {"image": "brain.tif", "voxel_size": [24] * 3, "orientation": "asr", "workers": 1}
    settings |= {"atlas": "./atlas", "model": "./model"}

    def stamps():
        done = (released / "out/.plaquemap/steps").glob("*/*/done")
        return {(path.parts[-3], path.stat().st_mtime_ns) for path in done}

    def run(**corrections):
        before = stamps()
        (released / "sample.yaml").write_text(json.dumps(settings | corrections))
        result = plaquemap.run(released / "sample.yaml", released / "out")
        regions = result.regions().set_index(["acronym", "hemisphere"])
        return result.objects(), regions, {name for name, _ in stamps() - before}

    return run


def test_each_correction_has_its_effect_and_redoes_only_what_depends_on_it(released, rerun):
    objects, regions, _ = rerun()

    front = np.zeros(tifffile.imread(released / "brain.tif").shape, np.uint8)
    front[:12] = 255
    tifffile.imwrite(released / "tear.tif", front)
    left, masked, redone = rerun(exclude_mask="tear.tif")
    assert redone == {"stats"}
    behind = objects[objects["z_um"] >= 11.5 * 24].reset_index(drop=True)
    assert 0 < len(behind) < len(objects)
    pd.testing.assert_frame_equal(left, behind)
    whole, rest = (table.loc["root", "both"] for table in (regions, masked))
    share = rest["region_volume_mm3"] / whole["region_volume_mm3"]
    assert share < 0.95 and rest["coverage"] == pytest.approx(share * whole["coverage"], abs=0.02)

    image = nib.load(released / "out/registration/annotation.nii.gz")
    labels = np.asarray(image.dataobj)
    cortex, thalamus = (regions.loc[(name, "both"), "region_id"] for name in ("CTXa", "TH"))
    edited = np.where(labels == cortex, thalamus, labels).astype(np.uint32)
    nib.save(nib.Nifti1Image(edited, None, image.header), released / "edited.nii.gz")
    _, merged, redone = rerun(annotation="edited.nii.gz")
    assert redone == {"stats"}
    for column in "count", "region_volume_mm3":
        expected = regions.loc["CTXa", column] + regions.loc["TH", column]
        assert merged.loc["TH", column].tolist() == pytest.approx(expected.tolist())

    pair = objects.iloc[[0]][POINT + IN_ATLAS] + [0, 0, 0, 0, 40, -30]
    pair.to_csv(released / "pairs.csv", sep=";", decimal=",", index=False)
    moved, _, redone = rerun(landmarks="pairs.csv")
    assert redone == {"registration", "stats"}
    np.testing.assert_allclose(moved[IN_ATLAS][:1], pair[IN_ATLAS], atol=2)
    far = np.linalg.norm(objects[POINT] - objects[POINT].iloc[0], axis=1) > 300
    assert far.any()
    np.testing.assert_allclose(moved[IN_ATLAS][far], objects[IN_ATLAS][far], atol=0.1)


def test_a_bad_correction_is_refused_before_any_work(released, rerun):
    shape = tifffile.imread(released / "brain.tif").shape
    tifffile.imwrite(released / "ids.tif", np.full(shape, 77, np.uint8))
    tifffile.imwrite(released / "crop.tif", np.ones((9, 9, 9), np.uint8))
    (released / "pairs.csv").write_text(f"{','.join(POINT + IN_ATLAS)}\n1,2,3,4,5000,6\n")
    for key, name, message in [
        ("annotation", "ids.tif", "not in the atlas, such as 77"),
        ("exclude_mask", "ids.tif", "masks everything"),
        ("exclude_mask", "crop.tif", "states no voxel size"),
        ("landmarks", "pairs.csv", "landmark 1 lies outside the atlas"),
    ]:
        with pytest.raises(InputError, match=message):
            rerun(**{key: name})
    assert not (released / "out").exists()
