import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from plaquemap.core.alignment import Alignment, Mapping
from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.orientation import ALL_ORIENTATIONS, reorient_volume
from plaquemap.core.warping import plane_mapper, pull_image, pull_labels, pull_smooth_labels
from plaquemap.registration.mappings import affine_mapping, invert, turn_back, volume_changes

GRID = Grid((9, 11, 13), (50.0, 30.0, 40.0), (5.0, -20.0, 12.0))
OTHER = Grid((14, 10, 12), (35.0, 45.0, 50.0), (-30.0, 0.0, 7.0))
POINTS = GRID.to_um(np.argwhere(np.ones(GRID.shape)))
codes = st.sampled_from(ALL_ORIENTATIONS)


def random_mapping(seed):
    random = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3] += random.normal(0, (0.05, 0.05, 0.05, 20), (3, 4))
    grid = GRID.resampled((25.0, 20.0, 30.0))
    field = ndimage.gaussian_filter(random.normal(size=(3, *grid.shape)), (0, 4, 4, 4))
    return Mapping(affine, (8 * field / field.std()).astype(np.float32), grid)


mappings = st.integers(0, 10**6).map(random_mapping)


def apply(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


@given(mappings)
def test_whole_planes_go_where_single_points_do(mapping):
    planes = np.stack([plane_mapper(mapping, GRID, OTHER)(z) for z in range(GRID.shape[0])], 1)
    assert np.allclose(planes.reshape(3, -1).T, OTHER.to_index(mapping(POINTS)), atol=1e-4)


@given(mappings)
def test_the_inverse_brings_points_back(mapping):
    assert np.abs(invert(mapping, OTHER)(mapping(POINTS)) - POINTS).max() < 2


@given(mappings, codes, codes)
def test_turning_back_commutes_with_mapping(mapping, ours, theirs):
    _, into_sample = reorient_volume(Volume(np.empty(GRID.shape), GRID, ours), "asr")
    _, into_target = reorient_volume(Volume(np.empty(OTHER.shape), OTHER, theirs), "asr")
    back = turn_back(Alignment(mapping, mapping), into_sample, into_target)
    expected = mapping(apply(into_sample, POINTS))
    assert np.allclose(apply(into_target, back.to_target(POINTS)), expected, atol=1e-3)


def test_a_shift_by_whole_voxels_moves_labels_and_images_exactly():
    ids = 2**24 + 1 + np.arange(np.prod(GRID.shape), dtype=np.uint32).reshape(GRID.shape)
    shift = np.eye(4)
    shift[:3, 3] = np.multiply((2, -1, 0), GRID.voxel_um)
    expected = ndimage.shift(ids, (-2, 1, 0), order=0)
    assert np.array_equal(pull_labels([ids], GRID, GRID, affine_mapping(shift))[0], expected)
    image = pull_image(Volume(ids % 100, GRID), GRID, affine_mapping(shift))
    assert np.allclose(image, expected % 100, atol=1e-3)


@given(mappings)
def test_smooth_labels_take_the_heaviest_id_and_lose_no_labelled_voxel(mapping):
    ids = np.array([0, 5, 2**24 + 1, 2**24 + 2], np.uint32)
    labels = np.random.default_rng(0).choice(ids, OTHER.shape)
    found = pull_smooth_labels(Volume(labels, OTHER), GRID, mapping)
    assert np.array_equal(found > 0, pull_labels([labels], OTHER, GRID, mapping)[0] > 0)
    weights = [pull_image(Volume(1.0 * (labels == i), OTHER), GRID, mapping) for i in ids[1:]]
    assert np.mean((found == ids[1:][np.argmax(weights, axis=0)])[found > 0]) > 0.998


def test_a_fold_has_a_negative_volume_change():
    field = np.zeros((3, *GRID.shape))
    field[0, 5:] = -120
    changes = volume_changes(Mapping(np.eye(4), field, GRID), GRID.to_um([[4.5, 5, 5], [1, 5, 5]]))
    assert np.allclose(changes, (1 - 120 / 50, 1))
