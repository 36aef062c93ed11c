import numpy as np
import pytest

from plaquemap.core.atlas import LEFT, RIGHT
from plaquemap.core.orientation import ALL_ORIENTATIONS
from plaquemap.registration.atlas import carry_atlas, register_to_atlas
from plaquemap.registration.fit import prepare_in_asr
from plaquemap.registration.mappings import turn_back
from tests.registration.phantoms import make_phantom, small_atlas, turned


@pytest.mark.parametrize("species", ["simulated", "mouse", "rat"])
def test_a_lesion_on_the_left_is_found_there_from_all_48_orientations(request, species):
    """The search itself runs twice, not 48 times: its input is shown to be always the same."""
    atlas = small_atlas() if species == "simulated" else request.getfixturevalue(species)
    phantom = make_phantom(atlas)
    brain = np.argwhere(atlas.annotation)
    # In asr, the last axis starts on the right.
    centre = brain.mean(axis=0) + np.array([0, 0, 1.1]) * brain.std(axis=0)
    lesion = np.linalg.norm(phantom.origins.T - centre, axis=-1).T < 3
    phantom.image[lesion] = 20_000
    fit = phantom.fit(atlas)
    assert fit.problem is None
    searched, _ = prepare_in_asr(*phantom.stored_as("asr"), "sample")

    for code in ALL_ORIENTATIONS:
        image, tissue = phantom.stored_as(code)
        prepared, into_asr = prepare_in_asr(image, tissue, "sample")
        assert prepared.grid == searched.grid
        assert np.array_equal(prepared.image, searched.image)
        assert np.array_equal(prepared.mask, searched.mask)

        alignment = turn_back(fit.carried.alignment, into_asr, np.eye(4))
        carried = carry_atlas(atlas, alignment, image.grid, code)
        assert set(carried.hemispheres[turned(lesion, code)]) - {0} == {LEFT}
        found = alignment.to_target(image.grid.to_um(np.argwhere(image.data == 20_000)))
        assert np.linalg.norm(atlas.grid.to_index(found.mean(axis=0)) - centre) < 1

    image, tissue = phantom.stored_as("lia")
    labels = register_to_atlas(image, tissue, atlas).carried.annotation.data
    assert np.mean(labels == turned(fit.carried.annotation.data, "lia")) > 0.9999


def test_a_mirrored_orientation_cannot_be_seen_and_exchanges_the_sides():
    phantom = make_phantom(small_atlas())
    image, tissue = phantom.stored_as("asr")
    fit = register_to_atlas(type(image)(image.data, image.grid, "asl"), tissue, small_atlas())
    truly_left = tissue & (phantom.sees(small_atlas().hemispheres) == LEFT)
    assert fit.problem is None
    assert np.mean(fit.carried.hemispheres[truly_left] == RIGHT) > 0.9
