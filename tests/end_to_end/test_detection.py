"""The shipped model against planted truth and real images. `make bench` has the long versions."""

import numpy as np
import pytest
from scipy import ndimage

from benchmarks import accuracy
from benchmarks.accuracy import MODEL_UM, detect, planted, score_phantoms
from plaquemap.measurement.scoring import match_objects


def test_plaques_from_an_unseen_generator_are_found_and_sized():
    score, volume = score_phantoms(planted(3000 + n, (96, 256, 256), 0.04) for n in range(2))
    assert score.f1 >= 0.92
    assert volume == pytest.approx(1, abs=0.1)


def test_plaques_planted_in_real_tissue_are_found_and_sized(data):
    score, volume = score_phantoms(accuracy.on_real_tissue(3000 + n, data, 0.02) for n in range(3))
    assert score.f1 >= 0.92
    assert volume == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("load", "shape"), [(0.01, (160, 256, 256)), (0.15, (128, 160, 160))])
def test_a_halved_count_or_size_is_recovered(load, shape):
    assert accuracy.recovered_drops([3010], shape, load) == pytest.approx((0, 0), abs=5)


def test_empty_tissue_stays_empty():
    rate, volume_mm3 = accuracy.false_objects_per_mm3(range(3020, 3025), (192, 288, 288))
    assert volume_mm3 > 5
    assert rate < 0.2


@pytest.mark.parametrize("noise", [0, 1, 30])
def test_a_featureless_image_gives_an_empty_table(noise):
    image = np.random.default_rng(0).normal(200, noise, (40, 70, 90)).round().astype(np.uint16)
    assert detect(image, MODEL_UM)[0].empty


@pytest.mark.parametrize(("gain", "offset", "dtype"), [(4, 3000, "u2"), (1e-4, -1, "f4")])
def test_the_cameras_gain_and_offset_do_not_change_the_count(
    phantom, finished, gain, offset, dtype
):
    objects, _ = detect((phantom.image * float(gain) + offset).astype(dtype), MODEL_UM)
    assert len(objects) == pytest.approx(len(finished.objects()), rel=0.005)
    assert objects["volume_um3"].sum() == pytest.approx(
        finished.objects()["volume_um3"].sum(), rel=0.002
    )


def test_eight_bits_are_enough(phantom, finished):
    objects, _ = detect((phantom.image // 12).clip(0, 255).astype(np.uint8), MODEL_UM)
    assert len(objects) == pytest.approx(len(finished.objects()), rel=0.02)


def test_plaques_on_the_surface_are_kept_and_dust_in_the_surround_is_not():
    z, y, x = np.indices((64, 200, 560), sparse=True)
    labels = np.zeros((64, 200, 560), int)
    for label, row in enumerate((30, 80, 130, 170), 1):
        labels[np.hypot(np.hypot(z - 32, y - row), x - 140) < 3 + label] = label
    dust = np.hypot(np.hypot(z - 32, y - 100), x - 220) < 4
    light = np.maximum(100 + 300 * (x < 141), 900 * ((labels > 0) | dust)).astype(np.float32)
    image = np.random.default_rng(0).normal(ndimage.gaussian_filter(light, 0.5), 12)
    score = match_objects(detect(image.astype(np.uint16), MODEL_UM)[1], labels)
    assert (score.found_count, score.matched_count) == (4, 4)


def test_real_marked_cells_are_found(data):
    hits, marked, _, share = accuracy.marked_cells(data)
    assert marked == 56
    assert hits >= 50
    assert share < 0.03


def test_real_autofluorescence_stays_empty(data):
    count, volume_mm3 = accuracy.real_autofluorescence(data)
    assert count / volume_mm3 < 2
