"""What `evaluate` can compare: masks, probability maps, runs, and a model's own scores."""

import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Grid, Vector
from plaquemap.core.labelled import as_objects, labels_on
from plaquemap.core.labelled_section import rescale_colours
from plaquemap.core.model import SCORE_STEPS
from plaquemap.core.stain_model import StainModel
from plaquemap.formats import layout
from plaquemap.formats.finished_run import FinishedRun, is_run
from plaquemap.formats.label_values import as_ids
from plaquemap.formats.labelled.files import is_picture, open_block, read_values
from plaquemap.formats.labelled.runs import read_plane, read_run_labels
from plaquemap.formats.labelled.sections import (
    PixelSize,
    list_patches,
    open_patch,
    parse_pixel_size,
    read_whole,
    square_pixel_um,
)
from plaquemap.formats.model_folder import CARD_FILE, load_stain_model
from plaquemap.formats.slides.masks import read_marked
from plaquemap.segmentation.stains.segmenter import Segmenter, score_image, start_segmenter


class Found(NamedTuple):
    """A section is one plane, 1 µm thick."""

    ids: np.ndarray
    voxel_um: Vector | None
    scores: np.ndarray | None = None


def read_found(path: Path, marker: str | None, probabilities: bool | None = False) -> Found:
    """With `probabilities` None, one plane of fractions is taken for them."""
    if is_run(path):
        labels = read_run_labels(path, marker)
        return Found(labels.data, labels.grid.voxel_um, _run_scores(path, labels.grid))
    if is_picture(path):
        values, voxel_um = (read_values if probabilities else read_marked)(path)[None], None
    else:
        source = open_block(path)
        values, voxel_um = source.read(Box.of(source.shape)), source.voxel_um
    fractions = len(values) == 1 and values.dtype.kind == "f" and (values % 1).any()
    if probabilities or (probabilities is None and fractions):
        scores = _as_scores(values, path)
        return Found(as_objects(scores > SCORE_STEPS / 2), voxel_um, scores)
    return Found(as_objects(as_ids(values, path)), voxel_um)


def is_model(path: Path) -> bool:
    return (path / CARD_FILE).is_file() or (str(path) == "default" and not path.exists())


def patches_for(truth: Path, masks: Collection[str]) -> dict[str, Path]:
    """The pictures that have masks, by name."""
    patches = list_patches(truth) if truth.is_dir() else {}
    if not (patches := {name: path for name, path in patches.items() if name in masks}):
        raise InputError(
            f"To score a model, {truth} must hold images/ of sections and masks/ of the same names."
        )
    return patches


def notes_on_model(folder: Path, names: Collection[str]) -> list[str]:
    data = load_stain_model(str(folder)).card.data
    if data and (seen := len(set(data.images).intersection(names))):
        return [f"The model was made with {seen} of these images, so expect less on others."]
    return []


def patch_segmenter(folder: Path, given_um: Vector | None) -> Callable[[Path], Found]:
    model = load_stain_model(str(folder))
    return functools.partial(_segment, parse_pixel_size(given_um), model, start_segmenter(model))


def _segment(
    given_um: PixelSize | None, model: StainModel, segmenter: Segmenter, path: Path
) -> Found:
    """As `run` would, but on the picture's own grid and with no tissue mask."""
    reader = open_patch(path)
    own_um = square_pixel_um(reader, given_um)
    pixel_um = model.card.working_pixel_um(own_um)
    image = rescale_colours(read_whole(reader), (own_um, own_um), pixel_um)
    grid = Grid((1, *reader.shape), (1.0, own_um, own_um))
    scores = score_image(image, model.card, segmenter)[None]
    scores = labels_on(scores, grid.resampled((1.0, pixel_um, pixel_um)), grid)
    return Found(as_objects(scores >= model.card.threshold_at(pixel_um)), grid.voxel_um, scores)


def _run_scores(out: Path, grid: Grid) -> np.ndarray | None:
    """A run keeps no scores, but those of a slide can be had again while its model is there."""
    run = FinishedRun.read(out)
    try:
        model = load_stain_model(run.settings["model"], run.model_sha256)
    except InputError:
        return None
    segmenter = start_segmenter(model, run.settings["precision"] == "fp32")
    scores = score_image(read_plane(out, run, layout.IMAGE), model.card, segmenter)
    return labels_on(scores[None], run.working_grid, grid)


def _as_scores(values: np.ndarray, path: Path) -> np.ndarray:
    whole = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1
    if values.ndim != 3 or not ((values >= 0) & (values <= whole)).all():
        raise InputError(
            f"{path} is not a probability map. Save one channel of 0 to 1, or of 8 or 16 bits."
        )
    return np.rint(values / whole * SCORE_STEPS).astype(np.uint8)
