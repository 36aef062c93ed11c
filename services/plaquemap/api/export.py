"""`plaquemap export`: a result in brainmapper's files."""

import os
from dataclasses import dataclass
from pathlib import Path

from plaquemap.core.errors import InputError, ending_on_outage
from plaquemap.core.places import PlaceLike
from plaquemap.core.sample import Sample
from plaquemap.formats import layout
from plaquemap.formats.brainmapper import write_atlas_tables, write_cell_counter
from plaquemap.formats.finished_run import FinishedRun, choose_marker
from plaquemap.formats.registration_folder import read_spaces
from plaquemap.formats.result_tables import read_objects, read_regions
from plaquemap.store import open_store
from plaquemap.store.inputs import reach
from plaquemap.store.outputs import refuse_inputs_inside
from plaquemap.store.ownership import claim_folder

_ATLAS_FILES = "analysis/summary.csv", "analysis/all_points.csv", "points/points.npy"


@dataclass(frozen=True)
class ExportResult:
    out: Path
    objects: int

    def summary(self) -> str:
        return f"Wrote {self.objects:,} objects to {self.out}"


@ending_on_outage()
def export(
    result: PlaceLike, out: str | os.PathLike[str], *, marker: str | None = None
) -> ExportResult:
    """Write CellCounter XML and, if the run had an atlas, brainmapper's tables and points."""
    root, folder = reach(result), Path(out).expanduser()
    run, source = FinishedRun.read(root), open_store(root)
    if not isinstance(run.inputs, Sample):
        raise InputError(f"{root} holds profiles on slides, and brainmapper's files count in 3D.")
    marker = choose_marker(list(run.inputs.markers), marker)
    refuse_inputs_inside(folder, root)
    objects, raw_um = read_objects(root, marker), run.inputs.grid.voxel_um
    with claim_folder(folder, "export") as store:
        for key in _ATLAS_FILES:
            store.delete(key)
        write_cell_counter(store, objects, raw_um)
        if run.settings["atlas"]:
            atlas_um = read_spaces(source, layout.REGISTRATION).target.grid.voxel_um
            write_atlas_tables(store, objects, read_regions(root, marker), raw_um, atlas_um)
    return ExportResult(folder, len(objects))
