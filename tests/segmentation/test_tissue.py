import numpy as np
import pytest
import tifffile
from scipy import ndimage

from plaquemap.core.geometry import Grid
from plaquemap.core.tiling import Tiling
from plaquemap.segmentation.tissue import find_tissue, tiles_with_tissue

SHAPE, VOXEL = (70, 90, 80), (16.0, 16.0, 16.0)
RADIUS = np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) / SHAPE - 0.5, axis=-1)
BRAIN = RADIUS < 0.4


def photographed(light, plaques_in=None):
    rng = np.random.default_rng(0)
    image = ndimage.gaussian_filter(light.astype(np.float32), 0.4) + rng.normal(0, 2, SHAPE)
    if plaques_in is not None:
        image += 900 * ndimage.maximum_filter((rng.random(SHAPE) < 0.003) & plaques_in, 2)
    return image


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.01, 0), (7, 5000)])
@pytest.mark.parametrize("plaques", [False, True])
def test_the_outline_ignores_camera_and_burden(gain, offset, plaques):
    image = photographed(100 + 200 * BRAIN, RADIUS < 0.38 if plaques else None)
    assert (find_tissue(gain * image + offset, VOXEL) != BRAIN).sum() < 0.01 * BRAIN.sum()


@pytest.mark.parametrize(
    "light",
    [
        np.full(SHAPE, 300),
        np.broadcast_to(np.linspace(100, 900, SHAPE[2]), SHAPE),
        np.broadcast_to(np.where(np.arange(SHAPE[2]) < 40, 200, 800), SHAPE),
    ],
    ids=["even", "fading", "dim half"],
)
def test_a_crop_from_inside_a_brain_is_all_tissue(light):
    assert find_tissue(photographed(light, np.ones(SHAPE, bool)), VOXEL).all()


def test_a_dim_centre_is_tissue_but_a_blanked_tear_and_dust_are_not():
    image = photographed(100 + 200 * BRAIN - 190 * (RADIUS < 0.12))
    image[2:4, 2:4, 2:4] = 2000
    image[30:40, 60:70, 30:50] = 0
    tissue = find_tissue(image, VOXEL)
    assert tissue[RADIUS < 0.12].all()
    assert not tissue[:8, :8, :8].any()
    assert not tissue[30:40, 60:70, 30:50].any()


def test_a_stitchers_padding_does_not_pass_for_the_surround():
    image = photographed(400 + 200 * BRAIN)
    image[:, :6] = 0
    assert (find_tissue(image, VOXEL) != BRAIN).sum() < 0.01 * BRAIN.sum()


def test_a_real_brain_has_the_volume_that_brainreg_found(data):
    folder = data / "mouse_brain_stp"
    tissue = find_tissue(tifffile.imread(folder / "brain.tif").astype(np.float32), (50, 40, 40))
    table = np.genfromtxt(
        (line.rpartition(",")[2] for line in (folder / "brainreg_output/volumes.csv").open()),
        skip_header=1,
    )
    assert tissue.sum() * 50 * 40 * 40 / 1e9 == pytest.approx(table.sum(), rel=0.1)


def test_empty_tiles_are_skipped_but_not_those_that_the_surface_grazes():
    grid = Grid((800, 800, 800), (4.0, 4.0, 4.0))
    tiling, tissue = Tiling.of(grid.shape), np.zeros(grid.coarsened(4).shape, bool)
    side = tiling.core[0] // 4
    tissue[: side - 1, : side - 1, : side - 1] = True
    wanted = tiles_with_tissue(tissue, grid.coarsened(4), 4, tiling)
    assert wanted[0, 0, 0] and wanted[1, 0, 0] and wanted[0, 1, 1]
    assert not wanted[2:].any()


def test_a_blurred_convex_surface_keeps_its_volume():
    light = ndimage.gaussian_filter(100 + 300.0 * BRAIN, 1.5)
    assert find_tissue(photographed(light), VOXEL).sum() == pytest.approx(BRAIN.sum(), rel=0.015)
