from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plaquemap.core.geometry import Box
from plaquemap.core.source import ArraySource
from plaquemap.simulate.tiles import cut_tiles
from plaquemap.stitching.flat_field import measure_flat_field
from plaquemap.stitching.mosaic import Mosaic
from plaquemap.stitching.solving import align
from plaquemap.stitching.stripes import destripe
from tests.stitching.tiled import sources, tissue, whole

IMAGE = tissue((1, 300, 300))


def departure(mosaic, tiles, expected):
    """The largest relative error of the fused image, where it was imaged."""
    start = tiles.truth.min(axis=0).astype(int)
    truth = expected[tuple(map(slice, start, start + mosaic.shape, strict=True))]
    return np.abs(whole(mosaic) / truth - 1)[mosaic.imaged(Box.of(mosaic.shape))].max()


def corrected(tiles):
    solution = align(sources(tiles), tiles.stage)
    flat_field = measure_flat_field(sources(tiles), solution)
    return Mosaic(sources(tiles), solution.positions, flat_field)


def test_clean_tiles_fuse_to_the_image_that_they_were_cut_from():
    tiles = cut_tiles(IMAGE, (3, 3), vignetting=0, noise=0, whole_voxels=True)
    assert departure(corrected(tiles), tiles, IMAGE) == 0


@pytest.mark.parametrize("dark", [0, 400])
def test_shading_is_removed_and_anatomy_is_kept(dark):
    tiles = cut_tiles(IMAGE, (3, 3), vignetting=0.4, noise=0, dark=dark, whole_voxels=True)
    assert departure(Mosaic(sources(tiles), tiles.truth), tiles, IMAGE + dark) > 0.25
    assert departure(corrected(tiles), tiles, IMAGE + dark) < 0.05


def test_a_cameras_gain_and_offset_pass_through():
    tiles = cut_tiles(IMAGE.astype(np.float32), (2, 2))
    plain = corrected(tiles)
    raised = corrected(replace(tiles, images=[3 * image + 500 for image in tiles.images]))
    imaged = plain.imaged(Box.of(plain.shape))
    assert np.allclose(whole(raised)[imaged], 3 * whole(plain)[imaged] + 500, rtol=1e-3)


def test_a_step_in_brightness_is_spread_over_the_overlap():
    tiles = [ArraySource(np.full((1, 40, 60), level, np.uint16)) for level in (1000, 1200)]
    row = whole(Mosaic(tiles, np.array([(0, 0, 0), (0, 0, 40.0)])))[0, 20].astype(int)
    assert (row[0], row[-1]) == (1000, 1200)
    assert np.diff(row).min() >= 0 and np.diff(row).max() <= 10


def test_zeros_stay_zeros_and_padding_is_not_averaged_in():
    images = np.full((2, 1, 20, 30), 500, np.uint16)
    images[0, 0, 5:9, 5:] = 0
    tiles, positions = [*map(ArraySource, images)], np.array([(0, 0, 0), (0, 0, 20.0)])
    shading = np.array([100, 0, 0, 0.2, 0.2, 0, 0, 0, 0])
    assert not whole(Mosaic(tiles, positions, shading))[0, 5:9, 5:20].any()
    padded = Mosaic(tiles, positions, padded=True)
    assert (whole(padded)[0, 5:9, 20:] == 500).all()
    assert np.array_equal(padded.imaged(Box.of(padded.shape)), whole(padded) > 0)


SMALL = cut_tiles(tissue((9, 60, 60)), (2, 2), jitter=1.5)


@given(st.tuples(*[st.integers(low, 60) for low in (2, 17, 17)]), st.sampled_from([None, "y"]))
def test_the_box_that_is_read_does_not_show(unit, stripes):
    shading = np.array([100, 0.1, 0, -0.2, -0.2, 0.05, 0, 0, 0])
    mosaic = Mosaic(sources(SMALL), SMALL.truth, shading, stripes)
    box = list(Box.of(mosaic.shape).split(unit))[-1]
    assert np.array_equal(mosaic.read(box), whole(mosaic)[box.slices])


@pytest.mark.parametrize("along", ["x", "y"])
def test_destriping_removes_shadows_and_keeps_plaques(along):
    random = np.random.default_rng(0)
    clean = random.normal(1000, 10, (200, 400))
    plaque = np.hypot(*np.ogrid[-100:100, -200:200]) < 12
    clean[plaque] *= 5
    striped = 100 + clean * random.uniform(0.7, 1.3, (200, 1))
    turn = np.asarray if along == "x" else np.transpose
    ratio = (turn(destripe(turn(striped), along, 100)) - 100) / clean
    assert ratio.std() < 0.25 * ((striped - 100) / clean).std()
    assert ratio[plaque].mean() == pytest.approx(ratio[88:112, 240:].mean(), rel=0.01)
