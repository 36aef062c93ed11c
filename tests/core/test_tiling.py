import math

from hypothesis import given
from hypothesis import strategies as st

from plaquemap.core.geometry import Box, Grid
from plaquemap.core.levels import overview_level, working_grid
from plaquemap.core.tiling import Tiling

shapes = st.tuples(*[st.integers(2, 900)] * 3)


@given(shapes, st.none() | shapes)
def test_blocks_group_the_same_tiles_whatever_their_size(shape, wanted):
    tiling, whole = Tiling.of(shape), Box.of(shape)
    grouped = [c for block in whole.split(tiling.block_shape(wanted)) for c in tiling.cores(block)]
    assert set(grouped) == set(tiling.cores(whole))
    assert sum(math.prod(core.shape) for core in grouped) == math.prod(shape)


@given(shapes)
def test_every_core_has_context_wherever_there_is_image(shape):
    tiling = Tiling.of(shape)
    for core in tiling.cores(Box.of(shape)):
        window, needed = tiling.window_of(core), core.grown(8).clipped(Box.of(shape))
        assert window.shape == tiling.window
        assert needed.clipped(window) == needed
        assert all(start % 4 == 0 and start >= 0 for start in window.start)


@given(st.tuples(*[st.integers(2, 12_000)] * 3))
def test_the_overview_is_bounded_however_large_the_sample(shape):
    grid = Grid(shape, (4.0, 4.0, 4.0))
    assert math.prod(grid.coarsened(2 ** overview_level(grid)).shape) <= 2**26


def test_an_image_too_coarse_for_plaques_is_not_blown_up():
    assert working_grid(Grid((270, 193, 271), (50.0, 40.0, 40.0))).voxel_um == (40, 40, 40)
    assert working_grid(Grid((270, 193, 271), (6.0, 6.5, 6.5))).voxel_um == (4, 4, 4)
