from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.boxes import carelessly
from plaquemap.core.labelled import LabelledBlock
from plaquemap.measurement.evaluation import pool, tally
from plaquemap.training.outlines import outline
from tests.training.planted import planted_block


@pytest.mark.parametrize(("contrast", "dice"), [(400, 0.9), (50, 0.8)])
def test_tight_boxes_give_the_planted_outlines_even_in_noise(contrast, dice):
    block, true = planted_block(0, contrast=contrast)
    ids = outline(block)
    scores = pool([tally(ids, true, None)])
    assert scores.dice > dice
    assert abs(scores.volume_bias) < 0.12
    assert np.array_equal(ids[(ids > 0) & (true > 0)], true[(ids > 0) & (true > 0)])


def test_careless_boxes_do_not_shrink_or_inflate_the_objects():
    block, true = planted_block(1, shape=(48, 96, 96))
    block = carelessly(block, np.random.default_rng(0))
    ids, brighter_halves = outline(block), np.zeros_like(true)
    for box in block.boxes:
        inside = tuple(map(slice, box[:3], box[3:], strict=True))
        brighter_halves[inside] |= block.image[inside] > np.median(block.image[inside])
    true *= np.isin(true, true[ids > 0])
    scores, plain = (pool([tally(found, true, None)]) for found in (ids, brighter_halves))
    assert scores.dice > plain.dice
    assert abs(scores.volume_bias) < 0.05 < abs(plain.volume_bias)


def test_a_brighter_neighbour_does_not_draw_an_outline_away():
    image = np.zeros((5, 8, 16))
    image[1:4, 2:6, 2:8], image[1:4, 2:6, 8:14] = 10, 100
    boxes = np.array([[1, 2, 2, 4, 6, 8], [1, 2, 8, 4, 6, 14]])
    ids = outline(LabelledBlock("a", "a", image, (1, 1, 1), boxes))
    assert set(image[ids == 1]) == {10}
    assert set(image[ids == 2]) == {100}


@given(st.tuples(*[st.lists(st.integers(0, 9), min_size=2, max_size=2, unique=True)] * 3))
def test_any_box_gets_an_outline_even_in_a_blank_image(ends):
    start, stop = np.sort(ends).T
    image = np.random.default_rng(0).normal(size=(9, 9, 9))
    block = LabelledBlock("a", "a", image, (1, 1, 1), np.r_[start, stop][None])
    inside = tuple(map(slice, start, stop, strict=True))
    assert outline(block)[inside].any()
    assert outline(replace(block, image=np.ones((9, 9, 9))))[inside].any()
