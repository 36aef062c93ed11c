"""Curves against scikit-learn, and `evaluate` on sections."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import plaquemap
from plaquemap.cli.main import main
from plaquemap.measurement.curves import Curves
from tests.stains.stained import SIZE, UM, dice, save, scene, write_folder


def noisy_scores(true, seed, spread=60):
    noise = np.random.default_rng(seed).normal(60, spread, true.shape)
    return (noise + 100 * true).clip(0, 255).astype(np.uint8)


@given(st.integers(0, 1000), st.floats(1, 200))
def test_curves_agree_with_scikit_learn(seed, spread):
    true = np.arange(500) < 10 + seed % 300
    scores = noisy_scores(true, seed, spread)
    curves = Curves.pooled([Curves.of(scores[n::2], true[n::2]) for n in (0, 1)])
    assert curves.roc_auc == pytest.approx(metrics.roc_auc_score(true, scores))
    assert curves.average_precision == pytest.approx(metrics.average_precision_score(true, scores))
    precision, recall, _ = metrics.precision_recall_curve(true, scores)
    assert curves.recall_at(0.9) == pytest.approx(recall[precision >= 0.9].max())


def test_the_threshold_gives_the_true_load_and_lies_midway_in_a_gap():
    true = np.arange(100_000) < 5000
    scores = noisy_scores(true, 0)
    assert (scores >= Curves.of(scores, true).unbiased_threshold()).sum() == pytest.approx(
        5000, 0.02
    )
    assert Curves.of(np.where(true, 200, 20), true).unbiased_threshold() == 110


def test_probability_maps_give_curves_as_floats_or_bytes(tmp_path, capsys):
    true = scene(1)[1]
    scores, truth = noisy_scores(true, 0), save(tmp_path / "true.png", true)
    tifffile.imwrite(tmp_path / "p.tif", (scores / 255).astype(np.float32))
    for name, flags in ("p.tif", []), (save(tmp_path / "p.png", scores), ["--probabilities"]):
        curves = ["--curves", str(tmp_path / "curves.csv")]
        assert main(["evaluate", str(tmp_path / name), str(truth), "--json", *flags, *curves]) == 0
        printed = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
        assert printed["roc_auc"] == pytest.approx(metrics.roc_auc_score(true.flat, scores.flat))
        assert printed["dice"] == pytest.approx(dice(scores > 127, true))
    points = pd.read_csv(tmp_path / "curves.csv")
    assert points.recall[100] == pytest.approx((scores[true] >= 100).mean())
    with pytest.raises(plaquemap.InputError, match="score for every pixel"):
        plaquemap.evaluate(truth, truth, curves=tmp_path / "none.png")


def test_a_model_is_scored_on_the_images_beside_the_masks(tmp_path, capsys):
    data = write_folder(tmp_path / "data", [1, 2])
    result = plaquemap.evaluate("default", data, voxel_size=(UM, UM))
    assert result.overall.blocks == 2 and result.overall.dice > 0.88
    assert result.curves.roc_auc > 0.99 and not result.size_classes
    assert main(["evaluate", "default", str(data / "masks"), *SIZE]) == 2
    assert "must hold images/" in capsys.readouterr().err
