import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import regionprops

from plaquemap.core.geometry import Grid
from plaquemap.measurement.objects import imaged_tissue, measure_objects
from plaquemap.measurement.scoring import match_objects
from plaquemap.measurement.sums import add_blocks, sum_block

GRID = Grid((41, 62, 83), (4.0, 4.0, 4.0), (1.0, 1.5, -0.5))
Z, Y, X = np.indices(GRID.shape)


def measure(labels, image=X + Y, pieces=3, grid=GRID):
    points = np.array(np.nonzero(labels))
    blocks = []
    for part in np.array_split(points, pieces, axis=1):
        cells = np.ravel_multi_index(tuple(part // 4), GRID.coarsened(4).shape)
        ids, values = labels[tuple(part)].astype(np.uint32), image[tuple(part)]
        blocks.append(sum_block(ids, part, values, np.full(len(ids), 204, np.uint8), cells))
    return measure_objects("plaque", add_blocks(blocks), grid)


def blobs():
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=GRID.shape), 2)
    return ndimage.label(smooth > 2 * smooth.std())[0]


def test_measures_agree_with_scikit_image():
    found, expected = measure(blobs()), regionprops(blobs(), X + Y, spacing=GRID.voxel_um)
    objects = found.objects
    assert objects[["z_um", "y_um", "x_um"]].to_numpy() == pytest.approx(
        np.add([region.centroid for region in expected], GRID.origin_um)
    )
    for ours, theirs in {
        "volume_um3": "area",
        "diameter_um": "equivalent_diameter_area",
        "mean_intensity": "intensity_mean",
        "max_intensity": "intensity_max",
    }.items():
        assert list(objects[ours]) == pytest.approx([region[theirs] for region in expected])
    assert list(objects["score"]) == pytest.approx([0.8] * len(expected))
    assert list(found.footprints.groupby("id")["volume_um3"].sum()) == list(objects["volume_um3"])


@pytest.mark.parametrize(
    ("shape", "is_vessel"),
    [
        (np.hypot(Z - 20, (Y - X + 10) / 1.41) < 2.5, True),
        (np.hypot(Z - 20, np.hypot(Y - 31, X - 40) - 22) < 2, True),
        (np.hypot(Z - 20, np.hypot(Y - 31, X - 40)) < 18, False),
        (np.hypot((Z - 20) / 2, np.hypot(Y - 31, X - 40)) < 8, False),
    ],
    ids=["straight tube", "loop", "ball", "plaque smeared in z"],
)
def test_tubes_are_flagged_and_plaques_are_not(shape, is_vessel):
    assert measure(shape.astype(int)).objects["vessel_shaped"].tolist() == [is_vessel]


def test_tissue_stops_at_the_images_edge_and_includes_deposits():
    found, shape = measure(blobs()), GRID.coarsened(4).shape
    assert imaged_tissue(np.ones(shape, bool), [found], GRID, 4).sum() * 64 == pytest.approx(X.size)
    bare = imaged_tissue(np.zeros(shape, bool), [found], GRID, 4)
    assert bare.sum() * 64 == pytest.approx(np.count_nonzero(blobs()))


def test_a_merged_or_split_object_is_matched_only_once():
    true = np.array([[[1, 1, 2, 2, 0, 3, 3, 3, 3, 0, 0, 4]]])
    found = np.array([[[5, 5, 5, 5, 0, 1, 1, 2, 2, 0, 9, 0]]])
    score = match_objects(found, true)
    assert (score.true_count, score.found_count, score.matched_count, score.f1) == (4, 4, 2, 0.5)


def test_a_ball_is_round_in_anisotropic_voxels():
    grid = Grid(GRID.shape, (6.0, 1.5, 1.5))
    ball = (6 * (Z - 20)) ** 2 + (1.5 * (Y - 30)) ** 2 + (1.5 * (X - 40)) ** 2 < 40**2
    (found,) = measure(ball, grid=grid).objects.itertuples()
    assert (found.length_um, found.diameter_um) == pytest.approx((80, 80), rel=0.02)
    assert found.elongation == pytest.approx(1, abs=0.02)
