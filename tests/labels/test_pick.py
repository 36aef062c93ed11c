"""From a brain to blocks that `train` reads, and from a run to its score."""

import numpy as np
import pandas as pd
import pytest
import tifffile

import plaquemap
from benchmarks.accuracy import MODEL_UM, planted
from plaquemap.formats.labelled import read_labelled
from plaquemap.segmentation.variety import appearance, candidate_blocks, most_varied


@pytest.fixture(scope="module")
def phantom():
    return planted(2000, (48, 100, 150), 0.02, MODEL_UM)


def test_picked_blocks_are_cut_where_they_say_and_their_boxes_hold_plaques(phantom, tmp_path):
    tifffile.imwrite(tmp_path / "my brain.tif", phantom.image)
    options = {"voxel_size": MODEL_UM, "count": 2, "size": (48, 48, 48), "editor": "fiji"}
    plaquemap.pick(tmp_path / "my brain.tif", tmp_path / "data", **options)
    origins = pd.read_csv(tmp_path / "data/origins.csv", index_col="patch")
    blocks = read_labelled(tmp_path / "data")
    assert [block.name for block in blocks] == ["my-brain_01", "my-brain_02"]
    for block in blocks:
        where = tuple(slice(n, n + 48) for n in origins.loc[block.name, ["z", "y", "x"]])
        assert (block.image == phantom.image[where]).all()
        truth = phantom.labels[where]
        hits = [
            truth[tuple(map(slice, box[:3], box[3:], strict=True))].any() for box in block.boxes
        ]
        assert sum(hits) >= 0.8 * max(len(hits), len(np.unique(truth)) / 2)
    with pytest.raises(plaquemap.InputError, match="which you may have labelled"):
        plaquemap.pick(tmp_path / "my brain.tif", tmp_path / "data", **options)


def test_a_run_is_scored_on_the_grid_of_its_input(phantom, tmp_path):
    (tmp_path / "masks").mkdir()
    tifffile.imwrite(tmp_path / "a.tif", phantom.image.repeat(2, axis=2))
    tifffile.imwrite(tmp_path / "masks/a.tif", phantom.labels.repeat(2, axis=2))
    plaquemap.run(tmp_path / "a.tif", tmp_path / "out", voxel_size=(4, 4, 2), workers=1)
    scores = plaquemap.evaluate(tmp_path / "out", tmp_path / "masks").overall
    assert scores.dice > 0.8 and scores.one_to_one_f1 > 0.8 and scores.hd95_um < 9


def test_blocks_lie_in_tissue_and_rare_looks_get_a_place():
    rng = np.random.default_rng(0)
    tissue = np.zeros((10, 10, 10), bool)
    tissue[:, :, 5:] = True
    boxes = candidate_blocks(tissue, (100, 100, 100), (20, 20, 10), 30, rng)
    assert len(boxes) == 30 and all(box.start[2] >= 50 for box in boxes)
    images = rng.normal(100, 5, (30, 8, 32, 32))
    images[7, 3:6, 10:16, 10:16] += 200
    assert 7 in most_varied(np.array([appearance(image) for image in images]), 5)
