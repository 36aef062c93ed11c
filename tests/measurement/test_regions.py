from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from plaquemap.core.alignment import Mapping
from plaquemap.core.atlas import LEFT, RIGHT
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid
from plaquemap.measurement.burden import size_classes
from plaquemap.measurement.quantify import quantify, resolve_regions
from tests.measurement.scene import RIM, carry, enlarged, findings_from, make_scene, small_atlas

WITH_DESCENDANTS = {
    997: [997, 8, 1009, 315, 549, 967, RIM],
    8: [8, 315, 549, RIM],
    315: [315, RIM],
    RIM: [RIM],
    549: [549],
    1009: [1009, 967],
    967: [967],
}
SIDES = {"left": [LEFT], "right": [RIGHT], "both": [LEFT, RIGHT]}
MEASURED = ["region_volume_mm3", "count", "object_volume_mm3", "load_percent", "density_per_mm3"]


@pytest.fixture(scope="module")
def scene():
    return make_scene()


def rows(quantities):
    return quantities.regions.set_index(["region_id", "hemisphere"])


def by_voxel(scene, ids, sides):
    """A region's figures from the full-resolution arrays, with no footprints and no tree."""
    carried = scene.carried
    region = enlarged(np.isin(carried.annotation.data, ids) & np.isin(carried.hemispheres, sides))
    where, owners = np.argwhere(scene.labels), scene.labels[scene.labels > 0]
    own = [
        n
        for n in np.unique(owners)
        if region[tuple(np.floor(where[owners == n].mean(axis=0) + 0.5).astype(int))]
    ]
    sizes = np.bincount(owners)[own]
    tissue, deposit = scene.tissue_mask[region].sum(), scene.labels[region]
    return {
        "region_volume_mm3": tissue * 64e-9,
        "count": len(own),
        "object_volume_mm3": np.count_nonzero(deposit) * 64e-9,
        "load_percent": 100 * np.count_nonzero(deposit) / tissue,
        "load_without_vessels_percent": 100 * np.count_nonzero(deposit % 5) / tissue,
        "density_per_mm3": len(own) / (tissue * 64e-9),
        "count_small": (sizes < 300).sum(),
        "count_medium": ((sizes >= 300) & (sizes <= 1500)).sum(),
        "count_big": (sizes > 1500).sum(),
        "count_vessel_shaped": sum(n % 5 == 0 for n in own),
        "mean_volume_um3": sizes.mean() * 64 if own else np.nan,
        "median_volume_um3": np.median(sizes) * 64 if own else np.nan,
        "mean_diameter_um": np.cbrt(sizes * 384 / np.pi).mean() if own else np.nan,
    }


def assert_matches(row, expected):
    assert row[list(expected)].astype(float).to_dict() == approx(expected, nan_ok=True)


def assert_adds_up(quantities):
    regions, objects = quantities.regions, quantities.objects
    roots = regions[regions["parent_id"].isna() & (regions["hemisphere"] == "both")]
    assert roots["count"].sum() == len(objects) == quantities.summary["count"].sum()
    assert roots["object_volume_mm3"].sum() == approx(objects["volume_um3"].sum() / 1e9)
    assert roots["region_volume_mm3"].sum() == approx(quantities.summary["tissue_volume_mm3"].sum())


def test_every_row_agrees_with_a_voxel_by_voxel_count(scene):
    table = rows(scene.quantify())
    expected = {(region, side) for region in WITH_DESCENDANTS for side in SIDES}
    assert set(table.index) == expected | {(0, "both")}
    for region, side in expected:
        assert_matches(
            table.loc[region, side], by_voxel(scene, WITH_DESCENDANTS[region], SIDES[side])
        )
    assert_matches(table.loc[0, "both"], by_voxel(scene, [0], [0]))


def test_totals_add_up_with_objects_outside_the_atlas(scene):
    quantities = scene.quantify()
    outside = quantities.objects.query("region_id == 0")
    assert len(outside) == rows(quantities).loc[(0, "both"), "count"] > 0
    assert outside["hemisphere"].isna().all() and (outside["acronym"] == "outside").all()
    assert_adds_up(quantities)


def test_an_object_on_a_border_counts_once_and_shares_its_volume():
    scene = make_scene(count=0)
    # A quarter of it lies in the cortex, which ends at plane 40, and the rest in the nerves.
    scene.labels[37:49, 44:48, 64:68] = 1
    quantities = scene.quantify()
    table = rows(quantities)
    assert table.loc[[(315, "left"), (967, "left"), (967, "right")], "count"].tolist() == [0, 1, 0]
    assert table.loc[(315, "left"), "object_volume_mm3"] == approx(3 * 16 * 64e-9)
    assert table.loc[(967, "left"), "object_volume_mm3"] == approx(9 * 16 * 64e-9)
    [found] = quantities.objects.to_dict("records")
    assert (found["region_id"], found["acronym"], found["hemisphere"]) == (967, "cm", "left")
    assert [found[f"atlas_{axis}_um"] for axis in "zyx"] == approx([164, 176, 256])


def test_a_missing_hemisphere_is_empty_and_halves_the_coverage():
    quantities = make_scene(only=LEFT).quantify()
    table = rows(quantities)
    right = table.xs("right", level="hemisphere")
    assert (right["coverage"] == 0).all()
    assert right[[*MEASURED, "density_per_atlas_mm3", "volume_ratio"]].isna().all(axis=None)
    assert table.loc[(997, "both"), "coverage"] == approx(0.5)
    assert (
        table.loc[(997, "both"), MEASURED].tolist() == table.loc[(997, "left"), MEASURED].tolist()
    )
    assert not quantities.coverage.data[:, :, :14].any()
    assert_adds_up(quantities)


def test_regions_beyond_the_field_of_view_lose_coverage():
    table = rows(make_scene(planes=12).quantify())
    annotation = small_atlas().annotation
    for region, ids in WITH_DESCENDANTS.items():
        voxels = np.isin(annotation, ids)
        assert table.loc[(region, "both"), "coverage"] == approx(voxels[:12].sum() / voxels.sum())
    assert table.loc[(549, "both"), MEASURED].isna().all()
    assert table.loc[(997, "both"), "volume_ratio"] == approx(1)


def test_a_tear_lowers_coverage_and_is_left_out_of_the_density():
    scene = make_scene(count=0)
    scene.labels[80:84, 32:36, 64:68] = 1
    whole = rows(scene.quantify()).loc[549, "both"]
    scene.tissue_mask[:, :, :56] = False
    torn = rows(scene.quantify()).loc[549, "both"]
    assert (whole["coverage"], torn["coverage"]) == approx((1, 0.5))
    for column in ("density_per_mm3", "density_per_atlas_mm3", "load_percent"):
        assert torn[column] == approx(2 * whole[column])


def test_shrinkage_shows_in_the_volume_ratio_and_not_in_the_atlas_density():
    root = rows(make_scene(shrink=0.75).quantify()).loc[997, "both"]
    atlas_mm3 = (small_atlas().annotation > 0).sum() * 16**3 / 1e9
    assert root["atlas_volume_mm3"] == approx(atlas_mm3)
    assert root["volume_ratio"] == approx(0.75**3)
    assert root["density_per_atlas_mm3"] == approx(root["count"] / atlas_mm3, rel=0.02)


def test_the_volume_ratio_follows_local_shrinkage():
    scene = make_scene()
    # Up to z = 254 µm, the sample is stretched by a quarter to fit the atlas.
    field = np.zeros((3, 2, 1, 1))
    field[0, 0] = -64
    along_z = Grid((2, 1, 1), (256.0, 1.0, 1.0), (-2.0, 0.0, 0.0))
    alignment = scene.carried.alignment
    bent = replace(alignment, to_target=Mapping(alignment.to_target.affine, field, along_z))
    scene.carried = carry(scene.atlas, bent, scene.tissue.grid)
    ratios = rows(scene.quantify()).xs("both", level="hemisphere")["volume_ratio"]
    assert (ratios[967], ratios[549]) == approx((0.8, 1), rel=0.03)
    assert np.isnan(ratios[0])


def test_excluded_regions_leave_their_ancestors_and_keep_their_objects(scene):
    quantities = scene.quantify(["Fiber Tracts", "NA"])
    table, objects = rows(quantities), quantities.objects
    assert set(quantities.regions["region_id"]) == {997, 8, 315, 549, -1, 0}
    assert_matches(table.loc[997, "both"], by_voxel(scene, [8, 315, 549], SIDES["both"]))
    assert_matches(table.loc[315, "left"], by_voxel(scene, [315], [LEFT]))
    assert_matches(table.loc[-1, "right"], by_voxel(scene, [1009, 967, RIM], [RIGHT]))
    assert table.loc[(997, "both"), "coverage"] == approx(1)
    assert objects["excluded"].tolist() == objects["region_id"].isin([1009, 967, RIM]).tolist()
    assert quantities.depth["count"].sum() == (~objects["excluded"]).sum() < len(objects)
    assert_adds_up(quantities)


def test_a_healthy_brain_has_zeros_and_not_gaps():
    quantities = make_scene(count=0).quantify()
    brain = quantities.regions.query("region_id > 0")
    assert (brain[["count", "load_percent", "density_per_mm3"]] == 0).all(axis=None)
    assert brain["median_volume_um3"].isna().all()
    assert quantities.objects.empty and not quantities.loads["plaque"].data.any()


def test_markers_are_measured_apart(scene):
    tau = findings_from(np.where(scene.labels > 40, scene.labels, 0), scene.grid, "tau")
    together = quantify([scene.findings(), tau], scene.tissue, scene.atlas, scene.carried)
    alone = quantify([tau], scene.tissue, scene.atlas, scene.carried)
    for name in ("objects", "summary", "depth", "regions"):
        part = getattr(together, name).query("marker == 'tau'").reset_index(drop=True)
        pd.testing.assert_frame_equal(part, getattr(alone, name), check_categorical=False)
    np.testing.assert_array_equal(together.loads["tau"].data, alone.loads["tau"].data)


def test_size_classes_are_those_of_chen_2023():
    objects = pd.DataFrame({"volume_um3": np.array([1, 299, 300, 1500, 1501]) * 64.0})
    assert size_classes(objects).tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize(
    ("text", "region"),
    [("CM", 549), ("cm", 967), ("ctx", 315), (" grey  MATTER", 8), (1009, 1009), (f"{RIM}", RIM)],
)
def test_a_region_is_found_by_acronym_name_or_id(text, region):
    assert [found.id for found in resolve_regions(small_atlas(), [text, text])] == [region]


@pytest.mark.parametrize(
    ("text", "message"),
    [("fibre tracts", "mean 'fiber tracts'"), ("Cm", "several.*id 549"), ("root", "whole")],
)
def test_a_region_that_cannot_be_left_out_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        resolve_regions(small_atlas(), [text])
