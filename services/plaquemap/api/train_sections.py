"""`plaquemap train` on pictures of stained sections."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.labelled_section import LabelledSection
from plaquemap.core.stain_model import (
    WINDOWS,
    SectionData,
    SectionLabels,
    StainCard,
    StainMethod,
    StainModel,
)
from plaquemap.formats.model_folder import load_stain_model
from plaquemap.store.base import Store
from plaquemap.training.resuming import TORCH, check_training, train_once
from plaquemap.training.stains.outlines import outline_boxes
from plaquemap.training.stains.validation import hold_out

_VERSION = 1
"""Raise it when a method changes, so that training does not resume from the old one's state."""
_POOR_DICE, _POOR_BIAS = 0.6, 0.1
_TRUTHS = {
    "masks": "masks",
    "boxes": "outlines that the boxes imply",
    "scribbles": "scribbles, which are easier than whole images",
}


@dataclass(frozen=True)
class SectionTraining:
    out: Path
    card: StainCard

    def summary(self) -> str:
        data, scores, (threshold,) = self.card.data, self.card.scores, self.card.thresholds
        assert data and scores
        lines = [
            f"Learnt from the {data.labels} of {len(data.images):,} images, at "
            f"{threshold.pixel_um:g} µm a pixel.",
            f"On held-out pixels: precision {scores.precision:.2f}, recall {scores.recall:.2f}, "
            f"Dice {scores.dice:.2f} and ROC AUC {scores.roc_auc:.3f}, against the "
            f"{_TRUTHS[data.labels]}.",
            f"The threshold, {threshold.probability:.2f}, leaves their load off by "
            f"{scores.load_bias:+.1%}.",
        ]
        if data.labels != "masks":
            lines.append("Note: Only masks say how much deposit there is. Look at the outlines.")
        if scores.dice < _POOR_DICE or abs(scores.load_bias) > _POOR_BIAS:
            lines.append("Note: This model is poor. Check the labels, add some, or train longer.")
        return "\n".join([*lines, f"Use it with: plaquemap run SLIDE --model {self.out} ..."])


def train_on_sections(
    labels: SectionLabels,
    sections: list[LabelledSection],
    out: Path,
    *,
    method: str | None = None,
    start_from: str | Path | None = None,
    seed: int = 0,
    steps: int | None = None,
    progress: bool = False,
) -> SectionTraining:
    """`train`, for sections that are in memory."""
    name, start = _method_and_start(method, start_from)
    if name == "forest" and steps is not None:
        raise InputError("A forest is not trained in steps. Leave out --steps.")
    check_training(seed, steps, ["sklearn"] if name == "forest" else TORCH)
    begun = load_stain_model(start or "default")
    pixel_um = begun.card.working_pixel_um(max(section.pixel_um for section in sections))
    sections = outline_boxes(sections) if labels == "boxes" else sections
    sections = [section.at(pixel_um) for section in sections]
    training, held_out = hold_out(sections)
    data = _describe(labels, sections, sections if name == "forest" else held_out, seed)

    def learn(store: Store) -> tuple[StainModel, bytes]:
        # Only the train extra has what these import.
        if name == "forest":
            from plaquemap.training.stains.weighted_forest import learn_forest

            model, weights = learn_forest(sections, seed, progress), b""
        else:
            from plaquemap.training.checkpoints import Checkpoints
            from plaquemap.training.stains.learning import learn_network

            checkpoints = Checkpoints(store, seed, progress)
            model, weights = learn_network(name, training, held_out, start, steps, checkpoints)
        origin = f"Model {begun.sha256[:16]}, then the" if start else "The"
        fields = {"data": data, "trained_on": f"{origin} images under `data`"}
        return replace(model, card=model.card.model_copy(update=fields)), weights

    key = f"{name}-{_VERSION}-{data.sha256[:16]}-{seed}-{steps}-{start and begun.sha256[:16]}"
    return SectionTraining(out, train_once(out, key, learn).card)


def _method_and_start(
    method: str | None, start: str | Path | None
) -> tuple[StainMethod, str | Path | None]:
    """The default method goes on from the shipped model, unless it is given another."""
    own = None if start is None else load_stain_model(start).card.method
    name = (method or own or "default").strip().lower()
    if name not in WINDOWS:
        raise InputError(
            f"There is no method {method!r:.40} for sections. Give {', '.join(WINDOWS)}."
        )
    if own == "forest":
        raise InputError("A forest cannot go on learning. Train one on all the labels together.")
    if own not in (None, name):
        raise InputError(f"{start} was made by the method {own}, not {name}. Leave out --method.")
    return cast(StainMethod, name), start or ("default" if name == "default" else None)


def _describe(
    labels: SectionLabels,
    sections: list[LabelledSection],
    held_out: list[LabelledSection],
    seed: int,
) -> SectionData:
    digest = hashlib.sha256()
    for s in sections:
        digest.update(ascii([s.name, s.group, s.image.shape, s.pixel_um]).encode())
        for array in s.image, s.share, s.known:
            digest.update(np.ascontiguousarray(array).data)
    return SectionData(
        labels=labels,
        images=tuple(section.name for section in sections),
        held_out=tuple(dict.fromkeys(section.name for section in held_out)),
        sha256=digest.hexdigest(),
        seed=seed,
    )
