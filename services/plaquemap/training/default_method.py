"""The default method: small classifiers learn the outlines that boxes imply.

They learn in seconds, so every choice is cross-validated over all the blocks.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from safetensors.torch import load_file

from plaquemap.core.geometry import Vector, triple
from plaquemap.core.labelled import LabelledBlock
from plaquemap.core.model import Model, ModelCard
from plaquemap.formats.model_folder import DEFAULT_MODEL, WEIGHTS_FILE
from plaquemap.training.classifiers import Classifiers, Prepare, Table
from plaquemap.training.held_out import Candidates, deal, pick_rule
from plaquemap.training.lesson import Learnt, Lesson
from plaquemap.training.levels import pick_levels
from plaquemap.training.marker_network import (
    ALL,
    LENSES,
    Lens,
    Levels,
    MarkerNet,
    Measures,
    compressed,
)
from plaquemap.training.network import PlaqueNet, export
from plaquemap.training.outlines import outline
from plaquemap.training.tables import Surveyed, cell_table, voxel_table
from plaquemap.training.views import median_box_um

_STEPS = 1500
_USUAL_SIDE = 12
"""Of a box, in voxels. The network outlines much larger objects slowly, and no better."""


def learn(lesson: Lesson) -> Learnt:
    steps, voxel_um = lesson.steps or _STEPS, choose_voxel_um(lesson.blocks)
    folds, blocks = deal(lesson.blocks), []
    true: dict[str, np.ndarray] = {}
    for number, fold in enumerate(folds):
        true |= {block.name: outline(block) for block in fold}
        blocks += [Surveyed.of(block, true[block.name], voxel_um, number) for block in fold]
    shipped = PlaqueNet()
    shipped.load_state_dict(load_file(DEFAULT_MODEL / WEIGHTS_FILE))

    gates = _fitted(cell_table(blocks), compressed, lesson, "Gate", -(-steps // 2))
    table = voxel_table(blocks, gates.member(-1), Measures(ALL, shipped))
    lens, voxels, levels = _best_lens(table, lesson, steps)
    card = ModelCard(
        voxel_um=voxel_um,
        normalisation="asinh-steady-noise",
        least_voxels=2,
        least_score=0.5,
        streak_score=1,
        trained_on=f"The blocks under `data`, through the lens '{lens.name}': {steps} steps",
    )

    def exported(member: int, splits: bool) -> tuple[bytes, bytes]:
        parts = gates.member(member), Measures(lens, shipped), voxels.member(member)
        return export(MarkerNet(*parts, levels, splits))

    candidates = []
    for number, fold in enumerate(folds):
        found = lesson.detect(fold, Model(card, exported(number, True)[0]))
        for block, (ids, scores) in zip(fold, found, strict=True):
            size = math.prod(block.voxel_um) / math.prod(voxel_um)
            candidates.append(Candidates.of(ids, scores, true[block.name], size))
    splits, card = pick_rule(candidates, card)
    graph, weights = exported(-1, splits)
    return Learnt(Model(card, graph), weights, [block for fold in folds for block in fold])


def choose_voxel_um(blocks: list[LabelledBlock]) -> Vector:
    """Whole multiples of the blocks' own voxels, since any other size would blur them."""
    own = np.quantile([block.voxel_um for block in blocks], 0.5, axis=0, method="higher")
    factors = np.maximum(1, np.rint(median_box_um(blocks) / own / _USUAL_SIDE))
    return triple((own * factors).round(6).tolist())


def _fitted(table: Table, prepare: Prepare, lesson: Lesson, phase: str, steps: int) -> Classifiers:
    torch.manual_seed(lesson.checkpoints.seed)
    classifiers = Classifiers(table, prepare, int(table.folds.max()) + 1)
    classifiers.fit(table, lesson, phase, steps)
    return classifiers


def _best_lens(table: Table, lesson: Lesson, steps: int) -> tuple[Lens, Classifiers, Levels]:
    """With its classifiers and levels: those that give the best Dice on voxels they never saw."""
    tried = []
    for number, lens in enumerate(LENSES, 1):
        own = replace(table, measures=lens.pick(table.measures))
        classifiers = _fitted(own, lens.prepare, lesson, f"Lens {number} of {len(LENSES)}", steps)
        error, levels = pick_levels(classifiers.held_out(own), table)
        tried.append((lens.handicap * error, lens, classifiers, levels))
    return min(tried, key=lambda one: one[0])[1:]
