"""`plaquemap evaluate`: found objects against true masks."""

import json
import math
import os
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector
from plaquemap.core.settings import parse_settings
from plaquemap.formats.finished_run import FinishedRun, is_run
from plaquemap.formats.images import is_zarr
from plaquemap.formats.images.reader import naming_damage, spell_shape
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.labelled.box_table import BLOCKS, read_groups
from plaquemap.formats.labelled.files import (
    MASKS,
    block_name,
    by_name,
    child,
    open_block,
    read_objects,
)
from plaquemap.formats.labelled.runs import read_run_labels
from plaquemap.measurement.evaluation import Scores, Tally, pool, tally, tally_by_size

_HEADINGS = {
    "true_count": "true",
    "found_count": "found",
    "dice": "Dice",
    "sensitivity": "sensitivity",
    "hd95_um": "HD95 µm",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "one_to_one_f1": "1:1 F1",
    "count_bias": "count bias",
    "volume_bias": "volume bias",
}


@dataclass(frozen=True)
class Evaluation:
    overall: Scores
    size_classes: dict[str, Scores]
    groups: dict[str, Scores]
    by_block: dict[str, Scores]
    notes: list[str]
    as_json: bool = False

    def summary(self) -> str:
        return self.to_json() if self.as_json else self._table()

    def to_json(self) -> str:
        """The overall figures are at the top level. One without a value is null."""
        content = asdict(self, dict_factory=_without_nan)
        del content["as_json"]
        return json.dumps(content.pop("overall") | content, indent=2)

    def _table(self) -> str:
        rows = {"all": self.overall}
        rows |= {f"size {name}": scores for name, scores in self.size_classes.items()}
        if len(self.groups) > 1:
            rows |= {f"group {name}": scores for name, scores in self.groups.items()}
        table = pd.DataFrame(map(asdict, rows.values()), list(rows))[list(_HEADINGS)]
        formats = dict.fromkeys(["count bias", "volume bias"], "{:+.1%}".format)
        text = table.rename(columns=_HEADINGS).to_string(
            na_rep="-", float_format="{:.3f}".format, formatters=formats
        )
        return "\n".join([text, *(f"Note: {note}" for note in self.notes)])


def evaluate(
    prediction: str | os.PathLike[str],
    truth: str | os.PathLike[str],
    *,
    voxel_size: Vector | None = None,
    marker: str | None = None,
    json: bool = False,
) -> Evaluation:
    """Score a mask, a label image or a run's OUT against a true mask, or folders of those.

    Folders are paired by name. `json` chooses the form of the result's summary.
    """
    prediction, truth = Path(prediction).expanduser(), Path(truth).expanduser()
    voxel_size = parse_settings({"image": truth, "voxel_size": voxel_size}).voxel_size
    with naming_damage(truth):
        truths = _masks(truth)
    with naming_damage(prediction):
        predictions = _paired(prediction, truth, truths)
    groups = read_groups(child(truth, BLOCKS) if truth.is_dir() else truth / BLOCKS, truths)
    blocks: dict[str, Tally] = {}
    by_group, by_size, unsized = defaultdict(list), defaultdict(list), []
    for name, path in predictions.items():
        found, true, voxel_um = _read_pair(path, truths[name], voxel_size, marker)
        blocks[name] = tally(found, true, voxel_um)
        by_group[groups[name]].append(blocks[name])
        for size, part in (tally_by_size(found, true, voxel_um) if voxel_um else {}).items():
            by_size[size].append(part)
        unsized += [] if voxel_um else [name]
    if 0 < len(unsized) < len(blocks):
        raise InputError(f"Block {unsized[0]} states no voxel size. Give --voxel-size Z Y X.")
    return Evaluation(
        overall=pool(list(blocks.values())),
        size_classes={size: pool(parts) for size, parts in by_size.items()},
        groups={group: pool(parts) for group, parts in by_group.items()},
        by_block={name: pool([one]) for name, one in blocks.items()},
        notes=_notes([name for name in truths if name not in blocks], bool(unsized)),
        as_json=json,
    )


def _notes(unscored: list[str], unsized: bool) -> list[str]:
    notes = []
    if unscored:
        notes.append(f"Left out, for want of a prediction: {', '.join(unscored)}.")
    if unsized:
        notes.append("HD95 and size classes need the voxel size. Give --voxel-size Z Y X.")
    return notes


def _is_one(path: Path) -> bool:
    return not path.is_dir() or is_zarr(path) or is_run(path)


def _masks(path: Path) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if _is_one(path):
        return {block_name(path.name): path}
    folder = masks if (masks := child(path, MASKS)).is_dir() else path
    found = by_name([folder])
    for out in natsorted(filter(is_run, folder.iterdir())):
        if found.setdefault(out.name, out) != out:
            raise InputError(f"{found[out.name]} and {out} are for the same block. Keep one.")
    if not found:
        raise InputError(
            f"{path} holds no masks or runs. Give a folder with a TIFF or NIfTI mask for each "
            "block: boxes alone cannot score outlines."
        )
    return found


def _paired(prediction: Path, truth: Path, truths: dict[str, Path]) -> dict[str, Path]:
    """Each prediction, by the name of its true mask."""
    if _is_one(truth) and _is_one(prediction):
        return dict(zip(truths, _masks(prediction).values(), strict=True))
    paired: dict[str, Path] = {}
    for name, path in _masks(prediction).items():
        if name not in truths and is_run(path):
            image = next(iter(FinishedRun.read(path).inputs.markers.values())).path
            name = block_name(image.name)
        if name not in truths:
            raise InputError(f"{truth} has no mask named {name} for {path}. Name the two alike.")
        if paired.setdefault(name, path) != path:
            raise InputError(f"{paired[name]} and {path} are both for block {name}. Keep one.")
    return paired


def _read_pair(
    prediction: Path, truth: Path, given_um: Vector | None, marker: str | None
) -> tuple[np.ndarray, np.ndarray, Vector | None]:
    (found, found_um), (true, true_um) = _read(prediction, marker), _read(truth, marker)
    if found.shape != true.shape:
        raise InputError(
            f"{prediction} has {spell_shape(found.shape)} voxels, but {truth} has "
            f"{spell_shape(true.shape)}. Give two of the same image, both as z, y, x."
        )
    if found_um and true_um and not given_um and not np.allclose(found_um, true_um, rtol=1e-3):
        raise InputError(
            f"{prediction} has voxels of {spell_um(found_um)}, but {truth} states "
            f"{spell_um(true_um)}. Give the right size with --voxel-size Z Y X."
        )
    return found, true, given_um or true_um or found_um


def _read(path: Path, marker: str | None) -> tuple[np.ndarray, Vector | None]:
    if is_run(path):
        labels = read_run_labels(path, marker)
        return labels.data, labels.grid.voxel_um
    source = open_block(path)
    return read_objects(source), source.voxel_um


def _without_nan(pairs: list[tuple[str, object]]) -> dict[str, Any]:
    return {key: None if isinstance(v, float) and math.isnan(v) else v for key, v in pairs}
