"""A model's folder while it is trained: locked, resumable, and left alone once it is done."""

import importlib.util
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from plaquemap.core.errors import InputError
from plaquemap.core.model import Model
from plaquemap.core.stain_model import StainModel
from plaquemap.formats.model_folder import load_any_model, write_model
from plaquemap.store.base import Store
from plaquemap.store.ownership import WORK, claim_folder

_CHECKPOINTS, _RECEIPT = f"{WORK}/checkpoints", f"{WORK}/trained"
TORCH = "torch", "onnx", "safetensors"


def check_training(seed: int, steps: int | None, modules: Sequence[str] = TORCH) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed cannot be {seed}. Give a number from 0 to {2**32 - 1}.")
    if steps is not None and steps < 1:
        raise InputError(f"--steps cannot be {steps}. Give 1 or more, or leave it out.")
    require("Training", modules)


def require(purpose: str, modules: Sequence[str] = TORCH) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        library = "PyTorch" if "torch" in modules else "scikit-learn"
        raise InputError(
            f"{purpose} needs {library}. Install it with: pip install 'plaquemap[train]'"
        )


def train_once[Trained: (Model, StainModel)](
    out: Path, key: str, learn: Callable[[Store], tuple[Trained, bytes]]
) -> Trained:
    """`key` names the labels and settings. `learn` gets a store for checkpoints of that key."""
    with claim_folder(out, "train") as store:
        with suppress(InputError, FileNotFoundError):
            earlier = load_any_model(store.root)
            if store.read(_RECEIPT) == f"{key} {earlier.sha256}".encode():
                return cast(Trained, earlier)
        for other in set(store.names(_CHECKPOINTS)) - {key}:
            store.delete(f"{_CHECKPOINTS}/{other}")
        model, weights = learn(store.under(f"{_CHECKPOINTS}/{key}"))
        write_model(store, model, weights)
        store.write(_RECEIPT, f"{key} {model.sha256}".encode())
        store.delete(_CHECKPOINTS)
    return model
