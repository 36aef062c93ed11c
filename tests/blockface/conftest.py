import pytest

from tests.blockface.donor import write_small_donor


@pytest.fixture(scope="session")
def donor_sample(tmp_path_factory):
    """Its folder, and the truth."""
    folder = tmp_path_factory.mktemp("donor")
    return folder, write_small_donor(folder)
