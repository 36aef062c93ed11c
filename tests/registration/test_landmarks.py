import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plaquemap import RegistrationError
from plaquemap.core.geometry import Grid
from plaquemap.registration.brain import Brain
from plaquemap.registration.landmarks import bend, pose_from
from plaquemap.registration.mappings import affine_mapping, volume_changes

CUBE = Brain(np.ones((8, 8, 8), np.float32), np.ones((8, 8, 8), bool), Grid((8, 8, 8), (1000,) * 3))
SPREAD = np.random.default_rng(0).uniform(0, 7000, (12, 3))


@given(st.tuples(*[st.floats(-900, 900)] * 3))
def test_a_lone_landmark_is_met_and_folds_nothing(pull):
    start = np.array([[3100.0, 4200, 2900]])
    bent = bend(affine_mapping(np.eye(4)), np.stack([start, start + pull], 1), CUBE, CUBE)
    assert np.linalg.norm(bent(start) - start - pull) <= 0.05 * np.linalg.norm(pull) + 0.01
    line = start + np.linspace(-3, 3, 50)[:, None] * pull
    assert (volume_changes(bent, line) > 0.3).all()


def test_spread_landmarks_give_a_pose_unless_they_are_mirrored_or_flat():
    linear = np.array([[0.9, 0.1, 0], [-0.2, 1.1, 0], [0, 0.05, 1]])
    pose = pose_from(np.stack([SPREAD, SPREAD @ linear.T + 50], 1), CUBE.size_um)
    np.testing.assert_allclose(pose[:3], np.c_[linear, [50] * 3], atol=1e-6)
    assert pose_from(np.stack([SPREAD * [1, 1, 0]] * 2, 1), CUBE.size_um) is None
    with pytest.raises(RegistrationError, match="mirror image"):
        pose_from(np.stack([SPREAD, SPREAD * [1, 1, -1]], 1), CUBE.size_um)
