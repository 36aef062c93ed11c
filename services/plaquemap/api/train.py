"""`plaquemap train`: from a few labelled blocks to a model for `run`."""

import hashlib
import importlib
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tifffile

from plaquemap.api.run import run
from plaquemap.api.train_sections import SectionTraining, train_on_sections
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import triple
from plaquemap.core.labelled import LabelledBlock
from plaquemap.core.model import Model, ModelCard, TrainingData
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.labelled import read_labelled
from plaquemap.formats.labelled.runs import read_run_labels
from plaquemap.formats.labelled.sections import holds_sections, parse_pixel_size, read_sections
from plaquemap.formats.model_folder import model_folder, write_model
from plaquemap.store.base import Store
from plaquemap.store.folder import FolderStore
from plaquemap.store.outputs import refuse_inputs_inside
from plaquemap.training.held_out import deal
from plaquemap.training.resuming import check_training, train_once
from plaquemap.training.views import median_box_um

if TYPE_CHECKING:
    from plaquemap.training.lesson import Learnt, Lesson

_MODULES = {"default": "default_method", "chen2023": "chen2023"}
_VERSIONS = {"default": 4, "chen2023": 2, "own": 2}
"""Raise a method's when it changes, so that training does not resume from the old one's state."""
_FEW_OBJECTS, _POOR_F1 = 30, 0.6


@dataclass(frozen=True)
class TrainResult:
    out: Path
    card: ModelCard

    def summary(self) -> str:
        data, scores = self.card.data, self.card.scores
        assert data and scores
        truth = "their masks" if data.labels == "masks" else "the outlines that their boxes imply"
        lines = [
            f"Learnt from {data.objects:,} objects, at voxels of {spell_um(self.card.voxel_size)}.",
            f"On the {scores.objects:,} objects of the held-out blocks: precision "
            f"{scores.precision:.2f}, recall {scores.recall:.2f}, F1 {scores.f1:.2f}, and Dice "
            f"{scores.dice:.2f} against {truth}.",
            f"The threshold, {self.card.least_score:.2f}, was picked on those blocks, so expect "
            "less elsewhere.",
        ]
        if scores.objects < _FEW_OBJECTS:
            lines.append("Note: So few objects make these scores uncertain. Label more blocks.")
        if scores.f1 < _POOR_F1:
            lines.append(
                "Note: This model is poor. Check that every object in each block is marked, and "
                "label more blocks."
            )
        return "\n".join([*lines, f"Use it with: plaquemap run INPUT --model {self.out} ..."])


def train(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    method: str | None = None,
    voxel_size: Sequence[float] | None = None,
    start_from: str | Path | None = None,
    seed: int = 0,
    steps: int | None = None,
    progress: bool = False,
) -> TrainResult | SectionTraining:
    """Learn a marker from a folder of labelled 3D blocks or sections. Needs the `train` extra.

    Given the same `out` again, it goes on where it stopped. An earlier model there is only
    replaced at the end. `start_from` is a model for sections to fine-tune.
    """
    data, out = Path(data).expanduser(), Path(out).expanduser()
    refuse_inputs_inside(out, data, None if start_from is None else model_folder(start_from))
    options: dict[str, Any] = {"seed": seed, "steps": steps, "progress": progress}
    if holds_sections(data):
        labelled = read_sections(data, parse_pixel_size(voxel_size))
        return train_on_sections(*labelled, out, method=method, start_from=start_from, **options)
    if start_from is not None:
        raise InputError("--start-from is for stained sections. Leave it out for 3D blocks.")
    return train_on(read_labelled(data, voxel_size), out, method=method or "default", **options)


def train_on(
    blocks: list[LabelledBlock],
    out: Path,
    *,
    method: str | Callable[[Lesson], Learnt] = "default",
    seed: int = 0,
    steps: int | None = None,
    progress: bool = False,
) -> TrainResult:
    """`train`, for blocks that are in memory. The method may be a function of your own."""
    check_training(seed, steps)
    learn = _method_named(method) if isinstance(method, str) else method
    # Only the train extra has these.
    import torch

    from plaquemap.training.checkpoints import Checkpoints
    from plaquemap.training.lesson import Lesson

    deal(blocks)  # Too few labels are refused before anything is written.
    data = _describe(blocks, seed)
    name = method.strip().lower() if isinstance(method, str) else "own"
    key = f"{name}-{_VERSIONS[name]}-{data.sha256[:16]}-{seed}-{steps}"

    def teach(store: Store) -> tuple[Model, bytes]:
        checkpoints = Checkpoints(store, seed, progress)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        model, weights, held = learn(Lesson(blocks, steps, device, checkpoints, detect_in))
        learnt_from = data.model_copy(update={"held_out": tuple(block.name for block in held)})
        card = ModelCard.model_validate(dict(model.card, format_version=2, data=learnt_from))
        return replace(model, card=card), weights

    return TrainResult(out, train_once(out, key, teach).card)


def _method_named(name: str) -> Callable[[Lesson], Learnt]:
    if not (module := _MODULES.get(name.strip().lower())):
        raise InputError(f"There is no method {name!r:.40}. Give {' or '.join(_MODULES)}.")
    return importlib.import_module(f"plaquemap.training.{module}").learn


def _describe(blocks: list[LabelledBlock], seed: int) -> TrainingData:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(ascii([block.name, block.group, block.image.shape, block.voxel_um]).encode())
        for array in block.image, block.boxes, block.mask:
            digest.update(b"" if array is None else array.tobytes())
    return TrainingData(
        labels="boxes" if blocks[0].mask is None else "masks",
        blocks=tuple(block.name for block in blocks),
        held_out=(),
        objects=sum(len(block.boxes) for block in blocks),
        median_box_um=triple(median_box_um(blocks).round(2).tolist()),
        sha256=digest.hexdigest(),
        seed=seed,
    )


def detect_in(blocks: list[LabelledBlock], model: Model) -> list[tuple[np.ndarray, np.ndarray]]:
    """What `run` finds in each block: ids on the block's own grid, and the score of each id."""
    found = []
    with tempfile.TemporaryDirectory(prefix="plaquemap-") as name:
        store = FolderStore(Path(name))
        write_model(store.under("model"), model, b"")
        for number, block in enumerate(blocks):
            image, out = store.root / f"{number}.tif", store.root / str(number)
            tifffile.imwrite(image, block.image, photometric="minisblack", metadata={"axes": "ZYX"})
            settings = {"model": str(store.root / "model"), "voxel_size": block.voxel_um}
            objects = run(image, out, workers=1, progress=False, **settings).objects()
            found.append((read_run_labels(out).data, np.append(0.0, objects["score"])))
    return found
