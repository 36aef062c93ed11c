"""`train --method chen2023`: stochastic gradient descent, as in section 3.1."""

import math

import torch
from safetensors.torch import save

from plaquemap.core.chen2023 import Chen2023, Output
from plaquemap.core.model import Model, ModelCard
from plaquemap.training.chen2023.crops import Crops, scale_to
from plaquemap.training.chen2023.losses import detection_loss
from plaquemap.training.chen2023.network import FasterRCNN, export_onnx
from plaquemap.training.fit import may_halve
from plaquemap.training.held_out import hold_out, pick_threshold, validation
from plaquemap.training.lesson import Learnt, Lesson
from plaquemap.training.outlines import outline
from plaquemap.training.views import view_of

STEPS = 3000
_RATE, _MOMENTUM, _DECAY = 0.01, 0.9, 1e-4
_LOWEST_THRESHOLD = 0.3
"""Where the search starts. Below it, stray boxes crowd the passes and join objects together."""
_WARM_UP_STEPS = 20
_LONGEST_GRADIENT = 10.0
_SHARE_ON_BATCH_STATISTICS = 0.6
"""Two crops say little about the mean, so the last steps use the statistics that a run will."""


def learn(lesson: Lesson, output: Output = "fuse") -> Learnt:
    training, held_out = hold_out(lesson.blocks)
    voxel_um, settings = scale_to(training, output)
    crops = Crops([view_of(block, voxel_um) for block in training], settings)
    steps = lesson.steps or STEPS
    network = _fit(crops, settings, steps, lesson)
    card = ModelCard(
        method="chen2023",
        chen2023=settings.model_copy(update={"least_contrast": crops.least_contrast()}),
        voxel_um=voxel_um,
        least_voxels=1,
        least_score=_LOWEST_THRESHOLD,
        streak_score=1,
        trained_on=f"Boxes, by the method of Chen 2023: {steps} steps",
    )
    weights = save({name: value.contiguous() for name, value in network.state_dict().items()})
    onnx = export_onnx(network)
    true = [outline(block) for block in held_out]
    least = pick_threshold(lesson.detect(held_out, Model(card, onnx)), true, card.least_score)
    card = card.model_copy(update={"least_score": least})
    found = [ids for ids, _ in lesson.detect(held_out, Model(card, onnx))]
    card = card.model_copy(update={"scores": validation(found, true)})
    return Learnt(Model(card, onnx), weights, held_out)


def _fit(crops: Crops, settings: Chen2023, steps: int, lesson: Lesson) -> FasterRCNN:
    torch.manual_seed(lesson.checkpoints.seed)
    network = FasterRCNN(settings)
    network.to(lesson.device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    optimiser = torch.optim.SGD(network.parameters(), _RATE, _MOMENTUM, weight_decay=_DECAY)
    for step, rng in lesson.checkpoints.steps("detector", steps, network, [optimiser]):
        network.train(step < _SHARE_ON_BATCH_STATISTICS * steps)
        batch, truths = crops.draw(rng)
        images = torch.from_numpy(batch).to(lesson.device)
        with torch.autocast(lesson.device, torch.bfloat16, enabled=may_halve(images[:, 0])):
            loss = detection_loss(network, images, truths, settings.anchors, rng)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), _LONGEST_GRADIENT, 2.0, True)
        pace = min((step + 1) / _WARM_UP_STEPS, (1 + math.cos(math.pi * step / steps)) / 2)
        optimiser.param_groups[0]["lr"] = _RATE * pace
        optimiser.step()
    return network.cpu()
