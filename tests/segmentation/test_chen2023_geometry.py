import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_otsu

from plaquemap.core.geometry import Box
from plaquemap.segmentation.chen2023 import boxes
from plaquemap.segmentation.chen2023.detector import share_passes
from plaquemap.segmentation.chen2023.otsu import otsu_2d

quick = settings(max_examples=20, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)


def random_boxes(seed, count, extent=12):
    rng = np.random.default_rng(seed)
    starts = rng.integers(extent, size=(count, 3))
    return np.c_[starts, starts + rng.integers(1, 10, (count, 3))]


@quick
@given(seeds)
def test_overlap_is_that_of_the_painted_boxes(seed):
    pair, masks = random_boxes(seed, 2, extent=5), np.zeros((2, 16, 16, 16), bool)
    for mask, box in zip(masks, pair, strict=True):
        mask[tuple(map(slice, box[:3], box[3:], strict=True))] = True
    table = boxes.overlaps(pair.astype(float), pair.astype(float))
    assert table[0, 1] == pytest.approx(masks.all(axis=0).sum() / masks.any(axis=0).sum())


@quick
@given(seeds)
def test_a_box_is_suppressed_just_if_a_better_one_that_stays_overlaps_it(seed):
    ranked = random_boxes(seed, 60).astype(float)
    kept, table = boxes.suppress(ranked, 0.1), boxes.overlaps(ranked, ranked)
    for row in range(len(ranked)):
        assert (row in kept) == (table[row, kept[kept < row]] <= 0.1).all()


@quick
@given(seeds)
def test_deltas_take_a_box_to_its_goal(seed):
    start, goal = np.split(random_boxes(seed, 20), 2)
    np.testing.assert_allclose(
        boxes.moved(start, boxes.deltas_between(start, goal)), goal, atol=1e-9
    )


@quick
@given(seeds)
def test_pooling_interpolates_at_the_middle_of_each_bin(seed):
    cells, regions = np.random.default_rng(seed).random((3, 4, 5)), random_boxes(seed, 4) - 2.0
    index, weights = boxes.pooling_taps(regions, cells.shape)
    shares = (np.indices((3, 3, 3)).reshape(3, -1).T + 0.5) / 3
    for region, pooled in zip(regions, (cells.flat[index] * weights).sum(axis=2), strict=True):
        places = (region[:3] + shares * (region[3:] - region[:3])) / 4 - 0.5
        expected = ndimage.map_coordinates(cells, places.T, order=1, mode="nearest")
        np.testing.assert_allclose(pooled, expected, atol=1e-6)


@quick
@given(seeds)
def test_every_box_has_one_pass_and_no_neighbour_in_it(seed):
    given_boxes = [Box(tuple(row[:3]), tuple(row[3:])) for row in random_boxes(seed, 40, 200)]
    passes = share_passes(given_boxes)
    assert sorted(itertools.chain(*passes)) == list(range(40))
    assert len(passes) < 10
    for rows in passes:
        for a, b in itertools.combinations(rows, 2):
            assert not all(given_boxes[a].grown(32).clipped(given_boxes[b]).shape)


def grey_levels(rng):
    levels = np.where(rng.random(400) < 0.4, rng.normal(200, 40, 400), rng.normal(70, 30, 400))
    return np.r_[levels.clip(0, 300).astype(int), 300]


@quick
@given(seeds)
def test_without_a_second_image_it_is_plain_otsu(seed):
    image = grey_levels(np.random.default_rng(seed))
    assert np.array_equal(otsu_2d(image, 0 * image), image > threshold_otsu(image))


@quick
@given(seeds)
def test_no_other_line_scatters_the_classes_more(seed):
    rng = np.random.default_rng(seed)
    pairs = np.c_[grey_levels(rng), grey_levels(rng)]

    def scatter(inside):
        classes = pairs[inside], pairs[~inside]
        return sum(len(c) * ((c.mean(axis=0) - pairs.mean(axis=0)) ** 2).sum() for c in classes)

    totals = pairs.sum(axis=1)
    best = max(scatter(totals >= b) for b in np.unique(totals)[1:])
    assert scatter(otsu_2d(pairs[:, 0] * 7.0, pairs[:, 1] / 1e9)) == pytest.approx(best)


@pytest.mark.parametrize("value", [0.0, 5.0])
def test_an_even_box_is_kept_whole(value):
    assert otsu_2d(np.full((2, 3, 3), value), np.zeros((2, 3, 3))).all()
