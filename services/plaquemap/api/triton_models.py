"""`plaquemap triton-models`: write Triton's model repository."""

import logging
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, get_args

from plaquemap.cluster.config import read_config
from plaquemap.cluster.logs import log_as_json
from plaquemap.cluster.models_in_use import ModelsInUse
from plaquemap.core.errors import InputError, OutageError, ending_on_outage
from plaquemap.core.places import parse_place
from plaquemap.formats.model_folder import load_any_model
from plaquemap.triton.repository import UNSERVED, Backend, Repository

_log = logging.getLogger(__name__)
_POLL_S = 3


@dataclass(frozen=True)
class TritonModels:
    repository: Path
    names: tuple[str, ...]

    def summary(self) -> str:
        return "\n".join([f"Triton can serve these from {self.repository}:", *self.names])


def triton_models(
    models: str | Path | Sequence[str | Path] = "default",
    *,
    out: str | Path,
    backend: Backend = "onnxruntime",
    instances: int = 1,
    follow: bool = False,
) -> TritonModels:
    """Add models, each as `run` takes it, to the repository `out`.

    The shipped model for sections is named default-sections here.
    `backend` is onnxruntime for NVIDIA's image, or python for a CPU server with OpenVINO.
    `instances` is how many requests one model works on at once, on each GPU if there are any.
    With `follow` it never returns, and keeps in the repository just `models` and those
    of the cluster's running samples. Call it on the main thread then.
    """
    if backend not in get_args(Backend):
        raise InputError(f"There is no backend {backend!r:.80}. Choose onnxruntime or python.")
    if instances < 1:
        raise InputError("`instances` must be at least 1.")
    folder = parse_place(out)
    if not isinstance(folder, Path):
        raise InputError("The repository must be a folder on a disk. Give another --out.")
    in_use = ModelsInUse(read_config()) if follow else None
    with ending_on_outage():
        given = list(map(load_any_model, [models] if isinstance(models, str | Path) else models))
    if unserved := [model.card.method for model in given if model.card.method in UNSERVED]:
        raise InputError(
            f"Triton does not serve {unserved[0]} models: the detect service runs them itself. "
            "Leave that model out."
        )
    repository = Repository(folder.expanduser(), backend, instances)
    names = repository.add(given)
    if in_use:
        _follow(in_use, repository, names)
    return TritonModels(repository.folder, tuple(names))


def _follow(in_use: ModelsInUse, repository: Repository, given: list[str]) -> NoReturn:
    log_as_json("triton-models")
    # A container's first process ignores signals that it does not handle.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    served = None
    while True:
        try:
            names = sorted({*given, *repository.add(in_use.now())})
        except OutageError as error:
            _log.warning("Keeping the models as they are", extra={"error": error})
        else:
            if names != served:
                repository.remove_all_but(served := names)
                _log.info("Serving", extra={"models": " ".join(names)})
        time.sleep(_POLL_S)
