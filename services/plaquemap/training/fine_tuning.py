"""The default method: the shipped network goes on learning, from the outlines that boxes imply."""

import numpy as np
import torch
from safetensors.torch import load_file

from plaquemap.core.geometry import Vector, triple
from plaquemap.core.labelled import LabelledBlock
from plaquemap.core.model import Model, ModelCard
from plaquemap.formats.model_folder import DEFAULT_MODEL, WEIGHTS_FILE
from plaquemap.training.crops import Crops
from plaquemap.training.fit import _Optimiser, batch_loss, may_halve
from plaquemap.training.lesson import Learnt, Lesson
from plaquemap.training.network import PlaqueNet, export
from plaquemap.training.views import median_box_um

_STEPS = 600
_BATCH_VOXELS = 5e5
_RATE = 0.3
_USUAL_SIDE = 12
"""Of a box, in voxels. The network outlines much larger objects slowly, and no better."""


def learn(lesson: Lesson) -> Learnt:
    """Validates halfway. The held-out blocks then join in, since labels are scarce."""
    blocks, steps = lesson.training + lesson.held_out, lesson.steps or _STEPS
    voxel_um = choose_voxel_um(blocks)
    network = PlaqueNet()
    network.load_state_dict(load_file(DEFAULT_MODEL / WEIGHTS_FILE))
    network.lean(-1)
    card = ModelCard(voxel_um=voxel_um, least_voxels=2, least_score=0.5, streak_score=1)
    _fit(network, Crops(lesson.training, voxel_um), lesson, "Learning", steps // 2)
    card = lesson.validate(Model(card, export(network)[0]))
    _fit(network, Crops(blocks, voxel_um), lesson, "Finishing", steps - steps // 2)
    graph, weights = export(network)
    return Learnt(Model(card, graph), weights)


def choose_voxel_um(blocks: list[LabelledBlock]) -> Vector:
    """Whole multiples of the blocks' own voxels, since any other size would blur them."""
    own = np.quantile([block.voxel_um for block in blocks], 0.5, axis=0, method="higher")
    factors = np.maximum(1, np.rint(median_box_um(blocks) / own / _USUAL_SIDE))
    return triple((own * factors).round(6).tolist())


def _fit(network: PlaqueNet, crops: Crops, lesson: Lesson, phase: str, steps: int) -> None:
    optimiser = _Optimiser(network.to(lesson.device).train())
    for step, rng in lesson.checkpoints.steps(phase, steps, network, optimiser.parts):
        cells, targets = (part.to(lesson.device) for part in crops.draw(rng, _BATCH_VOXELS))
        with torch.autocast(lesson.device, torch.bfloat16, enabled=may_halve(cells)):
            loss, _ = batch_loss(network, cells, targets)
        loss.backward()
        optimiser.step(_RATE * min(1.0, (step + 1) / 20, 1.4 * (1 - step / steps) + 0.005))
