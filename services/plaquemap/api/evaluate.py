"""`plaquemap evaluate`: found objects against true masks."""

import functools
import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted

from plaquemap.api.evaluate_inputs import (
    Found,
    is_model,
    notes_on_model,
    patch_segmenter,
    patches_for,
    read_found,
)
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector
from plaquemap.core.settings import parse_settings
from plaquemap.formats.finished_run import FinishedRun, is_run
from plaquemap.formats.images import is_zarr
from plaquemap.formats.images.reader import naming_damage, spell_shape
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.labelled.box_table import BLOCKS, read_groups
from plaquemap.formats.labelled.files import (
    IMAGE_SUFFIXES,
    MASKS,
    block_name,
    by_name,
    child,
)
from plaquemap.formats.labelled.runs import image_of
from plaquemap.formats.labelled.sections import parse_pixel_size
from plaquemap.formats.slides import PICTURE_SUFFIXES
from plaquemap.measurement.curves import Curves
from plaquemap.measurement.evaluation import Scores, Tally, pool, tally, tally_by_size
from plaquemap.store.outputs import new_file

_CURVE_FILES = ".png", ".csv"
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
    curves: Curves | None = None
    """Only where every pixel has a score."""
    as_json: bool = False

    def summary(self) -> str:
        return self.to_json() if self.as_json else self._table()

    def to_json(self) -> str:
        """The overall figures are at the top level. One without a value is null."""
        content = asdict(self, dict_factory=_without_nan)
        del content["as_json"], content["curves"]
        content = content.pop("overall") | content
        if self.curves:
            points = _points(self.curves).to_dict("list").items()
            content |= _without_nan(list(_areas(self.curves).items()))
            content["curves"] = {k: [None if math.isnan(p) else p for p in v] for k, v in points}
        return json.dumps(content, indent=2)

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
        if self.curves:
            text += (
                "\nBy pixel: ROC AUC {roc_auc:.3f}, average precision {average_precision:.3f}, and "
                "recall {recall_at_precision_90:.3f} at precision 0.9."
            ).format_map(_areas(self.curves))
        return "\n".join([text, *(f"Note: {note}" for note in self.notes)])


def evaluate(
    prediction: str | os.PathLike[str],
    truth: str | os.PathLike[str],
    *,
    voxel_size: Sequence[float] | None = None,
    marker: str | None = None,
    probabilities: bool = False,
    curves: str | os.PathLike[str] | None = None,
    json: bool = False,
) -> Evaluation:
    """Score a mask, a probability map or a run's OUT against a true mask, or folders of those.

    Folders are paired by name. A model for sections is run on the images beside the masks.
    `curves` is a file for the ROC and precision-recall curves, as a picture or as CSV.
    `json` chooses the form of the result's summary.
    """
    prediction, truth = Path(prediction).expanduser(), Path(truth).expanduser()
    if curves is not None and Path(curves).suffix.lower() not in _CURVE_FILES:
        raise InputError(f"--curves must end in one of {', '.join(_CURVE_FILES)}.")
    given_um = _given_size(truth, voxel_size)
    result = replace(_compare(prediction, truth, given_um, marker, probabilities), as_json=json)
    if curves is not None:
        _write_curves(result.curves, Path(curves).expanduser())
    return result


def _compare(
    prediction: Path, truth: Path, given_um: Vector | None, marker: str | None, probabilities: bool
) -> Evaluation:
    with naming_damage(truth):
        truths = _masks(truth)
    with naming_damage(prediction):
        if is_model(prediction):
            predictions, read = patches_for(truth, truths), patch_segmenter(prediction, given_um)
        else:
            predictions = _paired(prediction, truth, truths)
            read = functools.partial(read_found, marker=marker, probabilities=probabilities or None)
    pairs = (
        (
            name,
            *_fitting(path, read(path), truths[name], read_found(truths[name], marker), given_um),
        )
        for name, path in predictions.items()
    )
    groups = read_groups(child(truth, BLOCKS) if truth.is_dir() else truth / BLOCKS, truths)
    result = _score(pairs, groups)
    if is_model(prediction):
        result.notes.extend(notes_on_model(prediction, predictions))
    return result


def _given_size(truth: Path, sizes: Sequence[float] | None) -> Vector | None:
    if isinstance(sizes, Sequence) and len(sizes) == 2 and (pixel_um := parse_pixel_size(sizes)):
        return 1.0, *pixel_um
    return parse_settings({"image": truth, "voxel_size": sizes}).voxel_size


def _score(pairs: Iterable[tuple[str, Found, np.ndarray]], groups: dict[str, str]) -> Evaluation:
    blocks: dict[str, Tally] = {}
    by_group, by_size, unsized, curves = defaultdict(list), defaultdict(list), [], []
    for name, (found, voxel_um, scores), true in pairs:
        blocks[name] = tally(found, true, voxel_um)
        by_group[groups[name]].append(blocks[name])
        if voxel_um and len(true) > 1:  # The classes are of volume.
            for size, part in tally_by_size(found, true, voxel_um).items():
                by_size[size].append(part)
        unsized += [] if voxel_um else [name]
        curves += [] if scores is None else [Curves.of(scores, true > 0)]
    if 0 < len(unsized) < len(blocks):
        raise InputError(f"Block {unsized[0]} states no voxel size. Give --voxel-size [Z] Y X.")
    return Evaluation(
        overall=pool(list(blocks.values())),
        size_classes={size: pool(parts) for size, parts in by_size.items()},
        groups={group: pool(parts) for group, parts in by_group.items()},
        by_block={name: pool([one]) for name, one in blocks.items()},
        notes=_notes([name for name in groups if name not in blocks], bool(unsized)),
        curves=Curves.pooled(curves) if len(curves) == len(blocks) else None,
    )


def _areas(curves: Curves) -> dict[str, object]:
    return {
        "roc_auc": curves.roc_auc,
        "average_precision": curves.average_precision,
        "recall_at_precision_90": curves.recall_at(0.9),
    }


def _points(curves: Curves) -> pd.DataFrame:
    columns = {n: getattr(curves, n) for n in ("recall", "precision", "false_positive_rate")}
    return pd.DataFrame({"threshold": np.linspace(0, 1, len(curves.deposit)), **columns})


def _write_curves(curves: Curves | None, file: Path) -> None:
    if curves is None:
        raise InputError(
            "Curves need a score for every pixel. Give probability maps with --probabilities, a "
            "model for sections, or a run on a slide."
        )
    from plaquemap.report.curves import draw_curves  # matplotlib is slow to import.

    with new_file(file) as path:
        if file.suffix.lower() == ".csv":
            _points(curves).to_csv(path, index=False)
        else:
            draw_curves(curves, path)


def _notes(unscored: list[str], unsized: bool) -> list[str]:
    notes = []
    if unscored:
        notes.append(f"Left out, for want of a prediction: {', '.join(unscored)}.")
    if unsized:
        notes.append("HD95 and size classes need the voxel size. Give --voxel-size [Z] Y X.")
    return notes


def _is_one(path: Path) -> bool:
    return not path.is_dir() or is_zarr(path) or is_run(path)


def _masks(path: Path) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if _is_one(path):
        return {block_name(path.name): path}
    folder = masks if (masks := child(path, MASKS)).is_dir() else path
    found = by_name([folder], (*IMAGE_SUFFIXES, *PICTURE_SUFFIXES))
    for out in natsorted(filter(is_run, folder.iterdir())):
        if found.setdefault(out.name, out) != out:
            raise InputError(f"{found[out.name]} and {out} are for the same block. Keep one.")
    if not found:
        raise InputError(
            f"{path} holds no masks or runs. Give a folder with a TIFF, PNG or NIfTI mask for each "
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
            run = FinishedRun.read(path)
            name = block_name(image_of(path, run, next(iter(run.inputs.markers))).path.name)
        if name not in truths:
            raise InputError(f"{truth} has no mask named {name} for {path}. Name the two alike.")
        if paired.setdefault(name, path) != path:
            raise InputError(f"{paired[name]} and {path} are both for block {name}. Keep one.")
    return paired


def _fitting(
    prediction: Path, found: Found, truth: Path, true: Found, given_um: Vector | None
) -> tuple[Found, np.ndarray]:
    """What was found, with the voxel size that counts, and the true ids."""
    if found.ids.shape != true.ids.shape:
        raise InputError(
            f"{prediction} has {spell_shape(found.ids.shape)} voxels, but {truth} has "
            f"{spell_shape(true.ids.shape)}. Give two of the same image, both as z, y, x."
        )
    found_um, true_um, first = found.voxel_um, true.voxel_um, int(len(true.ids) == 1)
    if (
        found_um
        and true_um
        and not (given_um or np.allclose(found_um[first:], true_um[first:], 1e-3))
    ):
        raise InputError(
            f"{prediction} has voxels of {spell_um(found_um)}, but {truth} states "
            f"{spell_um(true_um)}. Give the right size with --voxel-size Z Y X."
        )
    return found._replace(voxel_um=given_um or true_um or found_um), true.ids


def _without_nan(pairs: list[tuple[str, object]]) -> dict[str, Any]:
    return {key: None if isinstance(v, float) and math.isnan(v) else v for key, v in pairs}
