"""Training a network on a user's sections: afresh, or from a model for another antibody."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load

from plaquemap.core.errors import InputError
from plaquemap.core.labelled_section import LabelledSection
from plaquemap.core.stain_model import StainMethod, StainModel
from plaquemap.formats.model_folder import WEIGHTS_FILE, load_stain_model, model_folder
from plaquemap.training.checkpoints import Checkpoints
from plaquemap.training.stains.fit import Crops, fit_default, fit_ihcnet
from plaquemap.training.stains.networks import NETWORKS, IHCNet, SectionNetwork, export
from plaquemap.training.stains.validation import curves_of, validated_card

_STEPS = {"default": 600, "ihcnet": 800}
_RATE_FROM_A_MODEL = 0.6


def load_network(model: str | Path) -> SectionNetwork:
    """From the weights that lie beside a model's card."""
    if (method := load_stain_model(model).card.method) not in NETWORKS:
        raise InputError(f"{model} is a {method}, not a network. Give a default or ihcnet model.")
    network, path = NETWORKS[method](), model_folder(model, sections=True) / WEIGHTS_FILE
    try:
        network.load_state_dict(load(path.read_bytes()))
    except (FileNotFoundError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path} is missing or damaged. Restore it, or train again.") from error
    return network


def learn_network(
    method: StainMethod,
    training: list[LabelledSection],
    held_out: list[LabelledSection],
    start: str | Path | None,
    steps: int | None,
    checkpoints: Checkpoints,
) -> tuple[StainModel, bytes]:
    """The model, with the threshold that suits `held_out`, and its weights."""
    torch.manual_seed(checkpoints.seed)
    network = NETWORKS[method]() if start is None else load_network(start)
    schedule = steps or _STEPS[method], checkpoints, 1.0 if start is None else _RATE_FROM_A_MODEL
    if isinstance(network, IHCNet):
        if start is None:
            means = np.mean([section.image.mean(axis=(0, 1)) for section in training], axis=0)
            network.means.copy_(torch.from_numpy(means))
        fit_ihcnet(network, Crops(training), *schedule)
    else:
        fit_default(network, Crops(training), *schedule)
    graph, weights = export(network)
    card = validated_card(method, curves_of(method, graph, held_out), held_out[0].pixel_um)
    return StainModel(card, graph), weights
