"""Learning from boxes alone, cross-validated on real masks: python -m benchmarks.boxes

Each block is scored through `plaquemap.run`, by a model that saw no block of its group. The targets
are judged that way. Where groups have several blocks, a laxer split is reported too.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import numpy as np

from benchmarks.accuracy import DATA
from benchmarks.figures import at_least, at_most, record, state
from plaquemap.api.train import detect_in, train_on
from plaquemap.formats.labelled import read_labelled, read_mask
from plaquemap.formats.model_folder import load_model
from plaquemap.measurement.evaluation import pool, tally

VOXEL_UM = (6.0, 1.62, 1.62)
TARGETS = {"microglia": (0.70, 0.93), "cfos": (0.62, 0.78)}
"""Dice and F1."""
JITTER, LEFT_OUT, MOST_DICE_LOST = 0.15, 0.1, 0.03
MOST_SECONDS = 600
SPLITS = {True: "whole groups held out", False: "single blocks held out"}
"""By `by_group`. The second is laxer, since a block's neighbours are trained on."""


def folds(blocks, count=4, by_group=True):
    """(training, test) pairs. Groups, or blocks, are dealt out in the order of their names."""
    unit = attrgetter("group" if by_group else "name")
    units = sorted(set(map(unit, blocks)))
    tested = [units[first::count] for first in range(count)]
    return [
        ([b for b in blocks if unit(b) not in own], [b for b in blocks if unit(b) in own])
        for own in tested
    ]


def shares_groups(blocks):
    """If not, there is only one way to hold blocks out."""
    return len({block.group for block in blocks}) < len(blocks)


def score_model(model, blocks, data):
    """A tally for each block, against the masks in `data`."""
    found = detect_in(blocks, load_model(model))
    return [
        tally(ids, read_mask(data, block.name), block.voxel_um)
        for block, (ids, _) in zip(blocks, found, strict=True)
    ]


def carelessly(block, rng):
    """Each face is off by a normal error of 15% of the box's side, and a tenth are forgotten."""
    boxes = block.boxes[rng.random(len(block.boxes)) >= LEFT_OUT]
    sides = np.tile(boxes[:, 3:] - boxes[:, :3], 2)
    moved = np.rint(boxes + rng.normal(0, JITTER, boxes.shape) * sides).astype(np.int64)
    start = moved[:, :3].clip(0, np.subtract(block.image.shape, 1))
    return replace(block, boxes=np.c_[start, moved[:, 3:].clip(start + 1, block.image.shape)])


def cross_validate(data, out, careless, seed, steps, by_group=True):
    """The pooled scores, and the CPU-seconds of the longest training."""
    tallies, seconds = [], []
    blocks = read_labelled(data, VOXEL_UM)
    for number, (training, test) in enumerate(folds(blocks, by_group=by_group)):
        if careless:
            rng = np.random.default_rng([seed, number])
            training = [carelessly(block, rng) for block in training]
        started = time.process_time()
        card = train_on(training, out / str(number), seed=seed, steps=steps).card
        seconds.append(time.process_time() - started)
        tallies += (own := score_model(out / str(number), test, data))
        title = f"  fold {number}, {seconds[-1]:.0f} CPU-s, threshold {card.least_score:.2f}"
        print(f"{title}: {_spell(pool(own))}", flush=True)
    return pool(tallies), max(seconds)


def report(name, data, out, kinds, seed, steps):
    (dice, f1), scores = TARGETS[name], {}
    data /= f"lightsheet_{name}"
    for kind in kinds:
        scores[kind], seconds = cross_validate(
            data, out / name / kind, kind == "careless", seed, steps
        )
        title = f"{name}, {kind} boxes"
        targets = (at_least(dice), at_least(f1)) if kind == "tight" else ()
        state_scores(f"{title}, {SPLITS[True]}", scores[kind], *targets)
        state(f"{title}, longest training", seconds, "CPU-s", at_most(MOST_SECONDS))
    if len(scores) == 2:
        lost = scores["tight"].dice - scores["careless"].dice
        state(f"{name}, Dice lost to careless boxes", lost, "", at_most(MOST_DICE_LOST))
    if "tight" in kinds and shares_groups(read_labelled(data, VOXEL_UM)):
        lax, _ = cross_validate(data, out / name / "by-block", False, seed, steps, by_group=False)
        state_scores(f"{name}, tight boxes, {SPLITS[False]}", lax)


def state_scores(title, scores, dice=None, f1=None):
    print(f"{title}: {_spell(scores)}")
    state(f"{title}, Dice", scores.dice, "", dice)
    state(f"{title}, F1", scores.f1, "", f1)


def _spell(scores):
    return (
        f"Dice {scores.dice:.3f}, F1 {scores.f1:.3f} (one to one {scores.one_to_one_f1:.3f}), "
        f"HD95 {scores.hd95_um:.1f} µm, count {scores.count_bias:+.0%}, "
        f"volume {scores.volume_bias:+.0%}"
    )


def main():
    kinds = ["tight", "careless"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--sets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--boxes", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--keep", type=Path, help="a folder for the models, to go on from later")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        settings = options.keep or Path(scratch), options.boxes, options.seed, options.steps
        for name in options.sets:
            report(name, options.data, *settings)


if __name__ == "__main__":
    record(main)
