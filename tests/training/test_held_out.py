from dataclasses import replace

import numpy as np
import pytest

from plaquemap.core.errors import InputError
from plaquemap.core.labelled import LabelledBlock, boxes_of
from plaquemap.training.held_out import hold_out, pick_threshold, threshold_for_count
from tests.training.planted import planted_block


def block(name, group, objects):
    return LabelledBlock(name, group, np.zeros((1, 1, 1)), (1, 1, 1), np.zeros((objects, 6), int))


def test_groups_are_held_out_whole_both_crowded_and_sparse():
    sizes = [100, 1, 90, 2, 80, 3, 70, 4]
    blocks = [block(f"{size}_{n}", str(size), size * n) for size in sizes for n in range(3)]
    training, held = hold_out(blocks)
    assert len(training) + len(held) == len(blocks)
    assert not {b.group for b in training} & {b.group for b in held}
    assert {b.group for b in held} == {"90", "3"}


@pytest.mark.parametrize("groups", ["abc", "aaa", "aab"])
def test_both_sides_get_objects_however_uneven_the_blocks(groups):
    blocks = [block(*own) for own in zip("xyz", groups, (100, 90, 0), strict=True)]
    training, held = hold_out(blocks)
    assert [b.name for b in training] == ["x", "z"]
    assert [b.name for b in held] == ["y"]


@pytest.mark.parametrize("with_mask", [False, True])
def test_a_single_block_is_cut_in_two_with_its_labels(with_mask):
    whole, ids = planted_block(0)
    (first,), (last,) = hold_out([replace(whole, mask=ids if with_mask else None)])
    assert np.array_equal(np.concatenate([first.image, last.image], axis=1), whole.image)
    cut = first.image.shape[1]
    assert len(first.boxes) > len(last.boxes) > 0
    for part, own in (first, ids[:, :cut]), (last, ids[:, cut:]):
        assert np.array_equal(part.boxes[:, 1::3], boxes_of(own)[:, 1::3])


def test_one_object_is_too_few():
    whole, _ = planted_block(0)
    with pytest.raises(InputError, match="Label another block"):
        hold_out([replace(whole, boxes=whole.boxes[:1])])


@pytest.mark.parametrize(("false", "real"), [(0.55, 0.75), (0.9, 0.98)])
def test_the_threshold_falls_between_false_and_real_objects(false, real):
    ids = np.arange(201).reshape(1, 1, -1)
    scores = np.where(np.arange(201) <= 100, real, false)
    assert false < pick_threshold([(ids, scores)], [ids * (ids <= 100)], 0.5) < real


@pytest.mark.parametrize("count", range(7))
def test_a_threshold_can_keep_just_so_many_objects(count):
    scores = np.array([140, 250, 200, 160, 180]) / 255
    assert (scores >= threshold_for_count(scores, count, 0.5)).sum() == min(count, 5)
