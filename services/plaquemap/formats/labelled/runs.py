"""The objects that a finished run found, on the grid of the image that it was given."""

from pathlib import Path

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Volume
from plaquemap.core.labelled import labels_on
from plaquemap.core.sample import Channel
from plaquemap.core.series import Series, Slide
from plaquemap.formats import layout
from plaquemap.formats.finished_run import FinishedRun, choose_marker
from plaquemap.formats.labelled.files import refuse_large
from plaquemap.formats.pyramid import Pyramid
from plaquemap.formats.slides.pyramid import PlanePyramid
from plaquemap.store.folder import FolderStore


def image_of(out: Path, run: FinishedRun, marker: str | None) -> Channel | Slide:
    """The one input that a mask can be compared with."""
    marker = choose_marker(list(run.inputs.markers), marker)
    if not isinstance(run.inputs, Series):
        return run.inputs.markers[marker]
    if len(run.inputs.all_slides) > 1:
        raise InputError(f"{out} is a run on several slides. Give its model as the prediction.")
    return run.inputs.slides[0]


def read_run_labels(out: Path, marker: str | None = None) -> Volume:
    run = FinishedRun.read(out)
    grid, working = image_of(out, run, marker).grid, run.working_grid
    for shape in grid.shape, working.shape:
        refuse_large(out, shape)
    markers = list(run.inputs.markers)
    prefix = layout.labels_prefix(choose_marker(markers, marker), markers)
    if isinstance(run.inputs, Series):
        ids = read_plane(out, run, prefix)[None]
    else:
        ids = Pyramid(_holding(out, prefix), prefix).read(Box.of(working.shape))
    return Volume(labels_on(ids, working, grid), grid)


def read_plane(out: Path, run: FinishedRun, prefix: str) -> np.ndarray:
    """The colours or labels of a run on one slide, on its working grid."""
    plane = PlanePyramid(_holding(out, prefix), prefix).read()
    if plane.shape[:2] != run.working_grid.shape[1:]:
        raise InputError(f"{out} holds coarser labels only. Run again with --full-resolution.")
    return plane


def _holding(out: Path, prefix: str) -> FolderStore:
    if not (out / prefix).is_dir():
        raise InputError(f"{out} lacks {prefix}. Give the same `plaquemap run` again.")
    return FolderStore(out)
