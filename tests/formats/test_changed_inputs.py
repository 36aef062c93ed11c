"""What is replaced on a disk during a run stops it, and never mixes into the result."""

import shutil

import pytest

from plaquemap.core.errors import InputChangedError
from plaquemap.formats.atlases import atlas_fingerprint, load_atlas, write_atlas
from plaquemap.formats.model_folder import CARD_FILE, DEFAULT_MODEL, load_model
from plaquemap.formats.sample import describe_sample, load_settings
from plaquemap.runtime.embedded import run_steps
from plaquemap.runtime.job import define_job
from plaquemap.runtime.planner import plan
from plaquemap.runtime.steps import Ledger
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.store import open_store
from tests.formats.test_images import CHANNELS, planes


@pytest.mark.parametrize("replaced", ["image", "reference"])
def test_a_replaced_plane(tmp_path, replaced):
    for name in "image", "reference":
        (tmp_path / name).mkdir()
        planes(tmp_path / name, CHANNELS[0])
    given = {"reference": tmp_path / "reference", "voxel_size": (4, 4, 4)}
    settings, store = load_settings(tmp_path / "image", **given), open_store(tmp_path / "out")
    steps = Ledger(store).prepare(plan(define_job(describe_sample(settings), settings)), "run.json")
    planes(tmp_path / replaced, CHANNELS[1][:1])
    with pytest.raises(InputChangedError, match=f"{replaced} changed during the run"):
        run_steps(steps, store, workers=1, progress=False)
    assert not store.exists("objects.csv")


def test_a_replaced_atlas(tmp_path):
    write_atlas(simulate_atlas((500.0, 400.0, 400.0), 25.0, 0), tmp_path)
    fingerprint = atlas_fingerprint(str(tmp_path))
    write_atlas(load_atlas(str(tmp_path), fingerprint), tmp_path)
    with pytest.raises(InputChangedError):
        load_atlas(str(tmp_path), fingerprint)


def test_a_replaced_model(tmp_path):
    folder = shutil.copytree(DEFAULT_MODEL, tmp_path / "model")
    model = load_model(folder, load_model("default").sha256)
    other = model.card.model_copy(update={"trained_on": "other tissue"})
    (folder / CARD_FILE).write_text(other.model_dump_json())
    with pytest.raises(InputChangedError):
        load_model(folder, model.sha256)
