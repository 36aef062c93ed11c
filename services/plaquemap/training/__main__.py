"""Train the shipped kind of model from simulation: `python -m plaquemap.training OUT`."""

import argparse
from pathlib import Path

import torch
from safetensors.torch import load_file, save

from plaquemap.core.errors import InputError
from plaquemap.core.model import ModelCard
from plaquemap.formats.model_folder import CARD_FILE, NETWORK_FILE, WEIGHTS_FILE
from plaquemap.store.ownership import claim_folder
from plaquemap.training.examples import load_backgrounds
from plaquemap.training.fit import fit
from plaquemap.training.network import PlaqueNet, export_onnx

_RATE_FROM_A_MODEL = 0.4


def train_from_simulation(
    out: Path,
    steps: int,
    backgrounds: list[Path],
    seed: int = 0,
    start: Path | None = None,
    progress: bool = False,
) -> PlaqueNet:
    real = load_backgrounds(backgrounds)
    with claim_folder(out, "train") as store:
        torch.manual_seed(seed)
        network = PlaqueNet()
        if start:
            network.load_state_dict(load_file(start / WEIGHTS_FILE))
        fit(network, steps, real, seed, _RATE_FROM_A_MODEL if start else 1.0, progress)
        store.delete(CARD_FILE)
        weights = {name: values.contiguous() for name, values in network.state_dict().items()}
        store.write(WEIGHTS_FILE, save(weights))
        with store.writing(NETWORK_FILE) as path:
            export_onnx(network, path)
        card = ModelCard(
            trained_on=f"Simulation: {steps} steps, seed {seed}, {len(real)} real backgrounds"
        )
        store.write(CARD_FILE, card.model_dump_json(indent=2).encode() + b"\n")
    return network


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m plaquemap.training", description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the model")
    parser.add_argument("--steps", type=int, default=40_000)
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
