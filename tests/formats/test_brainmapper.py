from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import plaquemap
from plaquemap.formats.atlases import load_atlas


def test_exported_tables_count_each_object_and_voxel_once(released, tmp_path):
    plaquemap.export(released / "result", tmp_path / "out")
    summary = pd.read_csv(tmp_path / "out/analysis/summary.csv", index_col="structure_name")
    points = pd.read_csv(tmp_path / "out/analysis/all_points.csv")
    objects = pd.read_parquet(released / "result/objects.parquet")
    placed = objects[objects["region_id"] > 0]
    for side in "left", "right":
        counts = summary[f"{side}_cell_count"]
        listed = points[points["hemisphere"] == side]["structure_name"].value_counts()
        assert counts[counts > 0].to_dict() == listed.to_dict()
    assert summary["total_cells"].sum() == len(placed) < len(objects)
    regions = pd.read_csv(released / "result/regions.csv", index_col=["acronym", "hemisphere"])
    whole = regions.loc[("root", "both"), "region_volume_mm3"]
    assert summary["total_volume_mm3"].sum() == pytest.approx(whole)

    atlas = load_atlas(str(released / "atlas"))
    annotation = np.asarray(nib.load(released / "result/registration/annotation.nii.gz").dataobj)
    names = {structure.id: structure.name for structure in atlas.structures}
    raw = points.filter(like="raw_axis").to_numpy()
    assert [names[n] for n in annotation[tuple(raw.T)]] == points["structure_name"].tolist()
    in_atlas = np.load(tmp_path / "out/points/points.npy") / atlas.grid.voxel_um
    np.testing.assert_allclose(points.filter(like="atlas_axis"), in_atlas, atol=0.5)

    markers = ElementTree.parse(tmp_path / "out/points/cell_classification.xml").iter("Marker")
    marked = [[int(marker.findtext(f"Marker{axis}")) for axis in "ZYX"] for marker in markers]
    np.testing.assert_allclose(marked, objects[["z_um", "y_um", "x_um"]] / 24, atol=0.5)
