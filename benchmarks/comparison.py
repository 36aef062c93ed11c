"""Chen 2023's comparison, on real cells and simulated plaques: python -m benchmarks.comparison

Every method learns from the same blocks and is scored on the same others: one fold of
`benchmarks.boxes`. The default, chen2023 and its ablations are scored through `plaquemap.run`.
"""

import argparse
import functools
import json
import tempfile
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import tifffile

import plaquemap
from benchmarks import comparison_classical as classical
from benchmarks import comparison_networks as networks
from benchmarks.accuracy import DATA, MODEL_UM, planted
from benchmarks.boxes import VOXEL_UM, folds
from benchmarks.figures import at_least, record, state
from plaquemap.api.train import detect_in, train_on
from plaquemap.core.labelled import LabelledBlock, as_objects, boxes_of
from plaquemap.formats.labelled import read_labelled, read_mask
from plaquemap.formats.model_folder import load_model
from plaquemap.measurement.evaluation import pool, tally
from plaquemap.segmentation.normalisation import decode
from plaquemap.training import chen2023
from plaquemap.training.chen2023.fit import STEPS
from plaquemap.training.views import view_of

SETS = {"microglia": 1, "cfos": 0, "simulated": 0}
"""The fold that is scored. chen2023 and the baselines were developed on the others."""
LEAST_SPEED_RATIO = 10
_SPECK = 0.05
"""A baseline's objects below this share of the median box's volume are dropped."""
_TIMED_COPIES = (2, 4, 4)
"""On fewer, compiling the network and writing the report are most of the default's time."""


@dataclass
class Trial:
    """One set's split. Methods are given `training`, which has boxes and no masks."""

    training: list[LabelledBlock]
    test: list[LabelledBlock]
    truth: dict[str, np.ndarray]
    folder: Path
    steps: int
    seed: int

    @functools.cached_property
    def images(self):
        return [_normalised(block) for block in self.training]

    @property
    def masks(self):
        return [self.truth[block.name] > 0 for block in self.training]

    @property
    def side(self):
        boxes = np.concatenate([block.boxes for block in self.training])
        return np.median(boxes[:, 3:] - boxes[:, :3], axis=0)

    def without_network(self, fit):
        return self._apply(fit(self.images, self.masks, self.side, self.seed))

    def with_network(self, kind, from_boxes=None):
        masks = self.masks
        if from_boxes:
            masks = list(
                map(from_boxes, self.images, (block.boxes for block in self.training), strict=True)
            )
        return self._apply(networks.fit_network(kind, self.images, masks, self.steps, self.seed))

    def through_run(self, name, **ablated):
        model = load_model(self.trained(name))
        if ablated:
            settings = model.card.chen2023.model_copy(update=ablated)
            model = replace(model, card=model.card.model_copy(update={"chen2023": settings}))
        return [ids for ids, _ in detect_in(self.test, model)]

    def trained(self, name):
        """A model that is already in the folder is not trained again."""
        method = functools.partial(chen2023.learn, output="keep") if name == "keep" else name
        steps = None if name == "default" else self.steps
        out = self.folder / name
        return train_on(self.training, out, method=method, seed=self.seed, steps=steps).out

    def _apply(self, segment):
        found = [as_objects(segment(_normalised(block))) for block in self.test]
        return [ids * (np.bincount(ids.ravel()) >= _SPECK * self.side.prod())[ids] for ids in found]


METHODS = {
    "forest": lambda trial: trial.without_network(classical.fit_forest),
    "spots": lambda trial: trial.without_network(classical.fit_spot_filter),
    "unet": lambda trial: trial.with_network(networks.UNet),
    "hrnet": lambda trial: trial.with_network(networks.SegmentingHRNet),
    "unet-filled": lambda trial: trial.with_network(networks.UNet, networks.filled_boxes),
    "unet-grabcut": lambda trial: trial.with_network(networks.UNet, networks.grabcut_boxes),
    "chen2023": lambda trial: trial.through_run("chen2023"),
    "keep": lambda trial: trial.through_run("keep"),
    "no-response": lambda trial: trial.through_run("chen2023", otsu="neighbourhood"),
    "otsu-1d": lambda trial: trial.through_run("chen2023", otsu="intensity"),
    "default": lambda trial: trial.through_run("default"),
}
_NOT_SET_BY_STEPS = "forest", "spots", "default"


def load_set(name, data):
    """The blocks, and each one's true ids."""
    if name != "simulated":
        blocks = read_labelled(data / f"lightsheet_{name}", VOXEL_UM)
        return blocks, {b.name: read_mask(data / f"lightsheet_{name}", b.name) for b in blocks}
    blocks, truth = [], {}
    for seed in range(400, 412):
        phantom = planted(seed, (75, 128, 128), 0.02, MODEL_UM)
        ids = truth[str(seed)] = as_objects(phantom.labels)
        blocks.append(LabelledBlock(str(seed), str(seed), phantom.image, MODEL_UM, boxes_of(ids)))
    return blocks, truth


def score(name, trial, method):
    """Kept in the trial's folder, so that a long comparison can be made in parts."""
    steps = None if method in _NOT_SET_BY_STEPS else trial.steps
    file = trial.folder / f"{method}-{steps}.json"
    if not file.exists():
        pairs = zip(METHODS[method](trial), trial.test, strict=True)
        scores = pool([tally(ids, trial.truth[b.name], b.voxel_um) for ids, b in pairs])
        file.write_text(json.dumps(asdict(scores)))
    scores = json.loads(file.read_text())
    mark = f" (undertrained: {steps} of {STEPS} steps)" if steps and steps < STEPS else ""
    state(f"{name}, {method}{mark}, Dice", scores["dice"])
    state(f"{name}, {method}{mark}, F1", scores["f1"])
    details = (
        "  sensitivity {sensitivity:.3f}, HD95 {hd95_um:.1f} µm, one-to-one F1 "
        "{one_to_one_f1:.3f}, {found_count} found of {true_count}"
    )
    print(details.format(**scores), flush=True)
    return scores


def speed_ratio(trial):
    """The default's speed over chen2023's, for the whole of `run` on copies of a test block."""
    block = sorted(trial.test, key=lambda block: len(block.boxes))[(len(trial.test) - 1) // 2]
    image, seconds = np.tile(block.image, _TIMED_COPIES), {}
    with tempfile.TemporaryDirectory() as name:
        tifffile.imwrite(file := Path(name, "image.tif"), image, photometric="minisblack")
        for method in "default", "chen2023":
            model = trial.trained(method)
            detect_in([block], load_model(model))  # Imports and compilation are not timed.
            settings = {"model": str(model), "voxel_size": block.voxel_um}
            started = time.process_time()
            plaquemap.run(file, Path(name, method), workers=1, progress=False, **settings)
            seconds[method] = time.process_time() - started
    print(
        f"  run on {image.size / 1e6:.0f} Mvoxel: default {seconds['default']:.2f} CPU-s, chen2023 "
        f"{seconds['chen2023']:.1f}"
    )
    return seconds["chen2023"] / seconds["default"]


def compare(name, options, models):
    blocks, truth = load_set(name, options.data)
    fold = SETS[name] if options.fold is None else options.fold
    folder = models / f"{name}-fold{fold}-seed{options.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    trial = Trial(*folds(blocks)[fold], truth, folder, options.steps, options.seed)
    print(f"{name}: trained on {len(trial.training)} blocks, scored on {len(trial.test)}")
    scores = {method: score(name, trial, method) for method in options.methods}
    if {"default", "chen2023"} <= set(scores):
        title = f"{name}, the default against chen2023"
        for key, label in ("dice", "Dice"), ("f1", "F1"):
            target = at_least(scores["chen2023"][key])
            state(f"{title}, {label}", scores["default"][key], "", target)
        state(f"{title}, speed", speed_ratio(trial), "×", at_least(LEAST_SPEED_RATIO))


def _normalised(block):
    """What chen2023 starts from too, but on the block's own grid."""
    return np.arcsinh(decode(view_of(block, block.voxel_um).codes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--fold", type=int, choices=range(4))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=STEPS, help="for all networks but the default")
    parser.add_argument("--keep", type=Path, help="a folder for models and scores, to go on from")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets:
            compare(name, options, options.keep or Path(scratch))


if __name__ == "__main__":
    record(main)
