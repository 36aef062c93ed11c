import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage

from plaquemap.core.geometry import Grid, Volume
from plaquemap.measurement.depth import depth_below_surface
from plaquemap.measurement.quantify import quantify
from tests.measurement.scene import findings_from

GRID = Grid((120, 40, 40), (5.0, 5.0, 5.0))
OVERVIEW = GRID.coarsened(4)


def block(surface_plane):
    """Tissue from one overview plane on. The field of view cuts its other five faces."""
    shares = np.ones(OVERVIEW.shape, np.float32)
    shares[:surface_plane] = 0
    return Volume(shares, OVERVIEW)


def test_a_face_cut_by_the_field_of_view_is_no_surface():
    tissue = block(5)
    tissue.data[:, -1] *= 0.25  # Three quarters of these voxels lie beyond the image.
    tissue.data[20, 5, 5] = 0  # An enclosed hole.
    expected = np.maximum(np.arange(30) * 20 - 90, 0)[:, None, None]
    np.testing.assert_allclose(depth_below_surface(tissue), np.broadcast_to(expected, (30, 10, 10)))


@given(st.integers(0, 1000), st.booleans())
def test_depth_agrees_with_scipy(seed, transposed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(14, 17, 20)), 1.5)
    mask = noise > np.quantile(noise, 0.2)
    mask[0, 0, 0] = False
    mask = mask.T if transposed else mask
    depth = depth_below_surface(Volume(mask.astype(np.float32), Grid(mask.shape, (16.0,) * 3)))
    expected = ndimage.distance_transform_edt(ndimage.binary_fill_holes(mask), 16) - 8
    np.testing.assert_allclose(depth, expected.clip(min=0), rtol=1e-5)


def test_a_stain_that_stops_at_200_um_shows_in_the_profile():
    labels = np.zeros(GRID.shape, np.uint32)
    labels[24:28, :4, :4] = 1
    labels[38:48, 8:12, 8:12] = 5  # Vessel-shaped, with a fifth of it above 100 µm.
    quantities = quantify([findings_from(labels, GRID)], block(5))
    depth = quantities.depth
    assert depth["depth_from_um"].tolist() == [0, 100, 200, 300, 400]
    assert depth["tissue_volume_mm3"].tolist() == approx([0.004] * 5)
    assert depth["count"].tolist() == [1, 1, 0, 0, 0]
    assert depth["load_percent"].tolist() == approx([0.3, 0.4, 0, 0, 0])
    assert depth["load_without_vessels_percent"].tolist() == approx([0.2, 0, 0, 0, 0])
    assert quantities.objects["depth_um"].tolist() == [30, 110]
    [whole] = quantities.summary.to_dict("records")
    assert (whole["count"], whole["load_percent"], whole["density_per_mm3"]) == approx(
        (2, 0.14, 100)
    )
    assert quantities.regions is None and "region_id" not in quantities.objects


@pytest.mark.parametrize("count", [0, 1])
def test_without_a_surface_depth_is_unknown_and_the_totals_remain(count):
    labels = np.zeros(GRID.shape, np.uint32)
    labels[:2, :2, :2] = count
    quantities = quantify([findings_from(labels, GRID)], block(0))
    [layer] = quantities.depth.to_dict("records")
    assert np.isnan(layer["depth_from_um"]) and quantities.objects["depth_um"].isna().all()
    assert (layer["count"], layer["tissue_volume_mm3"]) == approx((count, 0.024))


def test_an_image_without_tissue_has_no_load():
    quantities = quantify([findings_from(np.zeros(GRID.shape, np.uint32), GRID)], block(30))
    assert quantities.depth.empty
    assert quantities.summary[["count", "load_percent"]].isna().all(axis=None)
