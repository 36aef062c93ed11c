import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from plaquemap.core.geometry import Box
from plaquemap.core.model import ModelCard
from plaquemap.segmentation.foreground import Foreground
from plaquemap.segmentation.fragments import find_fragments
from plaquemap.segmentation.merging import Merger, assign_ids

SHAPE = (24, 30, 28)
KEEP_ALL = ModelCard(least_voxels=1, least_score=0.5)
units = st.tuples(*[st.integers(5, 30)] * 3)


def label(mask, cores, unit, card=KEEP_ALL, score=255, contrast=0, upright=1):
    blocks, parts = list(Box.of(mask.shape).split(unit)), {}
    for block in blocks:
        index = np.flatnonzero(mask[block.slices])
        scores = np.broadcast_to(score, mask.shape)[block.slices].ravel()[index].astype(np.uint8)
        contrasts = np.broadcast_to(contrast, mask.shape)[block.slices].ravel()[index].astype("f4")
        in_core = cores[block.slices].ravel()[index]
        foreground = Foreground(
            index, scores, in_core, contrasts, np.full(len(index), upright), scores
        )
        parts[block] = index, find_fragments(foreground, block, mask.shape)
    merger = Merger(
        blocks, lambda block, name: parts[block][1].tables[name], card, lambda p: p[:, 0] >= 0
    )
    labels = np.zeros(mask.shape, np.uint32)
    for number, (block, (index, pieces)) in enumerate(parts.items()):
        points = np.array(np.unravel_index(index, block.shape)) + np.array(block.start)[:, None]
        ids = assign_ids(merger.plan(number), points, pieces.mask_of_voxel, pieces.core_of_voxel)
        labels[tuple(points)] = ids
    return labels


def field(seed):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 1.3)
    return smooth / smooth.std()


def ball(centre, radius):
    return np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - centre, axis=-1) < radius


@given(st.integers(0, 999), units)
def test_without_cores_the_objects_are_the_connected_components(seed, unit):
    mask = field(seed) > 1
    assert np.array_equal(label(mask, np.zeros(SHAPE, bool), unit), ndimage.label(mask)[0])


@given(st.integers(0, 999), units, st.sampled_from([0.3, 1.0]))
def test_splitting_and_ids_do_not_depend_on_the_cut(seed, unit, level):
    mask, cores = field(seed) > level, field(seed) > 1.9
    whole = label(mask, cores, SHAPE)
    assert np.array_equal(label(mask, cores, unit), whole)
    assert np.array_equal(whole > 0, mask)
    assert np.array_equal(np.unique(whole), np.arange(whole.max() + 1))


@pytest.mark.parametrize("unit", [SHAPE, (12, 10, 14), (7, 18, 5)])
def test_a_small_plaque_leaning_on_a_large_one_keeps_its_share(unit):
    large, small = ((12, 10, 14), 8), ((12, 21, 14), 4)
    cores = ball(large[0], 4) | ball(small[0], 2)
    labels = label(ball(*large) | ball(*small), cores, unit)
    assert labels.max() == 2
    assert np.bincount(labels.ravel())[1:] == pytest.approx(
        [ball(*large).sum(), ball(*small).sum()], rel=0.05
    )


def test_a_stray_bit_of_core_does_not_split_a_plaque():
    cores = ball((12, 15, 14), 5) | ball((12, 22, 14), 1)
    assert label(ball((12, 15, 14), 10), cores, (12, 15, 14)).max() == 1


def test_an_object_is_judged_whole_and_not_by_its_part_in_one_block():
    mask, score = np.zeros(SHAPE, bool), np.full(SHAPE, 255)
    mask[11:13, 14:16, 13:15] = True  # One voxel in each of eight blocks.
    mask[2, 2, 2:5] = True
    mask[20:23, 20:23, 20:23], score[20:] = True, 140
    labels = label(mask, mask, (12, 15, 14), ModelCard(least_voxels=8, least_score=0.7), score)
    assert np.count_nonzero(labels) == np.count_nonzero(labels[11:13, 14:16, 13:15] == 1) == 8


def test_a_doubtful_object_is_kept_only_if_it_is_a_bright_streak():
    dim, bright = ball((6, 8, 8), 4), ball((12, 20, 14), 4)
    contrast = 5 + 30 * ball((14, 21, 15), 1)
    labels = label(dim | bright, dim | bright, (12, 20, 14), ModelCard(), 220, contrast)
    assert np.array_equal(labels, bright)
    assert not label(bright, bright, (12, 20, 14), ModelCard(), 220, contrast, -1).any()


def test_an_empty_sample_has_no_objects():
    assert not label(np.zeros(SHAPE, bool), np.zeros(SHAPE, bool), (10, 10, 10)).any()
