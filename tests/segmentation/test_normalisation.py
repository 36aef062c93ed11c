import numpy as np
import pytest
from scipy import ndimage

from plaquemap.core.geometry import Box
from plaquemap.core.resampling import coarsen
from plaquemap.segmentation import normalisation

SHAPE = (96, 128, 160)
WHOLE = Box.of(SHAPE)
NOISE = np.random.default_rng(0).standard_normal(SHAPE, np.float32)


def background_of(image, tissue=None):
    share = coarsen(np.ones(SHAPE) if tissue is None else tissue, normalisation.PATCH)
    return normalisation.settle_background(normalisation.measure_patches(image), share, 1e-6)


def in_deviations(image, tissue=None):
    cells = normalisation.normalise(image, WHOLE, background_of(image, tissue))
    return normalisation.decode(normalisation.unfold(cells))


def test_gain_and_offset_cancel():
    changed, plain = in_deviations(37 * NOISE + 9000), in_deviations(NOISE)
    # A rounding error can tip a voxel into the next code.
    assert np.mean(changed != plain) < 1e-3
    assert np.abs(np.arcsinh(changed) - np.arcsinh(plain)).max() < 1.01 * normalisation.CODE_STEP


def test_the_codes_are_the_asinh_of_the_mirrored_image():
    image = np.sinh(np.random.default_rng(2).uniform(-2.9, 9.7, (11, 21, 30))).astype(np.float32)
    unit = normalisation.Background(*np.arange(2, dtype=np.float32).reshape(2, 1, 1, 1))
    window = Box.of((32, 32, 32))
    codes = normalisation.unfold(normalisation.normalise(image, window, unit))
    expected = np.pad(image, (0, 32), "symmetric")[window.slices]
    error = np.arcsinh(normalisation.decode(codes)) - np.arcsinh(expected)
    assert np.abs(error).max() < 0.6 * normalisation.CODE_STEP


def test_empty_tissue_is_noise_of_one_deviation_however_it_is_lit():
    light = np.linspace(300, 600, SHAPE[2], dtype=np.float32)
    values = in_deviations(light + NOISE * np.sqrt(light))[..., 16:-16]
    # The light rises by 14 deviations. The lower quartile lags it by a quarter of a patch.
    lag = normalisation.PATCH / 4 * (light[1] - light[0]) / np.sqrt(light[16:-16])
    assert np.abs(values.mean(axis=(0, 1)) - lag).max() < 0.3
    assert values.std(axis=(0, 1)) == pytest.approx(1, abs=0.1)


def test_a_heavy_burden_does_not_dim_the_plaques():
    smooth = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=SHAPE), 4)
    plaques = smooth > np.quantile(smooth, 0.85)
    plaques[20:70, 40:90, 50:100] = True
    assert in_deviations(NOISE + 30 * plaques)[plaques].mean() == pytest.approx(30, rel=0.04)


def test_the_surround_does_not_brighten_the_rim():
    tissue = np.zeros(SHAPE, bool)
    tissue[:, 50:] = True
    assert abs(in_deviations(NOISE + 50 * tissue, tissue)[:, 50:60].mean()) < 0.3


def test_a_voxel_is_normalised_alike_in_any_window():
    image = NOISE * np.linspace(1, 3, SHAPE[2], dtype=np.float32)
    background, box = background_of(image), Box((16, 48, 8), (80, 112, 152))
    whole = normalisation.normalise(image, WHOLE, background)
    part = normalisation.normalise(image[box.slices], box, background)
    assert np.array_equal(part, whole[box.coarsened(4).slices])


def test_steady_noise_ignores_a_steep_layer_but_follows_the_brain():
    noise = np.broadcast_to(np.linspace(10, 20, 40, dtype="f4"), (12, 12, 40))
    layered = noise.copy()
    layered[4:7] *= 3
    steady = normalisation.steady_noise(normalisation.Background(0 * noise, layered))
    assert steady.noise == pytest.approx(noise, rel=0.06)


def test_a_mosaics_ragged_face_is_not_taken_for_noise():
    image = np.random.default_rng(0).normal(600, 30, (32, 32, 64)).astype(np.uint16)
    clean = normalisation.measure_patches(image)
    image[:6] = 0
    ragged = normalisation.measure_patches(image, padded=True)
    assert ragged.noise == pytest.approx(clean.noise, rel=0.05)
    assert ragged.level == pytest.approx(clean.level, abs=2)
