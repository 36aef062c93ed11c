"""The tissue mask follows the section, and not the glass, the dirt or the burden."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from plaquemap.segmentation.section_tissue import find_section, without_sparse_squares
from tests.slides.drawn import GLASS, section

CELL_UM = 10


@pytest.mark.parametrize("padding", [None, 0, 255])
def test_a_section_is_found_on_uneven_dusty_glass_with_any_padding(padding):
    rgb, tissue, _ = section(0)
    rgb[130:170, 180:220], tissue[130:170, 180:220] = GLASS, False  # A ventricle
    rgb[4:9, 4:9] = 30
    rgb = (rgb - np.linspace(0, 9, rgb.shape[1])[:, None]).astype(np.uint8)
    if padding is not None:
        rgb = np.pad(rgb, ((0, 60), (0, 0), (0, 0)), constant_values=padding)
        tissue = np.pad(tissue, ((0, 60), (0, 0)))
    found = find_section(rgb, CELL_UM)
    assert (found != tissue).sum() < 0.02 * tissue.sum()
    assert not found[150, 200] and not found[6, 6]


@pytest.mark.parametrize("discs", [0, 12])
def test_a_crop_without_glass_is_all_tissue(discs):
    assert find_section(section(1, discs)[0][70:230, 90:310], CELL_UM).all()


def test_a_blank_slide_has_no_tissue():
    glass = np.random.default_rng(0).normal(GLASS, 1, (90, 90, 3)).astype(np.uint8)
    assert not find_section(glass, 50).any()


def test_squares_with_under_five_percent_tissue_are_left_out():
    mask = np.zeros((25, 50), bool)
    mask[0, :], mask[1, 25:32] = True, True
    assert without_sparse_squares(mask, CELL_UM).sum() == 32


def test_every_deposit_that_experts_boxed_lies_on_tissue(data):
    for name, boxes in pd.read_csv(data / "ihc_amyloid/boxes.csv").groupby("image"):
        with Image.open(data / "ihc_amyloid/images" / name) as picture:
            picture.draft("RGB", (picture.width // 8, picture.height // 8))
            tissue = find_section(np.asarray(picture.reduce(2)), 8)
        for y0, y1, x0, x1 in boxes[["y0", "y1", "x0", "x1"]].to_numpy() // 16:
            assert tissue[y0 : y1 + 1, x0 : x1 + 1].mean() > 0.5, name
