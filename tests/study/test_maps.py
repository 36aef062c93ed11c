"""Streaming a mask gives what holding it whole would."""

import tracemalloc

import cc3d
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from plaquemap import InputError
from plaquemap.core.geometry import Box, Grid
from plaquemap.formats.images import open_image
from plaquemap.measurement.census import Census
from plaquemap.study.maps import Map, bins_over
from tests.study.cohorts import SHAPE, UM, mask, save


@given(st.integers(0, 99), st.tuples(*[st.integers(2, 9)] * 3), st.integers(0, 2))
def test_cutting_does_not_show_in_the_objects(seed, unit, slow):
    values = np.random.default_rng(seed).choice(3, (5, 7, 8), p=[0.8, 0.12, 0.08])
    census = Census(values.shape, slow)
    for box in sorted(Box.of(values.shape).split(unit), key=lambda box: box.start[slow]):
        census.add(box, values[box.slices])
    whole = cc3d.statistics(cc3d.connected_components(values))
    expected = np.column_stack([whole["centroids"], whole["voxel_counts"]])[1:]
    found = np.column_stack(census.objects())
    assert sorted(found.round(4).tolist()) == sorted(expected.astype(float).round(4).tolist())


@pytest.mark.parametrize("suffix", [".tif", ".nii.gz"])
@pytest.mark.parametrize("kind", ["u1", "f4"])
def test_bins_are_the_means_of_their_voxels(tmp_path, suffix, kind):
    marked, grid = mask(0, False), Grid(SHAPE, UM)
    source = open_image(tmp_path / save(tmp_path / f"a{suffix}", (marked * 255).astype(kind)))
    load, objects = Map(source, grid).on(bins_over(grid, 90))
    np.testing.assert_allclose(load, marked.reshape(12, 3, 16, 3, 20, 3).mean((1, 3, 5)), atol=1e-6)
    assert len(objects) == cc3d.connected_components(marked).max()
    assert objects["size"].sum() == pytest.approx(marked.sum() * grid.voxel_um3)


@pytest.mark.parametrize("values", [[0, 2.5, 40], [0, -1, 1], [0, 3, 40]])
def test_percentages_are_not_taken_for_a_mask(tmp_path, values):
    array, grid = np.resize(np.float32(values), (5, 6, 7)), Grid((5, 6, 7), (100.0,) * 3)
    with pytest.raises(InputError, match="divide percentages by 100"):
        Map(open_image(tmp_path / save(tmp_path / "a.tif", array)), grid).on(grid)


def test_a_large_mask_is_never_held(tmp_path):
    shape, plane = (300, 1000, 1000), np.zeros((1000, 1000), np.uint8)
    plane[::100, ::100] = 1
    layout = {"shape": shape, "dtype": "u1", "compression": "zstd"}
    tifffile.imwrite(tmp_path / "a.tif", (plane for _ in range(300)), **layout)
    grid = Grid(shape, (3.0, 3.0, 3.0))
    tracemalloc.start()
    load, objects = Map(open_image(tmp_path / "a.tif"), grid).on(bins_over(grid, 90))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(objects) == 100 and load.mean() == pytest.approx(1e-4, rel=1e-3)
    assert peak < np.prod(shape) / 2
