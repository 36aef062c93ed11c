import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from plaquemap.core.errors import InputError
from plaquemap.core.placement import Placement
from plaquemap.registration.greedy.kernels import blur, interpolate
from plaquemap.registration.slices import Picture, Warp, register_slices
from plaquemap.simulate.blockface.cutting import similarity

SIDE = 120


def anatomy(seed):
    """An even oval, so that only what is inside tells how it lies."""
    y, x = np.indices((SIDE, SIDE)) - SIDE / 2
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=y.shape), 3)
    return Picture(np.tanh(20 * noise), np.hypot(y / 36, x / 46) < 1, (10, 10))


def mounted(target, degrees, mirrored):
    """Shrunk by 35%, bent, in the opposite contrast and on other pixels, with the true mapping."""
    pose = similarity(degrees, 1 / 0.65, (600, 600)) @ np.diag([1, -1 if mirrored else 1, 1])

    def truth(points):
        return Warp(pose)(points - 450) + 18 * np.sin(points[:, ::-1] / 110)

    points = np.indices((150, 180)).reshape(2, -1).T * (6.0, 5.0)
    image, mask = (
        ndimage.map_coordinates(a * 1.0, truth(points).T / 10, order=1).reshape(150, 180)
        for a in (target.image, target.mask)
    )
    return Picture(-image, mask > 0.5, (6.0, 5.0)), truth


@pytest.mark.parametrize(("degrees", "mirrored"), [(0, True), (77, False), (200, True)])
def test_a_section_is_found_from_any_rotation_and_either_side(degrees, mirrored):
    target = anatomy(0)
    section, truth = mounted(target, degrees, mirrored)
    fit, points = register_slices(section, target), section.tissue_um.T[::20]
    assert fit.mirrored == mirrored
    assert np.median(np.linalg.norm(fit.warp(points) - truth(points), axis=1)) < 5
    assert np.abs(fit.warp.inverse()(fit.warp(points)) - points).max() < 1
    assert np.array_equal(Warp.from_arrays(fit.warp.to_arrays())(points), fit.warp(points))


def test_a_lost_piece_is_not_stretched_over():
    target = anatomy(1)
    section, truth = mounted(target, 30, False)
    section.mask[:, 120:] = False
    fit, points = register_slices(section, target), section.tissue_um.T[::20]
    assert np.quantile(np.linalg.norm(fit.warp(points) - truth(points), axis=1), 0.9) < 15


def test_landmarks_place_a_section_that_shows_no_anatomy():
    target = anatomy(0)
    section, truth = mounted(target, 200, True)
    section.image[:] = 1
    clicks = np.array([[300, 300], [300, 600], [600, 600], [600, 350], [450, 450.0]])
    fit = register_slices(section, target, landmarks=np.stack([clicks, truth(clicks)], axis=1))
    assert fit.mirrored
    assert np.abs(fit.warp(clicks) - truth(clicks)).max() < 12
    with pytest.raises(InputError, match="not along one line"):
        register_slices(section, target, landmarks=np.stack([clicks[::2]] * 2, axis=1))


@given(st.lists(st.integers(2, 9), min_size=2, max_size=3), st.integers(0, 99))
def test_the_kernels_are_scipys(shape, seed):
    rng = np.random.default_rng(seed)
    image = rng.random(shape, np.float32)
    at = rng.uniform(-2, 10, (len(shape), 4, 5)).astype(np.float32)
    expected = ndimage.map_coordinates(image, at, order=1, mode="nearest")
    assert interpolate(image[None], at)[0] == pytest.approx(expected, abs=0.04)
    expected = ndimage.gaussian_filter(image, 1.2, mode="nearest", radius=3)
    assert blur(image, 1.2) == pytest.approx(expected, abs=1e-5)


def test_a_placement_keeps_what_it_was_sampled_from():
    def place(points):
        return points[:, ::-1] * (2, -3, 1.5) + 5 * np.sin(points[:, 1:2] / 300)

    placement = Placement.from_arrays(Placement.sampled(place, (900, 1400), 50).to_arrays())
    points = np.random.default_rng(0).uniform((-50, 0, 0), (50, 900, 1400), (99, 3))
    assert placement(points[:, 1:], points[:, 0]) == pytest.approx(place(points), abs=0.01)
    assert placement.volume_scale(points[:, 1:]) == pytest.approx(9, rel=0.01)
