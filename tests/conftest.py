import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("the reference data is not in ../shared/data")
    return DATA


@pytest.fixture
def released(tmp_path):
    """A simulated `brain.tif`, its `atlas`, and a `model` and `result` of format version 1.

    Release 0.1.0 wrote them. Never write them again: add a file for each later version.
    """
    with tarfile.open(Path(__file__).parent / "formats/released/format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"
