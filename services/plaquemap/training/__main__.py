"""Train the shipped kind of model from simulation: `python -m plaquemap.training OUT`."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file

from plaquemap.core.errors import InputError
from plaquemap.core.model import Model, ModelCard
from plaquemap.formats.model_folder import WEIGHTS_FILE, write_model
from plaquemap.store.ownership import claim_folder
from plaquemap.training.batches import stream_examples
from plaquemap.training.examples import load_backgrounds
from plaquemap.training.fit import Schedule, fit
from plaquemap.training.network import PlaqueNet, export

_RATE_FROM_A_MODEL = 0.4


def train_from_simulation(
    out: Path,
    steps: int | None,
    backgrounds: list[Path],
    seed: int = 0,
    start: Path | None = None,
    progress: bool = False,
) -> PlaqueNet:
    real = load_backgrounds(backgrounds)
    schedule = Schedule.for_this_machine()
    schedule = replace(
        schedule, steps=steps or schedule.steps, rate=_RATE_FROM_A_MODEL if start else 1.0
    )
    with claim_folder(out, "train") as store:
        torch.manual_seed(seed)
        network = PlaqueNet()
        if start:
            network.load_state_dict(load_file(start / WEIGHTS_FILE))
            network.lean(-1)
        # A processor is kept busy by the network itself.
        simulators = (os.cpu_count() or 1) - 1 if schedule.device == "cuda" else 0
        fit(network, stream_examples(real, seed, simulators), schedule, seed, progress)
        network.lean(1)
        graph, weights = export(network)
        card = ModelCard(
            trained_on=f"Simulation with {len(real)} real backgrounds: {schedule.steps} steps of "
            f"{schedule.batch_voxels / 1e6:g} Mvoxel, seed {seed}"
        )
        write_model(store, Model(card, graph), weights)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m plaquemap.training", description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the model")
    parser.add_argument("--steps", type=int, help="by default, what suits the GPU or processor")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--backgrounds", type=Path, nargs="*", default=[], help="folders of 3D TIFFs of real tissue"
    )
    parser.add_argument("--start", type=Path, help="a model folder to go on from")
    try:
        train_from_simulation(**vars(parser.parse_args()), progress=True)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
