import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage
from scipy.spatial.transform import Rotation

from plaquemap.core.alignment import Mapping
from plaquemap.core.atlas import LEFT, RIGHT
from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.orientation import ALL_ORIENTATIONS, reorient, reorient_volume
from plaquemap.measurement.atlas_maps import map_coverage, map_load
from plaquemap.measurement.quantify import quantify
from tests.measurement.scene import (
    affine_alignment,
    carry,
    findings_from,
    make_scene,
    positions_um,
    small_atlas,
)

OVERVIEW = Grid((24, 24, 24), (16.0, 16.0, 16.0), (-184.0,) * 3)


def target_grid(voxel_um, extent_um=900):
    n = round(extent_um / voxel_um)
    return Grid((n, n, n), (voxel_um,) * 3, (-voxel_um * (n - 1) / 2 + 1.3,) * 3)


def footprints(shares):
    cells = np.flatnonzero(shares)
    return pd.DataFrame({"cell": cells, "volume_um3": shares.flat[cells] * OVERVIEW.voxel_um3})


def turned(degrees, scale=1.0):
    return affine_alignment(scale * Rotation.from_euler("zyx", degrees, degrees=True).as_matrix())


def warped(mapping, seed):
    field = np.random.default_rng(seed).normal(0, 8, (3, 4, 5, 6))
    return Mapping(mapping.affine, field, Grid((4, 5, 6), (110.0, 90.0, 70.0), (-170.0,) * 3))


@given(
    st.floats(9, 120),
    st.tuples(*[st.floats(-180, 180)] * 3),
    st.floats(0.7, 1.3),
    st.integers(0, 24**3 - 1),
)
def test_even_one_deposit_keeps_its_volume_and_place(voxel_um, degrees, scale, cell):
    shares = np.zeros(OVERVIEW.shape)
    shares.flat[cell] = 0.3
    target, mapping = target_grid(voxel_um, 1100), turned(degrees, scale).to_target
    load = map_load(footprints(shares), OVERVIEW, target, mapping)
    assert load.sum() * target.voxel_um3 == approx(0.3 * 16**3 * scale**3, rel=1e-4)
    where = np.argwhere(load)
    centre = target.to_um(np.average(where, axis=0, weights=load[tuple(where.T)]))
    assert centre == approx(mapping(positions_um(OVERVIEW)[[cell]])[0], abs=voxel_um / 2 + 1e-3)


@pytest.mark.parametrize("voxel_um", [7.0, 12.5, 16.0, 25.0, 39.0, 70.0])
@pytest.mark.parametrize(("degrees", "tolerance"), [((0, 0, 0), 1e-4), ((12, -9, 7), 0.08)])
def test_an_even_load_stays_even_at_any_atlas_resolution(voxel_um, degrees, tolerance):
    even = footprints(np.full(OVERVIEW.shape, 0.1))
    load = map_load(even, OVERVIEW, target_grid(voxel_um, 240), turned(degrees, 1.1).to_target)
    np.testing.assert_allclose(load, 0.1, rtol=tolerance)


def test_local_stretching_does_not_change_the_load():
    mapping = warped(turned((0, 0, 0)).to_target, seed=1)
    even = footprints(np.full(OVERVIEW.shape, 0.1))
    load = map_load(even, OVERVIEW, target_grid(40.0, 280), mapping)
    np.testing.assert_allclose(load, 0.1, rtol=0.05)


@pytest.mark.parametrize("voxel_um", [25.0, 64.0, 200.0])
def test_coverage_of_a_coarse_atlas_is_an_average_and_not_a_sample(voxel_um):
    stripes = np.ones(OVERVIEW.shape, np.float32)
    stripes[::2] = 0
    target = target_grid(voxel_um)
    coverage = map_coverage(Volume(stripes, OVERVIEW), target, turned((0, 0, 0)).to_sample)

    def overlaps(axis):
        ours, theirs = (
            g.to_um(np.arange(g.shape[0])[:, None])[:, axis] for g in (target, OVERVIEW)
        )
        gaps = np.abs(ours[:, None] - theirs)
        return np.clip((voxel_um + 16) / 2 - gaps, 0, 16) / voxel_um

    exact = np.einsum("ai,bj,ck,ijk->abc", *map(overlaps, range(3)), stripes, optimize=True)
    np.testing.assert_allclose(coverage, exact, atol=0.3 * 16 / voxel_um)
    # Interpolation can move a border by a quarter of a voxel: 1% of this image, on each axis.
    assert coverage.sum() == approx(exact.sum(), rel=0.03)


def test_coverage_follows_the_warp_point_by_point():
    shares = np.random.default_rng(0).random(OVERVIEW.shape, np.float32)
    target = Grid((30, 34, 38), (14.0, 13.0, 12.0), (-210.0,) * 3)
    mapping = warped(turned((20, 95, -10)).to_sample, seed=2)
    at = OVERVIEW.to_index(mapping(positions_um(target))).T
    expected = ndimage.map_coordinates(shares, at, order=1, mode="grid-constant")
    coverage = map_coverage(Volume(shares, OVERVIEW), target, mapping)
    np.testing.assert_allclose(coverage.ravel(), expected, atol=1e-5)


def test_load_never_passes_coverage():
    quantities = make_scene(shrink=0.75).quantify()
    load, coverage = quantities.loads["plaque"].data, quantities.coverage.data
    assert load.min() == 0 and (load <= coverage).all() and coverage.max() == 1
    assert load.sum() * (16 * 0.75) ** 3 == approx(quantities.objects["volume_um3"].sum(), rel=1e-3)


@pytest.mark.parametrize("code", ALL_ORIENTATIONS)
def test_a_left_deposit_is_left_in_every_output(code):
    atlas = small_atlas()
    fine = np.zeros(np.multiply(atlas.grid.shape, 4), np.uint32)
    fine[80:84, 32:36, 72:76] = 1
    brain, to_sample = reorient_volume(Volume(atlas.template, atlas.grid, "asr"), code)
    to_atlas = np.linalg.inv(to_sample)
    carried = carry(atlas, affine_alignment(to_atlas[:3, :3], to_atlas[:3, 3]), brain.grid)
    found = findings_from(reorient(fine, "asr", code), brain.grid.resampled((4.0,) * 3))
    quantities = quantify([found], brain, atlas, carried)
    assert quantities.objects[["acronym", "hemisphere"]].to_numpy().tolist() == [["CM", "left"]]
    assert quantities.regions.query("region_id == 997")["count"].tolist() == [1, 0, 1]
    load = quantities.loads["plaque"].data
    assert [load[atlas.hemispheres == side].sum() for side in (LEFT, RIGHT)] == approx([1, 0])
    np.testing.assert_allclose(quantities.coverage.data, atlas.template, atol=1e-6)
