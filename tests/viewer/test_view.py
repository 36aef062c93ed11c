import json
import urllib.error
import urllib.request

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import tensorstore

import plaquemap
from stack.process import fetch


@pytest.fixture
def shown(released):
    return plaquemap.view(released / "result", browser=False)


def address(shown, layer, source=0):
    return shown.viewer.state.layers[layer].source[source].url.partition("://")[2].rstrip("/")


def test_each_centre_lies_on_its_own_outline_and_in_its_region(released, shown):
    objects = pd.read_parquet(released / "result/objects.parquet").set_index("id")
    stored = fetch(f"{address(shown, 'plaque centres')}/all/0_0_0")
    count = int(np.frombuffer(stored, "<u8", 1)[0])
    records = np.frombuffer(stored, "<f4", 5 * count, 8).reshape(count, 5)
    ids = np.frombuffer(stored, "<u8", count, 8 + records.nbytes)
    assert sorted(ids) == objects.index.tolist()
    spec = {"driver": "zarr3", "kvstore": f"{address(shown, 'plaque outlines')}/0/"}
    labels = tensorstore.open(spec).result().read().result()
    for number, centre in zip(ids, records[:, :3], strict=True):
        assert np.argwhere(labels == number).mean(0) * 24 == pytest.approx(centre, abs=0.01)
    atlas = shown.viewer.state.layers["atlas"].source[0].transform
    voxels = records[:, :3] / (atlas.output_dimensions.scales * 1e6) - np.array(atlas.matrix)[:, 3]
    annotation = np.asarray(nib.load(released / "result/registration/annotation.nii.gz").dataobj)
    regions = annotation[tuple(np.floor(voxels + 1e-4).astype(int).T)]
    assert regions.tolist() == objects.loc[ids, "region_id"].tolist()
    names = json.loads(fetch(f"{address(shown, 'atlas', 1)}/info"))["inline"]
    assert names["properties"][0]["values"][names["ids"].index("1")] == "root: Whole brain"


def test_only_the_image_is_served_and_only_to_whoever_has_the_address(released, shown):
    assert shown.url.startswith("http://127.0.0.1:")
    files = address(shown, "plaque")
    (released / "result/image.ome.zarr/link").symlink_to(released / "brain.tif")
    secret = files.split("/")[3]
    for url in (
        f"{files}/%2e%2e/run.json",
        f"{files}/link",
        f"{files}/zarr.json".replace(secret, "0"),
    ):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(url)
    whole = (released / "result/image.ome.zarr/zarr.json").read_bytes()
    for asked, part in {"2-5": whole[2:6], "-7": whole[-7:], "9-": whole[9:]}.items():
        assert (
            fetch(urllib.request.Request(f"{files}/zarr.json", None, {"Range": f"bytes={asked}"}))
            == part
        )


def test_a_folder_without_a_result_is_refused(tmp_path):
    with pytest.raises(plaquemap.InputError, match="not finished"):
        plaquemap.view(tmp_path, browser=False)
