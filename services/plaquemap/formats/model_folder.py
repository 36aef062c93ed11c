"""Finding, reading and writing a model."""

from pathlib import Path

from pydantic import ValidationError

from plaquemap.core.errors import InputChangedError, InputError
from plaquemap.core.model import Model, ModelCard
from plaquemap.store.base import Store
from plaquemap.store.inputs import InputPath, reach

CARD_FILE, NETWORK_FILE, WEIGHTS_FILE = "model.json", "network.onnx", "weights.safetensors"
DEFAULT_MODEL = Path(__file__).parent.parent / "segmentation" / "default_model"


def model_files(folder: InputPath) -> list[InputPath]:
    """What detection needs. The weights are only for training."""
    return [folder / CARD_FILE, folder / NETWORK_FILE]


def load_model(name_or_path: str | Path, sha256: str | None = None) -> Model:
    """With `sha256`, only the model of that hash will do."""
    folder = DEFAULT_MODEL if name_or_path == "default" else reach(name_or_path)
    if not all(file.is_file() for file in model_files(folder)):
        raise InputError(
            f"{name_or_path} is not a model. Give 'default', or a folder that holds "
            f"{CARD_FILE} and {NETWORK_FILE}."
        )
    try:
        card = ModelCard.model_validate_json(
            (folder / CARD_FILE).read_bytes().decode("utf-8-sig", "replace")
        )
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the file"
        raise InputError(
            f"{folder / CARD_FILE} is not a model card ({place}: {problem['msg']}). "
            "Restore the card that came with the model, or upgrade plaquemap."
        ) from None
    model = Model(card, (folder / NETWORK_FILE).read_bytes())
    if sha256 and model.sha256 != sha256:
        raise InputChangedError(f"The model {name_or_path}")
    return model


def write_model(store: Store, model: Model, weights: bytes) -> None:
    """In place of any earlier model. Without its card, which comes last, a folder is no model."""
    store.delete(CARD_FILE)
    store.write(NETWORK_FILE, model.network)
    store.write(WEIGHTS_FILE, weights)
    store.write(CARD_FILE, model.card.model_dump_json(indent=2, exclude_none=True).encode() + b"\n")
