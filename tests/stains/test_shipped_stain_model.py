"""The shipped model for sections, against planted truth and the experts' boxes."""

import numpy as np
import pytest
from PIL import Image

from benchmarks.stains_data import split_tiles
from plaquemap.core.errors import InputError
from plaquemap.core.labelled_section import rescale_colours
from plaquemap.core.stain_model import StainCard, Threshold
from plaquemap.formats.model_folder import DEFAULT_MODEL, load_model, load_stain_model
from plaquemap.segmentation.stains.segmenter import score_image, score_tiles, start_segmenter
from tests.stains.stained import UM, dice, scene, tissue

MODEL = load_stain_model("default")


@pytest.fixture(scope="module")
def segmenter():
    return start_segmenter(MODEL)


@pytest.fixture
def mark(segmenter):
    def mark(image, pixel_um=UM):
        return score_image(image, MODEL.card, segmenter) >= MODEL.card.threshold_at(pixel_um)

    return mark


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.75, 0), (0.9, 15)])
def test_planted_tau_is_outlined_whatever_the_lamp(mark, gain, offset):
    image, true = scene(1, 300)
    found = mark((image * gain + offset).astype(np.uint8))
    assert dice(found, true) > 0.9
    assert found.sum() == pytest.approx(true.sum(), rel=0.08)


def test_nuclei_glass_dirt_black_and_beige_tissue_stay_empty(mark):
    image = tissue(np.random.default_rng(0), 300)
    image[:, :60], image[:, 60:120], image[100:110, 200:215] = (225, 205, 185), 250, 40
    image[220:, :200] = 0
    assert mark(image).mean() < 1e-4


@pytest.mark.parametrize("colour", [(130, 85, 50), (90, 50, 25), (200, 60, 80)])
def test_a_smooth_deposit_wider_than_the_networks_view_has_no_hole(mark, colour):
    disc = np.hypot(*(np.indices((300, 300)) - 150)) < 90
    image = np.where(disc[..., None], colour, (225, 205, 185)).astype(np.uint8)
    assert dice(mark(image), disc) > 0.99


def test_a_tile_does_not_depend_on_which_others_are_scored(segmenter):
    image = np.tile(scene(2)[0], (3, 4, 1))
    whole = score_image(image, MODEL.card, segmenter)
    (tile,) = score_tiles(lambda *at: image[at], image.shape, [(0, 448)], MODEL.card, segmenter)
    assert np.array_equal(tile, whole[:448, 448:])
    # The picture repeats, so the border between tiles can be compared with a place far from one.
    assert dice(whole[:, 432:464] > 127, whole[:, 272:304] > 127) > 0.99


def test_unseen_slides_of_three_stains_keep_their_load_at_coarser_pixels(mark, data):
    for tile in {tile.stain: tile for tile in split_tiles(data)[1]}.values():
        fine = mark(np.asarray(Image.fromarray(tile.image).reduce(2)), 1)
        assert all(fine[y0:y1, x0:x1].any() for y0, x0, y1, x1 in tile.boxes // 2)
        coarse = mark(rescale_colours(tile.image, (0.5, 0.5), 5), 5)
        assert coarse.mean() == pytest.approx(fine.mean(), rel=0.25)


def test_slides_are_binned_by_whole_factors_and_never_much_enlarged():
    sizes = [MODEL.card.working_pixel_um(size) for size in (0.25, 0.499, 0.7, 1.22, 59)]
    assert sizes == [1, 0.998, 1, 1.22, 59]
    own = StainCard(method="forest", thresholds=[Threshold(pixel_um=1.22, probability=0.4)])
    assert (own.working_pixel_um(2), own.threshold_at(1.22)) == (1.22, 102)
    with pytest.raises(InputError, match="too coarse"):
        own.working_pixel_um(13)


def test_a_model_of_the_other_kind_is_refused():
    with pytest.raises(InputError, match="model for 3D images"):
        load_stain_model(DEFAULT_MODEL)
    with pytest.raises(InputError, match="model for stained sections"):
        load_model("default-sections")
