"""The default method: the shipped network goes on learning, from the outlines that boxes imply."""

import numpy as np
import torch
from safetensors.torch import load_file

from plaquemap.core.geometry import Vector, triple
from plaquemap.core.labelled import LabelledBlock
from plaquemap.core.model import Model, ModelCard
from plaquemap.formats.model_folder import DEFAULT_MODEL, WEIGHTS_FILE
from plaquemap.training.crops import Crops
from plaquemap.training.fit import batch_loss, may_halve
from plaquemap.training.lesson import Learnt, Lesson
from plaquemap.training.marker_network import MarkerNet
from plaquemap.training.network import export
from plaquemap.training.views import median_box_um

_STEPS, _BATCH_VOXELS = 360, 4e5
_FINISHING_SHARE = 0.4
_HEAD_RATE, _LOCAL_RATE = 1e-3, 1e-2
_MOST_OUTLINED = 0.08
_USUAL_SIDE = 12
"""Of a box, in voxels. The network outlines much larger objects slowly, and no better."""
_WARY, _TRUSTING = 0.15, 0.75
_CLEARLY_BETTER = 0.03
"""The head overfits more readily, so it only leads where it has earned that."""


def learn(lesson: Lesson) -> Learnt:
    """Once it has been validated, the held-out blocks join in, since labels are scarce."""
    blocks, steps = lesson.training + lesson.held_out, lesson.steps or _STEPS
    voxel_um, finishing = choose_voxel_um(blocks), int(_FINISHING_SHARE * steps)
    card = ModelCard(
        voxel_um=voxel_um,
        normalisation="asinh-steady-noise",
        least_voxels=2,
        least_score=0.5,
        streak_score=1,
        trained_on=f"The shipped weights, then {steps} steps on the blocks under `data`",
    )
    torch.manual_seed(lesson.checkpoints.seed)
    network = MarkerNet(load_file(DEFAULT_MODEL / WEIGHTS_FILE))
    _fit(network, Crops(lesson.training, voxel_um), lesson, "Learning", steps - finishing)
    validated = _settle(network, card, lesson)
    _fit(network, Crops(blocks, voxel_um), lesson, "Finishing", finishing)
    graph, weights = export(network)
    return Learnt(Model(lesson.carry_over(Model(card, graph), validated), graph), weights)


def choose_voxel_um(blocks: list[LabelledBlock]) -> Vector:
    """Whole multiples of the blocks' own voxels, since any other size would blur them."""
    own = np.quantile([block.voxel_um for block in blocks], 0.5, axis=0, method="higher")
    factors = np.maximum(1, np.rint(median_box_um(blocks) / own / _USUAL_SIDE))
    return triple((own * factors).round(6).tolist())


def _fit(network: MarkerNet, crops: Crops, lesson: Lesson, phase: str, steps: int) -> None:
    network.to(lesson.device).train()
    head = [p for name, p in network.named_parameters() if not name.startswith("local.")]
    groups = [{"params": head}, {"params": list(network.local.parameters())}]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    for step, rng in lesson.checkpoints.steps(phase, steps, network, [optimiser]):
        cells, targets = (part.to(lesson.device) for part in crops.draw(rng, _BATCH_VOXELS))
        with torch.autocast(lesson.device, torch.bfloat16, enabled=may_halve(cells)):
            loss, _ = batch_loss(network, cells, targets, _MOST_OUTLINED)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        pace = min(1.0, (step + 1) / min(20, steps), 1.4 * (1 - step / steps))
        for group, rate in zip(optimiser.param_groups, (_HEAD_RATE, _LOCAL_RATE), strict=True):
            group["lr"] = rate * pace
        optimiser.step()


def _settle(network: MarkerNet, card: ModelCard, lesson: Lesson) -> ModelCard:
    """Choose on the held-out blocks whether to split objects, and how far to trust the head."""

    def validated(trust: float, splits: bool) -> ModelCard:
        network.trust.fill_(trust)
        network.splits.fill_(splits)
        return lesson.validate(Model(card, export(network)[0]))

    tried = {(_WARY, splits): validated(_WARY, splits) for splits in (True, False)}
    best = max(tried, key=lambda choice: _merit(tried[choice]))
    trusting = validated(_TRUSTING, best[1])
    if _merit(trusting) > _merit(tried[best]) + _CLEARLY_BETTER:
        return trusting
    network.trust.fill_(_WARY)
    return tried[best]


def _merit(card: ModelCard) -> float:
    assert card.scores
    return card.scores.f1 + card.scores.dice
