"""A sample.yaml is data, flags override it, and the files it names must fit together."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml
from hypothesis import given
from hypothesis import strategies as st

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.sample import Sample
from plaquemap.core.settings import Settings, parse_settings
from plaquemap.formats.nifti_writer import write_nifti
from plaquemap.formats.sample import describe_channel, describe_sample, load_settings

CLEAN = "# 5 µm steps\nimage: planes\nvoxel_size: [5, 2, 2]\norientation: asr\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **overrides):
        (tmp_path / "sample.yaml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "sample.yaml", **overrides)

    return load


@pytest.fixture
def stack(tmp_path):
    def stack(name, shape=(6, 20, 20), voxel_um=None):
        stated = {"axes": "ZCYX" if len(shape) == 4 else "ZYX"}
        z, y, x = voxel_um or (1, 1, 1)
        stated |= {"unit": "um", "spacing": z} if voxel_um else {}
        options = {"imagej": True, "resolution": (1 / x, 1 / y), "metadata": stated}
        tifffile.imwrite(tmp_path / name, np.zeros(shape, np.uint16), **options)
        return tmp_path / name

    return stack


def describe(image, **settings):
    return describe_sample(load_settings(image, **settings))


def test_paths_are_relative_to_the_file_and_names_stay_names(load, tmp_path):
    (tmp_path / "own_atlas").mkdir()
    settings = load("image: a\nreference: /data/b\natlas: own_atlas\nmodel: nets/m.onnx")
    assert (settings.image, settings.reference) == (tmp_path / "a", Path("/data/b"))
    assert (settings.atlas, settings.model) == (f"{tmp_path}/own_atlas", f"{tmp_path}/nets/m.onnx")
    assert load("image: a\natlas: allen_mouse_25um").atlas == "allen_mouse_25um"


def test_flags_override_the_file_and_keep_their_own_paths(load):
    settings = load(CLEAN + "reference: a", voxel_size=[4, 4, 4], orientation=None, reference="b")
    assert (settings.voxel_size, settings.orientation) == ((4, 4, 4), "asr")
    assert settings.reference == Path("b")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN, "cp1252"),
        (CLEAN.replace("voxel_size", "Voxel-Size").replace("asr", "ASR"), "utf-8"),
        (CLEAN.replace("[5, 2, 2]", "\n  - 5e0\n  - '2.0'\n  - 2") + "atlas:\n", "utf-8"),
        (CLEAN.replace("[5, 2, 2]", "[5, &xy 2, *xy]"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(load, text, encoding):
    assert load(text, encoding) == load(CLEAN)


def test_names_that_look_like_other_things_stay_text(load, tmp_path):
    settings = load("image: 010\natlas: a\nexclude_regions: [NO, 10, 2024-01-02]")
    assert settings.image == tmp_path / "010"
    assert settings.exclude_regions == ("NO", "10", "2024-01-02")


def test_yaml_tags_run_nothing(load, tmp_path):
    with pytest.raises(InputError, match="line 1: the tag"):
        load(f"image: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    assert not (tmp_path / "made").exists()


def test_nested_keys_are_spelt_freely_but_names_are_kept(load):
    clean = "markers: {AT-8: a}\nblockface:\n  photographs: b\n  pixel_size: 4\n  spacing: 9\n"
    typed = clean.replace(" ", "\xa0").replace("pixel_size", "Pixel size").replace("mark", "Mark")
    assert load(typed) == load(clean)
    assert list(load(typed).markers) == ["AT-8"]
    assert load("slides: a\npixel_size: [2,2]").pixel_size == (2, 2)


ALIASES = "\n".join(
    ["a: &a [" + "x," * 50 + "]", "b: &b [" + "*a," * 50 + "]", "c: [" + "*b," * 50 + "]"]
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "voxelsize: [1, 1, 1]", "no setting `voxelsize`. Did you mean `voxel_size`"),
        ("markers: {tau: {image: a, chanel: 1}}", "markers.tau.chanel`. Did you mean `channel`"),
        (CLEAN + "zzz: 1", "Choose from image, channel"),
        (CLEAN + "Orientation: psl", "line 5: `orientation` is given twice"),
        ("image: a\nvoxel_size: [2, 2, 2, 2]", "three numbers"),
        ("image: a\nvoxel_size: [1,8, 1,8, 2]", "three numbers"),
        ("slides: a\npixel_size: [1,22]", "line 2: `pixel_size` could be one number or two"),
        ("image: a\nvoxel_size: [0.005, 0.002, 0.002]", "in µm"),
        ("image: a\nvoxel_size: [nan, 2, 2]", "in µm"),
        ("image: a\norientation: aps", "not an orientation"),
        ("image: a\nhemisphere: top", "'left', 'right' or 'both'"),
        ("image: a\nworkers: 0", "greater than 0"),
        ("image: a\nmarker: ../up", "file names"),
        ("markers: {'=1+1': a}", "file names"),
        ("markers: {tau: a, Tau: b}", "more than case"),
        ("markers: {tau: a}\nchannel: 1", "leave out `channel`"),
        ("image: a\nexclude_regions: cc", "with an atlas"),
        ("orientation: asr", "No image"),
        ("", "no settings"),
        ("image: a\n\tatlas: b", "line 2: not valid YAML"),
        ("image: &a [*a]", "aliases included"),
        pytest.param(ALIASES, "aliases included", id="aliases"),
        pytest.param("a: " + "[" * 5000, "not valid YAML", id="deep"),
        pytest.param("#" * 70_000, "limit of 65,536 bytes", id="large"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=message) as caught:
        load(text)
    assert "sample.yaml" in str(caught.value)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=5,
)


@pytest.mark.parametrize("key", Settings.model_fields)
@given(value=values)
def test_any_value_gives_settings_or_a_message(tmp_path_factory, key, value):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(yaml.safe_dump({"image": "a", key: value}))
    for attempt in lambda: load_settings(path), lambda: parse_settings({"image": "a", key: value}):
        try:
            assert isinstance(attempt(), Settings)
        except InputError as error:
            assert len(str(error)) < 1500


def test_several_markers_share_a_grid_and_survive_json(load, stack, tmp_path):
    stack("two.tif", (6, 2, 20, 20), (5, 2, 2))
    stack("tau.tif")
    text = "image: two.tif\nreference_channel: 0\nmarkers:\n  Abeta: {channel: 1}\n  tau: tau.tif"
    sample = describe_sample(load(text))
    assert {name: (c.path.name, c.index) for name, c in sample.markers.items()} == {
        "Abeta": ("two.tif", 1),
        "tau": ("tau.tif", 0),
    }
    assert sample.markers["tau"].grid == sample.reference.grid == Grid((6, 20, 20), (5, 2, 2))
    assert Sample.model_validate_json(sample.model_dump_json()) == sample


@pytest.mark.parametrize(
    ("other", "message"),
    [(((6, 20, 21), (5, 2, 2)), "share one grid"), (((6, 20, 20), (4, 2, 2)), "the right one")],
)
def test_markers_on_different_grids_are_refused(load, stack, other, message):
    stack("a.tif", voxel_um=(5, 2, 2))
    stack("b.tif", *other)
    with pytest.raises(InputError, match=message):
        describe_sample(load("markers: {a: a.tif, b: b.tif}"))


def test_voxel_size_comes_from_the_user_then_the_file_and_never_from_a_default(stack):
    stated = stack("stated.tif", voxel_um=(5, 2, 2))
    assert describe(stated).grid.voxel_um == describe_channel(stated).grid.voxel_um == (5, 2, 2)
    assert describe(stated, voxel_size=(3, 1, 1)).grid.voxel_um == (3, 1, 1)
    with pytest.raises(InputError, match="--voxel-size Z Y X"):
        describe(stack("bare.tif"))


def test_an_atlas_needs_an_orientation(stack):
    image = stack("a.tif", voxel_um=(5, 2, 2))
    assert describe(image).orientation is None
    with pytest.raises(InputError, match="--orientation"):
        describe(image, atlas="any")


def test_images_that_lie_differently_are_refused(tmp_path):
    for code in "asr", "asl":
        volume = Volume(np.zeros((4, 4, 4), np.uint8), Grid((4, 4, 4), (4, 4, 4)), code)
        write_nifti(tmp_path / f"{code}.nii", volume)
    assert describe(tmp_path / "asl.nii").orientation == "asl"
    assert describe(tmp_path / "asl.nii", orientation="psl").orientation == "psl"
    with pytest.raises(InputError, match="lie differently"):
        describe(tmp_path / "asr.nii", reference=tmp_path / "asl.nii")


def test_a_coarser_reference_starts_at_the_same_corner(stack):
    image, reference = stack("a.tif", voxel_um=(5, 2, 2)), stack("r.tif", (3, 4, 4))
    sample = describe(image, reference=reference, reference_voxel_size=(10, 10, 10))
    corner = [-0.5] * 3
    assert np.allclose(sample.reference.grid.to_um(corner), sample.grid.to_um(corner))
    with pytest.raises(InputError, match="--reference-voxel-size Z Y X"):
        describe(image, reference=reference)
    with pytest.raises(InputError, match="same field of view"):
        describe(image, reference=reference, reference_voxel_size=(5, 2, 2))


def test_a_single_plane_is_refused(stack):
    with pytest.raises(InputError, match="single plane"):
        describe(stack("a.tif", (1, 20, 20), (5, 2, 2)))
