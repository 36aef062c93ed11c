"""A small brain with planted spots is cut, mounted carelessly and rebuilt."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from benchmarks.thick_sections import errors_um, tissue_test
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Grid
from plaquemap.core.source import ArraySource
from plaquemap.measurement.cut_faces import cut_face_table
from plaquemap.simulate.thick_sections import Handling, cut_sections
from plaquemap.stitching.thick import ordering
from plaquemap.stitching.thick.joints import match_sections
from plaquemap.stitching.thick.rebuilt import RebuiltBrain
from plaquemap.stitching.thick.reconstruction import Reconstruction, reconstruct
from plaquemap.stitching.thick.spreading import spread
from plaquemap.stitching.thick.survey import survey_section

VOXEL_UM, THICKNESS_UM, SHAPE = (8.0, 8.0, 8.0), 160.0, (100, 96, 120)
OFFSET, TISSUE, SPOT = 100, 300, 1500
HANDLING = Handling(turn_degrees=180, stretch=0.006, fading=0.4)


@pytest.fixture(scope="module")
def brain():
    """A banana, which a fit that only made neighbours alike would straighten. And its spots."""
    rng = np.random.default_rng(1)
    z, y, x = np.indices(SHAPE)
    tissue = np.hypot((y - 38 - 0.008 * (z - 50) ** 2) / 32, (x - 60) / 52) < 1
    texture = ndimage.gaussian_filter(rng.standard_normal(SHAPE), 2.5)
    centres = np.zeros(SHAPE)
    for layer in centres[11::10]:  # Every other layer straddles a cut.
        layer[6::12, 6::12] = rng.random((8, 10)) < 0.5
        layer[:] = ndimage.rotate(layer, rng.uniform(0, 360), reshape=False, order=0)
    centres *= ndimage.binary_erosion(tissue, iterations=4)
    spots = ndimage.distance_transform_edt(centres == 0) < 2.6
    return tissue * TISSUE * (1 + 0.12 * texture / texture.std()) + SPOT * spots, ndimage.label(
        spots
    )[1]


def photographed(sections):
    rng = np.random.default_rng(2)
    return [
        replace(
            s, images=[(i + rng.normal(OFFSET, 4, i.shape)).astype(np.uint16) for i in s.images]
        )
        for s in sections
    ]


def survey(section):
    return survey_section([(ArraySource(i), section.grid) for i in section.images], "section")


@pytest.fixture(scope="module")
def series(brain):
    cut = cut_sections([brain[0]], VOXEL_UM, THICKNESS_UM, 3, HANDLING, flipped=[1, 4])
    sections = photographed(cut)
    surveys = [survey(section) for section in sections]
    return sections, surveys, [match_sections(*pair) for pair in itertools.pairwise(surveys)]


@pytest.fixture(scope="module")
def rebuilt(series):
    return reconstruct(*series[1:], [1, 2, 3, 4, 5], VOXEL_UM, THICKNESS_UM)


def image_of(rebuilt, sections, **options):
    by_number = dict(zip(rebuilt.numbers.tolist(), sections, strict=True))

    def open_section(number):
        return ArraySource(by_number[number].images[0]), by_number[number].grid

    return RebuiltBrain(rebuilt, open_section, 0, np.uint16, **options)


def whole(source):
    return source.read(Box.of(source.shape))


def test_tissue_comes_back_to_its_place_and_flipped_sections_are_named(brain, series, rebuilt):
    errors = errors_um(rebuilt, series[0], tissue_test(brain[0] > 0, VOXEL_UM))
    assert np.linalg.norm(errors / VOXEL_UM, axis=1).mean() < 1
    assert rebuilt.table()["state"].tolist() == ["flipped", "placed", "placed", "flipped", "placed"]
    [note] = rebuilt.notes()
    assert "face down" in note and "1, 4" in note


def test_a_spot_that_the_blade_cut_is_one_spot_again(brain, series, rebuilt):
    spots = whole(image_of(rebuilt, series[0])) > OFFSET + SPOT / 2
    assert ndimage.label(spots)[1] == brain[1]
    assert spots.sum() == pytest.approx((brain[0] > SPOT).sum(), rel=0.1)


def test_fading_with_depth_is_taken_out(series, rebuilt):
    def unevenness(calibrate):
        planes = whole(image_of(rebuilt, series[0], calibrate=calibrate))[20:80]
        levels = [np.median(plane[plane > OFFSET + TISSUE / 4]) - OFFSET for plane in planes]
        return np.std(levels) / np.mean(levels)

    assert unevenness(False) > 0.12
    assert unevenness(True) < 0.04


def test_gains_ignore_the_camera_and_a_channel_without_tissue(series):
    section = series[0][2]
    [image] = section.images
    empty = np.random.default_rng(0).integers(95, 105, image.shape).astype(np.uint16)
    gains = survey(replace(section, images=[image, 3 * image + 500, empty])).gains
    np.testing.assert_allclose(gains[1], gains[0], rtol=1e-3)
    assert (gains[2] == 1).all()


def test_boxes_and_storage_do_not_show(series, rebuilt, tmp_path):
    expected = whole(image_of(rebuilt, series[0]))
    np.savez(tmp_path / "brain.npz", **vars(rebuilt))
    source = image_of(Reconstruction(**np.load(tmp_path / "brain.npz")), series[0])
    for box in Box.of(source.shape).split((33, 70, 57)):
        np.testing.assert_array_equal(source.read(box), expected[box.slices])


def test_a_lost_section_is_a_gap_and_one_not_declared_is_suspected(series):
    sections, surveys, joints = series
    sections, surveys = [*sections[:2], *sections[3:]], [*surveys[:2], *surveys[3:]]
    joints = [joints[0], match_sections(surveys[1], surveys[2]), joints[3]]
    declared = reconstruct(surveys, joints, [1, 2, 4, 5], VOXEL_UM, THICKNESS_UM)
    assert declared.lost == [3] and not declared.poor.any()
    imaged = whole(image_of(declared, sections)).any(axis=(1, 2))
    assert (~imaged[5:-5]).sum() == THICKNESS_UM / VOXEL_UM[0]
    hidden = reconstruct(surveys, joints, [1, 2, 3, 4], VOXEL_UM, THICKNESS_UM)
    assert "match poorly: 2 and 3." in hidden.notes()[-1]


def test_one_section_is_flattened_at_its_measured_thickness(series):
    alone = reconstruct(series[1][2:3], [], [7], VOXEL_UM)
    tissue = (whole(image_of(alone, series[0][2:3])) > OFFSET + TISSUE / 2).sum(axis=(1, 2))
    assert len(tissue) == pytest.approx(20, abs=1)
    assert tissue.min() > 0.95 * tissue.max()
    assert alone.notes() == [] and len(alone.table()) == 1


def test_a_blank_section_and_a_thickness_in_mm_are_refused(series):
    blank = ArraySource(np.zeros((20, 50, 50), np.uint16))
    with pytest.raises(InputError, match="No tissue was found in slice_9"):
        survey_section([(blank, Grid(blank.shape, VOXEL_UM))], "slice_9")
    with pytest.raises(InputError, match=r"said to be 0.16 µm thick, but measure 1\d\d µm"):
        reconstruct(*series[1:], range(5), VOXEL_UM, 0.16)


def test_an_error_in_every_match_does_not_add_up():
    matches, areas = [lambda at: at + 1.0] * 299, np.ones((300, 2))
    places = spread(np.zeros((1, 2)), matches, np.ones(299), 75, areas)
    np.testing.assert_allclose(places[1:, 0] - places[:-1, 1], 1, atol=0.01)
    assert np.abs(places).max() < 6


@given(st.lists(st.integers(0, 1), min_size=2, max_size=12))
def test_any_pattern_of_turned_sections_is_found(leading):
    likeness = np.full((len(leading) - 1, 2, 2), 0.6)
    for faces, (ours, theirs) in zip(likeness, itertools.pairwise(leading), strict=True):
        faces[1 - ours, theirs] = 0.8
    found = ordering.leading_faces(likeness)
    assert found.tolist() == leading
    assert ordering.turned_over(found).mean() <= 0.5


def test_small_plaques_missing_at_the_cuts_are_a_deficit():
    z_um = np.repeat(np.arange(0.5, 900), 2)
    objects = pd.DataFrame({"marker": "abeta", "z_um": z_um, "volume_um3": [500.0, 5e4] * 900})
    missed = (np.abs(z_um - 300) < 20) & (objects["volume_um3"] < 1000)
    [row] = cut_face_table(objects[~missed], np.array([300.0, 600.0])).itertuples()
    assert (row.count_at_faces, row.small_at_faces, row.small_inside_percent) == (120, 40, 50)
    assert row.deficit_points == pytest.approx(50 - 100 / 3)
    assert row.deficit_margin_points == pytest.approx(8.7, abs=0.2)


def test_a_tip_gives_way_to_the_wide_section_beside_it():
    areas = np.array([[0, 50], [500, 1000]])
    tip, wide = spread(np.zeros((1, 2)), [lambda at: at + 1.0], np.ones(1), 75, areas)[:, :, 0, 0]
    assert wide[0] - tip[1] == pytest.approx(1, abs=0.01)
    assert np.abs(wide).max() < 0.1
