"""The objects that a finished run found, on the grid of the image that it was given."""

from pathlib import Path

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Volume
from plaquemap.core.labelled import labels_on
from plaquemap.formats import layout
from plaquemap.formats.finished_run import FinishedRun, choose_marker
from plaquemap.formats.labelled.files import refuse_large
from plaquemap.formats.pyramid import Pyramid
from plaquemap.store.folder import FolderStore


def read_run_labels(out: Path, marker: str | None = None) -> Volume:
    run = FinishedRun.read(out)
    marker = choose_marker(list(run.inputs.markers), marker)
    grid, working = run.inputs.markers[marker].grid, run.working_grid
    for shape in grid.shape, working.shape:
        refuse_large(out, shape)
    prefix = layout.labels_prefix(marker, list(run.inputs.markers))
    if not (out / prefix).is_dir():
        raise InputError(f"{out} lacks {prefix}. Give the same `plaquemap run` again.")
    ids = Pyramid(FolderStore(out), prefix).read(Box.of(working.shape))
    return Volume(labels_on(ids, working, grid), grid)
