"""Study templates, on brains that were bent by known mappings."""

import numpy as np
import pytest

import plaquemap
from plaquemap import InputError, RegistrationError
from plaquemap.core.alignment import Alignment
from plaquemap.core.atlas import LEFT
from plaquemap.core.geometry import Grid, Volume
from plaquemap.formats.atlases import write_atlas
from plaquemap.registration.brain import size_um
from plaquemap.registration.free_form import register_free_form
from plaquemap.registration.mappings import affine_mapping
from plaquemap.registration.template import Anatomy, unbiased_template
from plaquemap.simulate.atlas import simulate_atlas
from tests.registration.phantoms import make_phantom, turned
from tests.study.cohorts import save, write_study

ATLAS = simulate_atlas((2500, 1500, 2000), 60, seed=3)
CORTEX = (ATLAS.annotation == 4) & (ATLAS.hemispheres == LEFT)


def test_the_unbiased_template_has_the_mean_size_and_not_the_references():
    scales = [0.9, 0.95, 1.45]
    tissue = ATLAS.annotation > 0
    grids = [Grid(ATLAS.grid.shape, (60 * scale,) * 3) for scale in scales]
    animals = [Anatomy(Volume(ATLAS.template, grid), tissue) for grid in grids]

    def exactly(target):
        """By centre and size, which is all that these brains differ in."""
        alignments = []
        for animal in animals:
            (ours, our_size), (theirs, their_size) = (
                (b.image.grid.to_um(np.argwhere(b.tissue)).mean(0), size_um(b.tissue, b.image.grid))
                for b in (animal, target)
            )
            forth = np.diag([*[their_size / our_size] * 3, 1])
            forth[:3, 3] = theirs - ours * their_size / our_size
            alignments.append(
                Alignment(affine_mapping(forth), affine_mapping(np.linalg.inv(forth)))
            )
        return alignments

    template = unbiased_template(animals, exactly)
    size = size_um(template.mean.tissue, template.mean.image.grid)
    assert size / size_um(tissue, ATLAS.grid) == pytest.approx(np.mean(scales), rel=0.02)
    points = grids[2].to_um(np.argwhere(tissue)[::50])
    there = template.alignments[2].to_target(points)
    np.testing.assert_allclose(template.alignments[2].to_sample(there), points, atol=5)


def test_the_papers_registration_recovers_a_known_bend():
    phantom = make_phantom(ATLAS, shrink=0.95)
    target = Volume(ATLAS.template, ATLAS.grid, "asr")
    fit = register_free_form(*phantom.stored_as("asr"), target, ATLAS.annotation > 0)
    found = fit.alignment.to_target(phantom.grid.to_um(np.argwhere(phantom.tissue)))
    truth = ATLAS.grid.to_um(phantom.origins[:, phantom.tissue].T)
    assert fit.problem is None and np.linalg.norm(found - truth, axis=1).mean() < 45


def test_masks_in_their_own_spaces_meet_in_a_template_with_atlas_names(tmp_path, monkeypatch):
    monkeypatch.setattr("plaquemap.registration.template.ROUNDS", 1)  # Each takes 12 s.
    rows = []
    for n in range(6):
        phantom, code = make_phantom(ATLAS, n, 0.85 + n % 3 / 10), ("asr", "pil")[n % 2]
        chance = phantom.tissue * np.where(phantom.sees(CORTEX) & (n >= 3), 0.9, 0.1)
        marked = np.random.default_rng(n).random(chance.shape) < chance
        files = {
            column: save(tmp_path / f"{column}{n}.nii", turned(array, code), phantom.voxel_um, code)
            for column, array in {"path": marked, "anatomy": phantom.image}.items()
        }
        rows.append({"sample": n, "group": "ab"[n // 3], **files})
    write_atlas(ATLAS, tmp_path / "atlas")
    study, out = write_study(tmp_path, rows), tmp_path / "out"
    result = plaquemap.compare(study, out, atlas=tmp_path / "atlas", kernel=60).comparison
    regions = result.regions.set_index(["acronym", "hemisphere"])
    assert regions.loc[("CTXa", "left"), "mean"] == pytest.approx(90, abs=15)
    assert regions.loc[("CTXa", "left"), "mean_control"] == pytest.approx(10, abs=2)
    assert regions.loc[("CTXa", "right"), "mean"] == pytest.approx(10, abs=6)

    with pytest.raises(InputError, match="no midline to fold at"):
        plaquemap.compare(study, out, fold_hemispheres=True)
    noise = np.random.default_rng(0).normal(1000, 100, phantom.image.shape)
    save(tmp_path / "anatomy0.nii", noise, make_phantom(ATLAS).voxel_um)
    with pytest.raises(RegistrationError, match=r"line 2 \(0\): Registering the sample failed"):
        plaquemap.compare(study, out, atlas=tmp_path / "atlas", template="atlas")
    assert (out / "failed_registration.png").exists()
