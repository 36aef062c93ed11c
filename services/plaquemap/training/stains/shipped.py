"""Training the model that is shipped for sections."""

from collections.abc import Sequence

import numpy as np
import torch

from plaquemap.core.labelled_section import LabelledSection
from plaquemap.core.stain_model import StainCard, StainModel
from plaquemap.simulate.fields import log_uniform
from plaquemap.training.checkpoints import Checkpoints
from plaquemap.training.stains.fit import Crops, fit_default
from plaquemap.training.stains.networks import StainNet, export
from plaquemap.training.stains.scenes import make_scene
from plaquemap.training.stains.validation import curves_of, threshold_of

_PIXEL_SIZES_UM = 1.0, 2.5, 5.0, 13.0, 60.0
_COARSEST_UM = 2000.0
_SIDE, _VALIDATION_SIDE, _VALIDATION_SCENES = 112, 160, 100


def train_shipped(
    real: Sequence[LabelledSection], steps: int, checkpoints: Checkpoints, trained_on: str
) -> tuple[StainModel, bytes]:
    """The model and its weights. It sees as many scenes as it takes steps."""
    rng = np.random.default_rng(checkpoints.seed)
    scenes = [make_scene(real, _pixel_um(rng), _SIDE, rng) for _ in range(steps)]
    torch.manual_seed(checkpoints.seed)
    network = StainNet()
    fit_default(network, Crops(scenes), steps, checkpoints, 1.0)
    graph, weights = export(network)
    thresholds = []
    for size in _PIXEL_SIZES_UM:
        fresh = (make_scene(real, size, _VALIDATION_SIDE, rng) for _ in range(_VALIDATION_SCENES))
        thresholds.append(threshold_of(curves_of("default", graph, fresh), size))
    # Scenes look the same at any coarser size, since their deposits grow with the pixel.
    thresholds.append(thresholds[-1].model_copy(update={"pixel_um": _COARSEST_UM}))
    card = StainCard(method="default", thresholds=tuple(thresholds), trained_on=trained_on)
    return StainModel(card, graph), weights


def _pixel_um(rng: np.random.Generator) -> float:
    return log_uniform(rng, 0.9, 1.6) if rng.uniform() < 0.6 else log_uniform(rng, 1.6, 40)
