import nibabel as nib
import numpy as np
import pytest
import yaml

from plaquemap.core.errors import InputError
from plaquemap.formats.blockface.freesurfer import read_region_names
from plaquemap.formats.blockface.photographs import read_landmarks
from plaquemap.formats.blockface.scans import read_labels, read_scan
from plaquemap.formats.sample import load_settings
from plaquemap.formats.slides.series import describe_series


@pytest.fixture
def describe(donor_sample, tmp_path):
    for entry in donor_sample[0].iterdir():
        (tmp_path / entry.name).symlink_to(entry)

    def described(**changes):
        keys = yaml.safe_load((tmp_path / "sample.yaml").read_text())
        for key, value in changes.items():
            keys[key] = keys[key] | value if isinstance(value, dict) else value
        path = tmp_path / "changed.yaml"
        path.write_text(yaml.safe_dump({k: v for k, v in keys.items() if v is not None}))
        settings = load_settings(path)
        return describe_series(settings), settings

    return described


def one_slide(**row):
    return [{"image": "slides/slide_018.png", "position_um": 58_800} | row]


def test_slides_get_the_photograph_of_their_number_or_the_one_they_name(describe):
    series, _ = describe()
    assert [s.blockface for s in series.slides] == [
        f"face_{s.number:03}.jpg" for s in series.slides
    ]
    assert describe(slides=one_slide(blockface="face_017.jpg"))[0].slides[0].blockface[5:8] == "017"


@pytest.mark.parametrize(
    ("changes", "cure"),
    [
        ({"orientation": None}, "need an orientation"),
        ({"spacing": None}, "Give the `spacing`"),
        ({"spacing": 30_000}, "No photograph lies at"),
        ({"blockface": None}, "Give `blockface`"),
        ({"mri": None}, "needs the subject's `mri`"),
        ({"mri": {"image": "slides/slide_018.png"}}, "Convert it to NIfTI"),
        ({"blockface": {"tissue_points": [[1, 1]]}}, "give all of"),
        ({"slides": one_slide(blockface="../mri.nii")}, "has no '../mri.nii'"),
        ({"check_masks": {"v": {"sections": "photographs", "blockface": "slides"}}}, "no mask"),
    ],
)
def test_a_mistake_is_named_before_any_work(describe, changes, cure):
    with pytest.raises(InputError, match=cure):
        describe(**changes)


def test_landmarks_are_pixels_of_each_image(describe, tmp_path):
    rows = "Section Y;Section X;Blockface Y;Blockface X\n10;20;5;6\n300;20;90;6\n\n10,5;200;5;80\n"
    (tmp_path / "points.csv").write_text(rows)
    series, settings = describe(slides=one_slide(landmarks="points.csv"))
    pairs = read_landmarks(series.slides[0], settings.blockface)
    assert pairs[2] == pytest.approx(np.array([[10.5, 200], [5, 80]]) * [[393.75], [840]])
    (tmp_path / "points.csv").write_text(rows.replace(";90;", ";900;"))
    with pytest.raises(InputError, match=r"y=900, x=6 lies outside .*face_018"):
        describe(slides=one_slide(landmarks="points.csv"))


def test_freesurfer_labels_come_onto_the_mri_with_their_sides(donor_sample):
    folder, truth = donor_sample
    mri = read_scan(folder / "mri.nii")
    labels = read_labels(folder / "aparc.mgz", mri)
    assert np.array_equal(labels > 0, truth.donor.tissue > 0.5)
    assert nib.affines.apply_affine(mri.affine_mm, np.argwhere(labels > 2000))[:, 0].min() > 0


def test_region_names_are_freesurfers_unless_a_list_is_given(tmp_path):
    names = read_region_names(None)
    assert (names[14], names[1006], names[2035]) == (
        "3rd-Ventricle",
        "ctx-lh-entorhinal",
        "ctx-rh-insula",
    )
    (tmp_path / "lut.txt").write_text("#No. Label R G B A\n\n17  Left-CA1  220 216 20 0\n")
    assert read_region_names(tmp_path / "lut.txt") == {17: "Left-CA1"}
    (tmp_path / "names.csv").write_text("Name;ID\nLeft CA1;17\n")
    assert read_region_names(tmp_path / "names.csv") == {17: "Left CA1"}


@pytest.mark.parametrize(
    ("shape", "affine", "cure"),
    [((9, 9, 9), None, "orientation"), ((9, 9, 9, 2), np.diag([2, 2, 2, 1]), "mean of its frames")],
)
def test_a_scan_is_one_volume_that_states_its_place(tmp_path, shape, affine, cure):
    nib.save(nib.Nifti1Image(np.ones(shape, np.float32), affine), tmp_path / "scan.nii.gz")
    with pytest.raises(InputError, match=cure):
        read_scan(tmp_path / "scan.nii.gz")


def test_region_names_keep_their_words_and_an_id_has_one(tmp_path):
    (tmp_path / "a.txt").write_text("17 Left CA 1 # new\n53\tRight CA1 220 216 20 0 2\n")
    assert read_region_names(tmp_path / "a.txt") == {17: "Left CA 1", 53: "Right CA1"}
    for rows, message in ("17,a\n17,b", "line 3: id '17' has two names"), ("", "names no regions"):
        (tmp_path / "a.csv").write_text(f"id,name\n{rows}")
        with pytest.raises(InputError, match=message):
            read_region_names(tmp_path / "a.csv")
