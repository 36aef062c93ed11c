import tempfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import downscale_local_mean

from plaquemap.core import resampling, sharding
from plaquemap.core.geometry import Box, Grid
from plaquemap.core.resampling import coarsen, read_resampled, stream_resampled

shapes = st.tuples(*[st.integers(4, 20)] * 3)
voxels = st.tuples(*[st.sampled_from([0.8, 1.0, 1.62, 2.0, 4.0, 5.0, 7.5])] * 3)


class ArraySource:
    def __init__(self, array, slow_axis=0, read_unit=(1, 1, 1)):
        self.array, self.shape = array, array.shape
        self.slow_axis, self.read_unit = slow_axis, read_unit
        self.times_read = np.zeros(array.shape, int)

    def read(self, box):
        self.times_read[box.slices] += 1
        return self.array[box.slices]


def noise(shape):
    return np.random.default_rng(0).integers(0, 4000, shape).astype(np.uint16)


@pytest.mark.parametrize("slow_axis", range(3))
def test_shrinking_averages_and_reads_each_voxel_once(slow_axis, monkeypatch):
    monkeypatch.setattr(resampling, "_VOXELS_PER_READ", 200)
    source = ArraySource(noise((12, 24, 20)), slow_axis, (2, 5, 3))
    grid = Grid(source.shape, (2.0, 1.0, 2.0))
    shrunk = read_resampled(source, grid, grid.resampled((4.0, 4.0, 4.0)))
    assert shrunk == pytest.approx(downscale_local_mean(source.array, (2, 4, 2)), rel=1e-5)
    assert (source.times_read == 1).all()


@given(voxels, st.integers(0, 2))
def test_a_spot_stays_in_its_place(voxel_um, slow_axis):
    grid = Grid(tuple(int(90 / v) for v in voxel_um), voxel_um)
    centre = np.array([41.3, 45.1, 43.7])
    squared = ((grid.to_um(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre) ** 2).sum(-1)
    target = grid.resampled((4.0, 4.0, 4.0))
    spot = read_resampled(ArraySource(np.exp(-squared / 128), slow_axis), grid, target)
    found = [np.average(axis, weights=spot) for axis in np.indices(spot.shape)]
    assert target.to_um(found) == pytest.approx(centre, abs=0.1)


@given(shapes, voxels, shapes)
def test_boxes_add_up_to_the_whole(shape, voxel_um, unit):
    source, grid = ArraySource(noise(shape)), Grid(shape, voxel_um)
    target = grid.resampled((4.0, 4.0, 4.0))
    whole = read_resampled(source, grid, target)
    for box in Box.of(target.shape).split(unit):
        assert np.array_equal(read_resampled(source, grid, target, box), whole[box.slices])


@given(shapes, st.integers(1, 8))
def test_coarsening_averages_only_the_voxels_that_exist(shape, factor):
    image = noise(shape)
    means = [image[box.slices].mean() for box in Box.of(shape).split((factor,) * 3)]
    assert coarsen(image, factor).ravel() == pytest.approx(means, rel=1e-5)


@pytest.mark.parametrize("slow_axis", range(3))
@pytest.mark.parametrize("memory", [2**28, 1])
def test_shards_are_the_same_through_memory_and_through_disk(slow_axis, memory, monkeypatch):
    monkeypatch.setattr(sharding, "_SLAB_BYTES", memory)
    source, box = ArraySource(noise((19, 30, 27)), slow_axis), Box((4, 8, 0), (19, 30, 27))
    grid = Grid(source.shape, (4.0, 4.0, 4.0))
    planes = stream_resampled(source, grid, grid, box)
    shards = dict(
        sharding.cut_shards(
            planes, slow_axis, box, (4, 8, 8), source.array.dtype, tempfile.TemporaryFile
        )
    )
    assert set(shards) == set(box.split((4, 8, 8)))
    assert all(np.array_equal(data, source.array[part.slices]) for part, data in shards.items())
