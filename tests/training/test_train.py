import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from torch.optim.optimizer import register_optimizer_step_post_hook

import plaquemap
from plaquemap.api.train import train_on
from plaquemap.cli.main import main
from plaquemap.formats.labelled import read_labelled
from plaquemap.formats.labelled.runs import read_run_labels
from plaquemap.formats.model_folder import load_model
from plaquemap.measurement.evaluation import pool, tally
from plaquemap.training import default_method
from plaquemap.training.marker_network import LENSES
from tests.training.planted import VOXEL_UM, planted_block, write_data

STEPS = 100


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"), range(3))


@pytest.fixture(scope="module")
def trained(labelled, tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    return plaquemap.train(labelled, out, voxel_size=VOXEL_UM, steps=STEPS)


def run_on(block, model, folder, **settings):
    folder.mkdir(exist_ok=True)
    tifffile.imwrite(folder / "image.tif", block.image)
    settings |= {"voxel_size": VOXEL_UM, "model": str(model), "workers": 1}
    result = plaquemap.run(folder / "image.tif", folder / "out", **settings)
    return result, read_run_labels(result.out).data


def test_boxes_alone_teach_the_planted_outlines_of_an_unseen_block(trained, tmp_path):
    block, true = planted_block(10)
    result, found = run_on(block, trained.out, tmp_path)
    scores = pool([tally(found, true, None)])
    assert scores.dice > 0.8
    assert scores.one_to_one_f1 > 0.95
    assert result.record["working_grid"]["voxel_um"] == list(VOXEL_UM)
    volume_um3 = np.count_nonzero(true) * np.prod(VOXEL_UM)
    assert result.objects()["volume_um3"].sum() == pytest.approx(volume_um3, rel=0.2)


def test_tissue_without_objects_stays_empty(trained, tmp_path):
    block, _ = planted_block(10, contrast=0)
    assert not run_on(block, trained.out, tmp_path)[1].any()


def test_the_card_says_what_was_learnt_from_and_how_well(trained):
    card = load_model(trained.out).card
    assert card == trained.card
    assert (card.format_version, card.voxel_size, card.data.labels) == (2, VOXEL_UM, "boxes")
    assert card.data.objects == sum(len(planted_block(seed)[0].boxes) for seed in range(3))
    assert sorted(card.data.held_out) == list(card.data.blocks)
    assert card.scores.objects == card.data.objects
    assert card.scores.f1 > 0.9
    assert f"F1 {card.scores.f1:.2f}" in trained.summary()
    names = {path.name for path in trained.out.rglob("*.*")}
    assert names == {".plaquemap", "model.json", "network.onnx", "weights.safetensors"}


def test_the_same_command_again_leaves_a_finished_model_alone(trained, labelled, capsys):
    before = (trained.out / "network.onnx").stat().st_mtime_ns
    flags = ["--out", trained.out, "--voxel-size", *VOXEL_UM, "--steps", STEPS]
    assert main(["train", *map(str, [labelled, *flags])]) == 0
    assert capsys.readouterr().out.strip() == trained.summary()
    assert (trained.out / "network.onnx").stat().st_mtime_ns == before


def test_training_that_was_stopped_ends_with_the_same_model(trained, labelled, tmp_path):
    blocks, taken = read_labelled(labelled, VOXEL_UM), []

    def stop_once(*_):
        taken.append(1)
        if len(taken) == STEPS // 4:
            raise KeyboardInterrupt

    def learn(lesson):
        checkpoints = replace(lesson.checkpoints, every_s=0 if not taken else 60)
        with register_optimizer_step_post_hook(stop_once):
            return default_method.learn(replace(lesson, checkpoints=checkpoints))

    out = shutil.copytree(trained.out, tmp_path / "model")
    with pytest.raises(KeyboardInterrupt):
        train_on(blocks, out, method=learn, steps=STEPS)
    assert load_model(out).card == trained.card
    train_on(blocks, out, method=learn, steps=STEPS)
    assert len(taken) == STEPS // 2 + STEPS * len(LENSES) + 1
    assert load_model(out).sha256 == load_model(trained.out).sha256


def test_masks_train_too_even_from_one_block(tmp_path):
    data = write_data(tmp_path / "data", [0], masks=True)
    result = plaquemap.train(data, tmp_path / "model", voxel_size=VOXEL_UM, steps=2)
    assert result.card.data.labels == "masks"
    assert "against their masks" in result.summary()
    assert "Label more blocks" in result.summary()


def test_large_objects_get_coarser_voxels_along_the_axes_that_need_it():
    block, _ = planted_block(0, shape=(16, 112, 112), radii=(2.0, 13.0, 13.0))
    assert default_method.choose_voxel_um([block]) == (5.0, 3.0, 3.0)


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"method": "unet"}, "default or chen2023"),
        ({"steps": 0}, "--steps"),
        ({"seed": -1}, "--seed"),
        ({"voxel_size": None}, "--voxel-size"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(labelled, tmp_path, options, cure):
    with pytest.raises(plaquemap.InputError, match=cure):
        plaquemap.train(labelled, tmp_path / "model", **{"voxel_size": VOXEL_UM} | options)
    assert not (tmp_path / "model").exists()


def test_without_torch_the_command_says_what_to_install(labelled, tmp_path):
    script = "import runpy, sys; sys.modules['torch'] = None; "
    script += "runpy.run_module('plaquemap', run_name='__main__')"
    flags = ["--out", tmp_path, "--voxel-size", *VOXEL_UM]
    command = [sys.executable, "-c", script, "train", *map(str, [labelled, *flags])]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "plaquemap[train]" in done.stderr
