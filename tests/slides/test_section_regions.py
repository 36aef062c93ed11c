"""Tables and maps from placed sections, against a burden that is planted in the atlas."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from plaquemap.core.alignment import Mapping
from plaquemap.core.atlas import LEFT
from plaquemap.core.geometry import Grid
from plaquemap.core.placement import Placement
from plaquemap.core.series import Slide, plane_grid
from plaquemap.measurement.profiles import Areas
from plaquemap.measurement.series import MarkerTally, rank_sections
from plaquemap.simulate.atlas import simulate_atlas

ATLAS = simulate_atlas((4000, 2400, 3200), 100, 0)
GRID, SHRINKAGE, SPACING_UM = plane_grid((70, 70), (50, 50)), 0.8, 200
LEFT_LOAD, RIGHT_LOAD = 0.06, 0.02


def cut(position_um):
    """A shrunken section, turned any way on its slide."""
    affine = np.eye(4)
    turn = Rotation.from_euler("x", position_um / 7, degrees=True).as_matrix()
    affine[:3, :3] = turn * [1, 1 / SHRINKAGE, 1 / SHRINKAGE]
    affine[:3, 3] = [position_um, 1150, 1550] - affine[:3, :3] @ [0, 1725, 1725]
    flat = np.zeros((3, 1, 1, 1), np.float32), Grid((1, 1, 1), (1, 1, 1))
    placement = Placement(Mapping(affine, *flat))
    points = GRID.to_um(np.indices(GRID.shape).reshape(3, -1).T)[:, 1:]
    voxels = tuple(np.rint(ATLAS.grid.to_index(placement(points))).astype(int).T)
    flat = np.ravel_multi_index(voxels, ATLAS.grid.shape, mode="clip").reshape(GRID.shape[1:])
    tissue = (ATLAS.annotation.ravel()[flat] > 0) * 0.05**2
    deposit = tissue * np.where(ATLAS.hemispheres.ravel()[flat] == LEFT, LEFT_LOAD, RIGHT_LOAD)
    profiles = pd.DataFrame(points[np.flatnonzero(tissue)[::50]], columns=["y_um", "x_um"])
    profiles["label"] = profiles.index + 1
    return Areas(GRID, tissue, deposit, deposit), profiles, placement


def measure(unplaced=()):
    tally, objects = MarkerTally(True, ATLAS.grid, ATLAS), []
    for number, at_um in enumerate(range(40, 4000, SPACING_UM)):
        areas, profiles, placement = cut(at_um)
        slide = Slide.model_construct(
            name=f"s{number}", number=number, position_um=at_um, reach_um=(100, 100)
        )
        parts = profiles[:3], profiles[3:]
        objects += tally.add(slide, areas, parts, None if number in unplaced else placement)
    load, coverage = tally.maps.finished()
    regions = tally.census.table(coverage)
    brain = regions[regions["parent_id"].isna() & (regions["region_id"] > 0)]
    return brain.set_index("hemisphere"), pd.concat(objects), load, coverage


def test_loads_volumes_and_maps_are_those_planted():
    brain, objects, load, coverage = measure()
    loads = brain["load_percent"] / 100
    assert (loads["left"], loads["right"]) == pytest.approx((LEFT_LOAD, RIGHT_LOAD))
    whole = brain.loc["both"]
    assert whole["region_volume_mm3"] == pytest.approx(
        SHRINKAGE**2 * whole["atlas_volume_mm3"], 0.02
    )
    assert whole["coverage"] > 0.93
    assert whole["count"] == len(objects) == objects["id"].nunique()
    assert coverage.sum() == pytest.approx((ATLAS.annotation > 0).sum(), rel=0.03)
    for side, planted in (np.s_[..., :14], RIGHT_LOAD), (np.s_[..., 18:], LEFT_LOAD):
        np.testing.assert_allclose(load[side], planted * coverage[side], atol=1e-5)


def test_a_section_that_was_not_placed_lowers_coverage_and_not_the_load():
    brain, objects, _, coverage = measure(unplaced=(9, 10))
    assert brain.loc["left", "load_percent"] == pytest.approx(100 * LEFT_LOAD)
    assert 0.75 < brain.loc["both", "coverage"] < 0.85
    assert not coverage[19:21].any()
    assert objects["region_id"].isna().equals(objects["section"].isin(["s9", "s10"]))


def test_failures_rank_before_odd_loads_and_those_before_doubts():
    sections = pd.DataFrame(
        {
            "load_percent": [1, 1, 9, 1, 1],
            "doubt": [0, 5, 0, 2, 0],
            "problem": [None] * 4 + ["Torn."],
        }
    ).assign(marker="a", tissue_share=0.5, tissue_area_mm2=1)
    assert rank_sections(sections)["look_rank"].tolist() == [5, 3, 2, 4, 1]
