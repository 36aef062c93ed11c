"""Finding, reading and writing a model, for volumes or for stained sections."""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

from plaquemap.core.errors import InputChangedError, InputError
from plaquemap.core.model import Model, ModelCard
from plaquemap.core.stain_model import StainCard, StainModel
from plaquemap.formats.nested import parse_json
from plaquemap.formats.text import read_bytes
from plaquemap.store.base import Store
from plaquemap.store.inputs import InputPath, reach

CARD_FILE, NETWORK_FILE, WEIGHTS_FILE = "model.json", "network.onnx", "weights.safetensors"
FOREST_FILE = "forest.npy"
DEFAULT_MODEL = Path(__file__).parent.parent / "segmentation" / "default_model"
DEFAULT_STAIN_MODEL = DEFAULT_MODEL.parent / "stains" / "default_model"
_MAX_CARD_BYTES = 2**20


class _Kind(BaseModel):
    kind: str = "volumes"


def model_files(folder: InputPath) -> list[InputPath]:
    """What detection needs. The weights are only for training."""
    forest = folder / FOREST_FILE
    return [folder / CARD_FILE, forest if forest.is_file() else folder / NETWORK_FILE]


def model_folder(name_or_path: str | Path, sections: bool = False) -> InputPath:
    shipped = {
        "default": DEFAULT_STAIN_MODEL if sections else DEFAULT_MODEL,
        "default-sections": DEFAULT_STAIN_MODEL,
    }
    return shipped[name_or_path] if name_or_path in shipped else reach(name_or_path)


def load_model(name_or_path: str | Path, sha256: str | None = None) -> Model:
    """With `sha256`, only the model of that hash will do."""
    model = load_any_model(name_or_path, sha256)
    if isinstance(model, StainModel):
        raise InputError(
            f"{name_or_path} is a model for stained sections, but this is a 3D image. Give a "
            "model that learnt from 3D blocks, or leave out --model."
        )
    return model


def load_stain_model(name_or_path: str | Path, sha256: str | None = None) -> StainModel:
    model = load_any_model(name_or_path, sha256, sections=True)
    if isinstance(model, Model):
        raise InputError(
            f"{name_or_path} is a model for 3D images, but these are stained sections. Give a "
            "model that learnt from sections, or 'default'."
        )
    return model


def load_any_model(
    name_or_path: str | Path, sha256: str | None = None, sections: bool = False
) -> Model | StainModel:
    """`sections` says which shipped model 'default' stands for."""
    card_file, network_file = model_files(model_folder(name_or_path, sections))
    if not (card_file.is_file() and network_file.is_file()):
        raise InputError(
            f"{name_or_path} is not a model. Give 'default', or a folder that holds "
            f"{CARD_FILE} and {NETWORK_FILE}."
        )
    card, network = _read_card(card_file), network_file.read_bytes()
    model = StainModel(card, network) if isinstance(card, StainCard) else Model(card, network)
    if sha256 and model.sha256 != sha256:
        raise InputChangedError(f"The model {name_or_path}")
    return model


def _read_card(path: InputPath) -> ModelCard | StainCard:
    content = read_bytes(path, _MAX_CARD_BYTES)
    try:
        # Not `read_text`, whose library the postprocess service lacks.
        stated = parse_json(content.decode(json.detect_encoding(content), "replace"))
        if _Kind.model_validate(stated).kind == "sections":
            return StainCard.model_validate(stated)
        return ModelCard.model_validate(stated)
    except ValidationError as error:
        problem = error.errors()[0]
        keys = (str(key) for key in problem["loc"] if "[" not in str(key))  # Not a union's types.
        reason = problem["msg"].removeprefix("Value error, ")
        cause = f"{'.'.join(keys) or 'the file':.200}: {reason}"
    except ValueError as error:
        cause = str(error)
    raise InputError(
        f"{path} is not a model card ({cause}). "
        "Correct it, restore the card that came with the model, or upgrade plaquemap."
    )


def write_model(store: Store, model: Model | StainModel, weights: bytes) -> None:
    """In place of any earlier model. Without its card, which comes last, a folder is no model."""
    for name in CARD_FILE, NETWORK_FILE, WEIGHTS_FILE, FOREST_FILE:
        store.delete(name)
    if model.card.method == "forest":
        store.write(FOREST_FILE, model.network)
    else:
        store.write(NETWORK_FILE, model.network)
        store.write(WEIGHTS_FILE, weights)
    store.write(CARD_FILE, model.card.model_dump_json(indent=2, exclude_none=True).encode() + b"\n")
