import pytest
import tifffile

import plaquemap
from benchmarks.accuracy import MODEL_UM, planted


@pytest.fixture(scope="session")
def phantom():
    """Long enough for several tiles in y and x, and crowded enough for plaques to touch."""
    return planted(2000, (72, 230, 400), 0.06, MODEL_UM)


@pytest.fixture(scope="session")
def stack(phantom, tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "stack.tif"
    tifffile.imwrite(path, phantom.image)
    return path


@pytest.fixture(scope="session")
def finished(stack, tmp_path_factory):
    """An undisturbed run on one block. Tests copy it before they change it."""
    out = tmp_path_factory.mktemp("finished") / "out"
    return plaquemap.run(stack, out, voxel_size=MODEL_UM, workers=1, block_size=(999, 999, 999))


@pytest.fixture
def planes(phantom, tmp_path):
    folder = tmp_path / "planes"
    folder.mkdir()
    for number, plane in enumerate(phantom.image):
        tifffile.imwrite(folder / f"z{number}.tif", plane)
    return folder
