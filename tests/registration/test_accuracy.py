from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.registration import division_volumes, mri_pair
from plaquemap.core.atlas import LEFT, RIGHT
from plaquemap.core.geometry import Grid, Volume
from plaquemap.registration.atlas import register_to_atlas
from tests.registration.phantoms import small_atlas, small_fit, small_phantom

ATLAS, PHANTOM = small_atlas(), small_phantom()
HALF_A_VOXEL_UM = 20


def test_a_known_warp_is_recovered_with_its_shrinkage():
    fit = small_fit()
    assert fit.problem is None
    assert PHANTOM.error_um(fit, ATLAS) < HALF_A_VOXEL_UM
    assert fit.quality.scale == pytest.approx((0.85,) * 3, abs=0.04)


def test_labels_are_carried_to_the_sample_with_ids_above_float32():
    carried, truth = small_fit().carried, PHANTOM.sees(ATLAS.annotation)
    assert carried.annotation.data.dtype == np.uint32
    assert set(np.unique(carried.annotation.data)) == set(np.unique(ATLAS.annotation))
    assert np.mean(carried.annotation.data[truth == 2**24 + 1] == 2**24 + 1) > 0.85
    assert np.array_equal(carried.hemispheres > 0, carried.annotation.data > 0)


def test_the_two_directions_undo_each_other():
    alignment = small_fit().carried.alignment
    points = ATLAS.grid.to_um(np.argwhere(ATLAS.annotation))
    assert np.abs(alignment.to_target(alignment.to_sample(points)) - points).max() < 3


def test_threads_do_not_change_the_result():
    first, second = small_fit(), PHANTOM.fit(ATLAS, threads=3)
    assert first.quality == second.quality
    assert np.array_equal(first.carried.annotation.data, second.carried.annotation.data)


def test_bright_plaques_do_not_pull_the_fit():
    field = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=PHANTOM.image.shape), 0.6)
    cortex = np.isin(PHANTOM.sees(ATLAS.annotation), (4, 5))
    plaques = cortex & (field > np.quantile(field, 0.85))
    fit = replace(PHANTOM, image=PHANTOM.image + 30_000 * plaques).fit(ATLAS)
    assert fit.problem is None
    assert PHANTOM.error_um(fit, ATLAS) < HALF_A_VOXEL_UM


def test_an_inverted_contrast_fits():
    image = np.where(PHANTOM.tissue, 3200 - PHANTOM.image, 200)
    fit = replace(PHANTOM, image=image).fit(ATLAS)
    assert fit.problem is None
    assert PHANTOM.error_um(fit, ATLAS) < 2 * HALF_A_VOXEL_UM


def test_wide_empty_margins_change_nothing():
    margins = ((150, 5), (0, 120), (90, 60))
    image, tissue = (
        np.pad(PHANTOM.image, margins, constant_values=200),
        np.pad(PHANTOM.tissue, margins),
    )
    volume = Volume(image, Grid(image.shape, PHANTOM.voxel_um), "asr")
    labels = register_to_atlas(volume, tissue, ATLAS).carried.annotation.data
    assert np.mean(labels[tissue] == small_fit().carried.annotation.data[PHANTOM.tissue]) > 0.96


@pytest.mark.parametrize("lost", [(8,), (9, 10)], ids=["bulbs", "hindbrain"])
def test_the_atlas_is_not_squeezed_to_cover_what_is_missing(lost):
    sample = PHANTOM.without(np.isin(PHANTOM.sees(ATLAS.annotation), lost))
    fit = sample.fit(ATLAS)
    in_lost = np.isin(fit.carried.annotation.data, lost)
    assert fit.problem is None
    assert sample.error_um(fit, ATLAS) < HALF_A_VOXEL_UM
    assert sample.tissue[in_lost].mean() < 0.1
    assert in_lost.sum() == pytest.approx((PHANTOM.tissue & ~sample.tissue).sum(), rel=0.25)


@pytest.mark.parametrize("hemisphere", [None, "left"])
def test_a_hemibrain_fills_its_own_half_of_the_atlas(hemisphere):
    sample = PHANTOM.without(PHANTOM.sees(ATLAS.hemispheres) == RIGHT)
    fit = sample.fit(ATLAS, hemisphere=hemisphere)
    assert fit.problem is None
    assert sample.error_um(fit, ATLAS) < HALF_A_VOXEL_UM
    assert fit.quality.target_covered == pytest.approx(0.5, abs=0.04)
    assert np.mean(fit.carried.hemispheres[sample.tissue] == LEFT) > 0.92
    assert (RIGHT in fit.carried.hemispheres) == (hemisphere is None)


def test_major_divisions_of_a_real_brain_are_within_a_tenth_of_brainregs(data, tmp_path):
    ratios = division_volumes(data, tmp_path)["ratio"]
    assert ratios.between(0.9, 1.1).all(), ratios


def test_labels_carried_between_real_mice_overlap_as_well_as_with_ants(data, tmp_path):
    assert mri_pair(data, tmp_path, 4, 1, peers=None)["dice"] >= 0.877  # SyN on this pair.
