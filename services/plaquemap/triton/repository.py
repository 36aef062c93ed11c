"""Triton's model repository. A model is named by its hash, so a name never changes its meaning."""

import re
import shutil
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from plaquemap.core.errors import InputError
from plaquemap.core.files import PARTIAL_PREFIX
from plaquemap.core.model import Model
from plaquemap.core.stain_model import StainModel

Backend = Literal["onnxruntime", "python"]
UNSERVED = "chen2023", "forest"
"""Methods that the detect service runs itself."""
_OURS = re.compile(r"plaquemap-[0-9a-f]{16}-(fastest|fp32)")

# Outputs have a row for each marked cell, not for each tile, so Triton cannot batch: clients do.
_CONFIG = """\
backend: "{backend}"
max_batch_size: 0
"""
_OF_VOLUMES = """\
input {{ name: "cells" data_type: TYPE_UINT8 dims: [-1, -1, -1, -1, 64] }}
output {{ name: "index" data_type: TYPE_INT64 dims: [-1] }}
output {{ name: "logits" data_type: TYPE_FP32 dims: [-1, 128] }}
"""
_OF_SECTIONS = """\
input {{ name: "pixels" data_type: TYPE_UINT8 dims: [-1, {card.window}, {card.window}, 3] }}
output {{ name: "scores" data_type: TYPE_UINT8 dims: [-1, {card.core}, {card.core}] }}
"""
_OF_BACKEND = {
    "python": """\
output {{ name: "runtime" data_type: TYPE_STRING dims: [1] }}
instance_group {{ count: {instances} kind: KIND_CPU }}
parameters {{ key: "exact" value {{ string_value: "{exact:d}" }} }}
""",
    # A timed search for kernels would let two servers choose differently.
    "onnxruntime": """\
instance_group {{ count: {instances} }}
optimization {{ execution_accelerators {{ gpu_execution_accelerator {{
  name: "cuda"
  parameters {{ key: "cudnn_conv_algo_search" value: "HEURISTIC" }}
  parameters {{ key: "use_tf32" value: "{tf32:d}" }}
}} }} }}
""",
}


def served_name(sha256: str, exact: bool) -> str:
    return f"plaquemap-{sha256[:16]}-{'fp32' if exact else 'fastest'}"


@dataclass(frozen=True)
class Repository:
    folder: Path
    backend: Backend
    instances: int

    def add(self, models: Iterable[Model | StainModel]) -> list[str]:
        """Returns their names. Each model has one for each precision, unless it is UNSERVED."""
        wanted = {
            served_name(model.sha256, exact): self._files(model, exact)
            for model in models
            if model.card.method not in UNSERVED
            for exact in (False, True)
        }
        try:
            for name, files in wanted.items():
                _put(self.folder / name, files)
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.folder} ({error.strerror}). Give another --out."
            ) from error
        return list(wanted)

    def remove_all_but(self, names: Collection[str]) -> None:
        """Other people's models stay."""
        for folder in self.folder.iterdir():
            if _OURS.fullmatch(folder.name) and folder.name not in names:
                shutil.rmtree(folder)

    def _files(self, model: Model | StainModel, exact: bool) -> dict[str, bytes]:
        tensors = _OF_SECTIONS if isinstance(model, StainModel) else _OF_VOLUMES
        config = (_CONFIG + tensors + _OF_BACKEND[self.backend]).format(
            backend=self.backend,
            instances=self.instances,
            exact=exact,
            tf32=not exact,
            card=model.card,
        )
        files = {"config.pbtxt": config.encode(), "1/model.onnx": model.network}
        if self.backend == "python":
            files["1/model.py"] = Path(__file__).with_name("backend.py").read_bytes()
            # Blocks the folder of that name, which Triton would take for a change, and reload.
            files["1/__pycache__"] = b""
        return files


def _put(folder: Path, files: dict[str, bytes]) -> None:
    """Whole or not at all. Triton reloads whatever is touched, so what is right is left alone."""
    there = {folder / name: content for name, content in files.items()}
    if all(path.is_file() and path.read_bytes() == content for path, content in there.items()):
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=folder.parent) as scratch:
        new = Path(scratch, "new")
        for name, content in files.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(content)
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)
