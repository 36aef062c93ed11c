import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from plaquemap.core.source import ArraySource
from plaquemap.simulate.tiles import cut_tiles
from plaquemap.stitching.pairs import OFFSET, SIGMA, is_clear, measure_pair, neighbours
from plaquemap.stitching.solving import align, solve
from tests.stitching.tiled import distances, sources, tissue

PLANE = tissue((1, 330, 330))


def grid(rows, columns):
    stage = np.array([(0, 90.0 * r, 90.0 * c) for r in range(rows) for c in range(columns)])
    return stage, neighbours(stage, np.tile((1, 100, 100), (len(stage), 1)))


def clear_matches(truth, pairs):
    matches = np.zeros((len(pairs), 4, 7))
    matches[:, 0] = 0, 0, 0, 0.1, 0.1, 0.1, 20
    matches[:, 0, OFFSET] = truth[pairs[:, 1]] - truth[pairs[:, 0]]
    return matches


@pytest.mark.parametrize("shape, layout", [((1, 330, 330), (3, 3)), ((24, 130, 130), (2, 2))])
def test_positions_are_found_to_a_fraction_of_a_voxel(shape, layout):
    tiles = cut_tiles(tissue(shape), layout, overlap=0.2, vignetting=0.4)
    solution = align(sources(tiles), tiles.stage)
    assert distances(tiles.stage, tiles.truth).mean() > 1.5
    assert distances(solution.positions, tiles.truth).max() < 0.2
    assert not solution.weak.any()


def test_a_deep_stack_is_matched_where_it_has_tissue():
    volume = np.full((200, 48, 90), 1000, np.uint16)
    volume[160:] = tissue((40, 48, 90))
    tiles = cut_tiles(volume, (1, 2), overlap=0.3)
    assert distances(align(sources(tiles), tiles.stage).positions, tiles.truth).max() < 0.2


def test_detail_that_nearly_repeats_along_z_matches_with_a_doubtful_depth():
    volume = np.tile(tissue((3, 70, 120)), (7, 1, 1)) + tissue((21, 70, 120), seed=1) // 5
    tiles = cut_tiles(volume, (1, 2), overlap=0.3, whole_voxels=True)
    matches = measure_pair(*sources(tiles), tiles.stage[1] - tiles.stage[0])
    assert is_clear(matches)
    error = np.abs(matches[0, OFFSET] - (tiles.truth[1] - tiles.truth[0]))
    assert error[1:].max() < 0.2
    assert max(1, error[0] / 2) <= matches[0, SIGMA][0]


def test_binning_a_camera_sized_overlap_keeps_its_small_cells(data):
    cells = tifffile.imread(data / "stp_cells/signal.tif")
    strip = np.pad(cells, [(0, 0), (0, 1541), (0, 1600)], "symmetric")[:, :, 1600:]
    a, b = np.zeros((2, 30, 2048, 2048), np.uint16)
    a[..., 1600:], b[..., :427] = strip[:, :2048, :448], strip[:, 3:, 240:]
    matches = measure_pair(ArraySource(a), ArraySource(b), np.array([0, 0, 1843.0]))
    assert matches[0, OFFSET] == pytest.approx((0, 3, 1840), abs=0.2)


@pytest.mark.parametrize("pattern", [0, 60])
def test_noise_shading_and_the_cameras_columns_match_nothing(pattern):
    tiles = cut_tiles(np.full((1, 330, 330), 1000.0, np.float32), (3, 3), vignetting=0.5)
    columns = np.random.default_rng(0).normal(0, pattern, tiles.images[0].shape[2])
    solution = align([ArraySource(image + columns) for image in tiles.images], tiles.stage)
    assert solution.weak.all()
    assert np.allclose(solution.positions, tiles.stage)


def test_a_blank_channel_defers_to_one_with_detail():
    tiles = cut_tiles(PLANE, (2, 2))
    blank = sources(cut_tiles(np.full_like(PLANE, 100), (2, 2)))
    assert distances(align(blank, tiles.stage, sources(tiles)).positions, tiles.truth).max() < 0.2


def test_padding_does_not_pull_a_seam_to_the_stage_position():
    tiles = cut_tiles(tissue((16, 70, 120)), (1, 2), overlap=0.3, seed=1)
    for image in tiles.images:
        image[:, :25] *= np.tri(len(image), 25, 4, np.uint16)[:, :, None] == 0
    matches = measure_pair(*sources(tiles), tiles.stage[1] - tiles.stage[0])
    assert is_clear(matches)
    assert matches[0, OFFSET] == pytest.approx(tiles.truth[1] - tiles.truth[0], abs=0.2)


def test_a_blank_tile_follows_the_stages_scale_and_turn():
    stage, pairs = grid(4, 4)
    truth = stage @ [[1, 0, 0], [0, 1.03, 0.04], [0, -0.04, 1.03]]
    matches = clear_matches(truth, pairs)
    blank = (pairs == 15).any(axis=1)
    matches[blank] = 0
    solution = solve(stage, pairs, matches)
    assert distances(stage, truth)[15] > 9
    assert distances(solution.positions, truth)[15] < 2
    assert solution.weak.tolist() == blank.tolist()


@given(st.integers(0, 23), st.integers(-20, 20).filter(lambda px: abs(px) > 7))
def test_one_wrong_seam_is_outvoted(wrong, by):
    stage, pairs = grid(4, 4)
    truth = stage + np.random.default_rng(wrong).uniform(-2, 2, stage.shape) * (0, 1, 1)
    matches = clear_matches(truth, pairs)
    matches[wrong, 0, [2, 6]] += by, -8
    solution = solve(stage, pairs, matches)
    assert np.flatnonzero(solution.weak).tolist() == [wrong]
    assert distances(solution.positions, truth).max() < 0.1


def test_of_two_equal_matches_the_one_near_the_stage_position_is_taken():
    stage, pairs = grid(1, 7)
    truth = stage + np.random.default_rng(0).uniform(-2, 2, stage.shape) * (0, 1, 1)
    matches = clear_matches(truth, pairs)
    matches[3, 1] = matches[3, 0]
    matches[3, 0, 1] += 12
    solution = solve(stage, pairs, matches)
    assert distances(solution.positions, truth).max() < 0.1
    assert not solution.weak.any()


@given(st.integers(1, 6), st.integers(1, 6), st.randoms())
def test_neighbours_are_the_sides_of_the_grid_in_any_order(rows, columns, random):
    stage = grid(rows, columns)[0]
    stage = stage[random.sample(range(len(stage)), len(stage))]
    apart = np.abs(stage[:, None] - stage).sum(axis=2)
    found = neighbours(stage, np.tile((1, 100, 100), (len(stage), 1)))
    assert found.tolist() == np.argwhere(np.triu(apart == 90)).tolist()
