import numpy as np
import pytest
from scipy import ndimage

from plaquemap.core.geometry import Grid
from plaquemap.statistics.adaptive import guided_filter
from plaquemap.statistics.bootstrap import best_kernel, bootstrap_curve, bootstrap_error
from plaquemap.statistics.cohort import Burden
from plaquemap.statistics.smoothing import blur, gaussian, over_tissue, voronoi

VOXEL = (90.0, 90.0, 90.0)


def animals_at(rate, count, seed):
    loads = np.random.default_rng(seed).poisson(rate, (count, *rate.shape)).astype(np.float32) / 100
    return [Burden(load, np.ones_like(load)) for load in loads]


def test_blur_is_scipys_gaussian():
    image = np.random.default_rng(0).random((9, 150, 70), np.float32)
    expected = ndimage.gaussian_filter(image, (0.7, 20, 2), mode="constant")
    assert blur(image, (0.7, 20, 2)) == pytest.approx(expected, abs=1e-5)


def test_an_even_burden_stays_even_up_to_edges_and_gaps():
    coverage = np.random.default_rng(1).random((10, 20, 20), np.float32)
    coverage[:, :, 12:] = coverage[4:6] = 0
    even, tissue = Burden(coverage * 0.02, coverage), coverage > 0
    assert over_tissue(gaussian(even, VOXEL, 300))[tissue] == pytest.approx(0.02, rel=1e-4)
    assert over_tissue(voronoi(even, VOXEL))[tissue] == pytest.approx(0.02, rel=1e-4)
    filtered = guided_filter(even, VOXEL, 300)(Burden(even.load[tissue], coverage[tissue]))
    assert over_tissue(filtered) == pytest.approx(0.02, rel=1e-4)


def test_each_plaque_is_spread_over_the_tissue_nearest_to_it():
    load = np.zeros((1, 1, 10), np.float32)
    load[0, 0, [0, 1, 6]] = 0.1, 0.3, 0.3
    spread = over_tissue(voronoi(Burden(load, np.ones_like(load)), VOXEL))
    assert spread.ravel() == pytest.approx([0.1] * 4 + [0.05] * 6)


def test_the_bootstrap_error_is_equation_2_by_resampling():
    animals = animals_at(np.full((1, 12, 12), 0.5), 5, seed=2)
    raw = np.array([own.load.ravel() for own in animals])
    smooth = np.array([over_tissue(gaussian(own, VOXEL, 50)).ravel() for own in animals])
    samples = np.random.default_rng(3).integers(5, size=(6000, 5))
    means = smooth[samples].mean(axis=1)
    errors = [np.mean((means[(samples != j).all(axis=1)] - raw[j]) ** 2) for j in range(5)]
    assert bootstrap_error(animals, VOXEL, 50) == pytest.approx(np.mean(errors), rel=0.003)


@pytest.mark.parametrize("basal", [0.005, 0.1])
def test_the_bootstrap_chooses_the_best_kernel_or_the_next(basal):
    rate = np.full((1, 96, 96), basal)
    rate[0, 30:60, 30:60] *= 8
    animals = animals_at(rate, 10, seed=4)
    curve = bootstrap_curve(animals, Grid(rate.shape, VOXEL))
    mean = Burden(np.mean([own.load for own in animals], axis=0), animals[0].coverage)
    kernels = curve["kernel_um"]
    errors = [np.mean((over_tissue(gaussian(mean, VOXEL, k)) - rate / 100) ** 2) for k in kernels]
    assert 0.7 < best_kernel(curve) / kernels[np.argmin(errors)] < 1.42


def test_adaptive_smoothing_beats_every_gaussian_on_a_disk():
    rate = np.where(np.hypot(*np.ogrid[-48:48, -48:48]) < 20, 2.0, 0.2)[None]
    (everyone,) = animals_at(rate, 1, seed=5)
    filtered = guided_filter(everyone, VOXEL, 270)(
        Burden(everyone.load.ravel(), everyone.coverage.ravel())
    )
    plain = [over_tissue(gaussian(everyone, VOXEL, k)).ravel() for k in (90, 180, 270, 360)]
    errors = np.abs(np.array([over_tissue(filtered), *plain]) - rate.ravel() / 100).mean(axis=1)
    assert errors[0] < 0.8 * errors[1:].min()
