from dataclasses import replace

import numpy as np
import pytest

from plaquemap.core.errors import InputError
from plaquemap.core.labelled import LabelledBlock, boxes_of
from plaquemap.core.model import ModelCard
from plaquemap.training.held_out import Candidates, deal, hold_out, pick_rule, pick_threshold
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


@pytest.mark.parametrize("counts", [(5, 1), (0, 5, 0, 1, 0), (9, 8, 7, 6, 5, 0)])
def test_every_block_is_in_one_fold_and_every_fold_has_objects(counts):
    blocks = [block(str(n), str(n), count) for n, count in enumerate(counts)]
    folds = deal(blocks)
    assert sorted(b.name for fold in folds for b in fold) == [b.name for b in blocks]
    assert len(folds) == min(4, np.count_nonzero(counts))
    assert all(any(len(b.boxes) for b in fold) for fold in folds)


@pytest.mark.parametrize("touching_are_two", [False, True])
def test_the_rule_drops_specks_and_doubts_and_splits_as_the_labels_do(touching_are_two):
    ids = np.zeros((1, 40, 40), int)
    for row in range(10):
        pair, speck, doubt = 4 * row + 1, 4 * row + 3, 4 * row + 4
        ids[0, 4 * row, :35] = np.repeat([pair, pair + 1, 0, speck, 0, doubt], [9, 9, 1, 5, 1, 10])
    scores = np.r_[0, np.tile([0.9, 0.6, 0.9, 0.6], 10)]
    true = (ids if touching_are_two else (ids + 3) // 4) * (np.arange(40) < 18)
    splits, card = pick_rule([Candidates.of(ids, scores, true, 1)], ModelCard(least_score=0.5))
    assert (splits, card.least_voxels, card.scores.f1) == (touching_are_two, 8, 1)
    assert 0.6 < card.least_score < 0.9
