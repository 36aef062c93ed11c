"""Baselines fitted to masks, on the folds of benchmarks.boxes: python -m benchmarks.boxes_baselines

They show how much of what the default misses is due to the labels, and not to having only boxes.
"""

import argparse
from pathlib import Path

from benchmarks.accuracy import DATA
from benchmarks.boxes import SPLITS, TARGETS, folds, shares_groups, state_scores
from benchmarks.comparison import METHODS, Trial, load_set
from benchmarks.figures import record
from plaquemap.measurement.evaluation import pool, tally

_METHODS = "spots", "forest"


def cross_validate(method, blocks, truth, by_group):
    tallies = []
    for training, test in folds(blocks, by_group=by_group):
        found = METHODS[method](Trial(training, test, truth, Path(), steps=0, seed=0))
        tallies += [
            tally(ids, truth[b.name], b.voxel_um) for ids, b in zip(found, test, strict=True)
        ]
    return pool(tallies)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--sets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--methods", nargs="+", choices=_METHODS, default=_METHODS)
    options = parser.parse_args()
    for name in options.sets:
        blocks, truth = load_set(name, options.data)
        for method in options.methods:
            for by_group in (True, False) if shares_groups(blocks) else (True,):
                scores = cross_validate(method, blocks, truth, by_group)
                state_scores(f"{name}, {method} on masks, {SPLITS[by_group]}", scores)


if __name__ == "__main__":
    record(main)
