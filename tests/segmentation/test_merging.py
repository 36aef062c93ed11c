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
from plaquemap.segmentation.normalisation import encode
from plaquemap.segmentation.seeds import SEED, nearest_seeds

SHAPE = (24, 30, 28)
KEEP_ALL = ModelCard(least_voxels=1, least_score=0.5)
units = st.tuples(*[st.integers(5, 30)] * 3)


def label(mask, cores, unit, card=KEEP_ALL, score=255, contrast=0):
    blocks, parts = list(Box.of(mask.shape).split(unit)), {}
    for block in blocks:
        inside = mask[block.slices]
        points = np.array(np.nonzero(inside), np.int32)
        scores = np.broadcast_to(score, mask.shape)[block.slices][inside].astype(np.uint8)
        codes = encode(np.broadcast_to(contrast, mask.shape)[block.slices][inside])
        foreground = Foreground(points, scores, cores[block.slices][inside], codes, scores)
        parts[block] = points, find_fragments(foreground, block, mask.shape)
    tables = (pieces.tables for _, pieces in parts.values())
    merger = Merger(blocks, tables, card, lambda p: p[:, 0] >= 0)
    labels = np.zeros(mask.shape, np.uint32)
    for number, (block, (in_block, pieces)) in enumerate(parts.items()):
        points = in_block + np.array(block.start)[:, None]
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


@pytest.mark.parametrize("counts", [(2, 5, 40), (3, 900, 300)])
def test_each_voxel_goes_to_its_clumps_seed_in_the_power_diagram(counts):
    rng = np.random.default_rng(0)
    seeds = np.zeros(sum(counts), SEED)
    seeds["clump"] = np.repeat([4, 7, 8], counts)
    seeds["centre"] = rng.uniform(0, 99, (len(seeds), 3))
    seeds["radius"] = rng.uniform(1, 9, len(seeds))
    points, clumps = rng.integers(99, size=(3, 500)), rng.choice([4, 7, 8], 500)
    power = ((points.T[:, None] - seeds["centre"]) ** 2).sum(-1) - seeds["radius"] ** 2
    power[clumps[:, None] != seeds["clump"]] = np.inf
    first, last = (np.searchsorted(seeds["clump"], clumps, side) for side in ("left", "right"))
    assert np.array_equal(nearest_seeds(seeds, points, first, last), power.argmin(1))


def test_a_doubtful_object_is_kept_only_if_it_is_a_bright_streak_along_z():
    kept, dim, lying, unlikely, short = masks = np.zeros((5, *SHAPE), bool)
    kept[4:20, 19:22, 13:16] = dim[4:20, 2:5, 2:5] = unlikely[4:20, 8:11, 2:5] = True
    lying[2:5, 25:28, 4:24] = short[1:6, 12:14, 20:22] = True
    score, contrast = np.where(unlikely, 210, 240), np.full(SHAPE, 5.0)
    contrast[18] = contrast[3] = 35
    contrast[dim] = 5
    mask = masks.any(axis=0)
    card = ModelCard(least_score=0.98, streak_score=0.9)
    assert np.array_equal(label(mask, mask, (12, 20, 14), card, score, contrast), kept)


def test_an_empty_sample_has_no_objects():
    assert not label(np.zeros(SHAPE, bool), np.zeros(SHAPE, bool), (10, 10, 10)).any()
