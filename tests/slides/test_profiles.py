"""Profiles are those of the whole mask, however it is cut."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage import measure

from plaquemap.core.geometry import Box
from plaquemap.core.series import plane_grid
from plaquemap.measurement.profiles import measure_profiles
from plaquemap.segmentation.profiles import find_pieces, join_pieces

SHAPE = (23, 31)


@given(st.integers(0, 999), st.floats(0, 0.7), st.integers(1, 23), st.integers(3, 31))
def test_blocks_join_to_scikit_images_labels_and_measures(seed, share, height, width):
    rng = np.random.default_rng(seed)
    marked = rng.random(SHAPE) < share
    scores, rgb = rng.integers(0, 256, SHAPE, np.uint8), rng.integers(0, 256, (*SHAPE, 3), np.uint8)
    blocks = list(Box.of((1, *SHAPE)).split((1, height, width)))
    parts = [block.slices[1:] for block in blocks]
    found = [
        find_pieces(marked[part].copy(), scores[part], rgb[part], block, SHAPE[1])
        for block, part in zip(blocks, parts, strict=True)
    ]
    joined = join_pieces(blocks, [table if labels.any() else {} for labels, table in found])
    whole = np.zeros(SHAPE, int)
    for part, (labels, _), ids in zip(parts, found, joined.ids, strict=True):
        whole[part] = ids[labels]
    np.testing.assert_array_equal(whole, measure.label(marked))

    table = measure_profiles(joined.totals, plane_grid(SHAPE, (2, 2)))
    regions = measure.regionprops(whole, np.dstack([rgb.mean(axis=2), scores / 255]), spacing=2)
    expected = [(*r.centroid, r.area, r.intensity_mean[0], r.intensity_max[1]) for r in regions]
    ours = table[["y_um", "x_um", "area_um2", "mean_intensity", "score"]]
    np.testing.assert_allclose(ours, np.reshape(expected, (-1, 5)), rtol=1e-6)
