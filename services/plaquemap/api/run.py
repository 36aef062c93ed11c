"""`plaquemap run`: from a 3D image or slides to every plaque, and to the burden per region."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plaquemap.core.errors import InputError, ending_on_outage
from plaquemap.core.messages import Job, SeriesJob
from plaquemap.core.places import Place, PlaceLike, parse_place
from plaquemap.formats import layout
from plaquemap.formats.sample import load_settings
from plaquemap.runtime.assembled import is_unassembled, with_assembly
from plaquemap.runtime.embedded import run_steps
from plaquemap.runtime.estimate import worker_count
from plaquemap.runtime.planner import plan
from plaquemap.runtime.record import write_record
from plaquemap.runtime.settling import inputs_of, settle_job
from plaquemap.runtime.steps import Ledger, Step
from plaquemap.store.base import Store
from plaquemap.store.inputs import reach
from plaquemap.store.outputs import refuse_inputs_inside
from plaquemap.store.ownership import claim

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class RunResult:
    out: Place
    record: dict[str, Any]
    """The content of run.json."""

    def objects(self) -> pd.DataFrame:
        from plaquemap.formats.result_tables import read_objects

        return read_objects(reach(self.out))

    def regions(self) -> pd.DataFrame:
        from plaquemap.formats.result_tables import read_regions

        if not reach(self.out / "regions.csv").is_file():
            raise InputError(f"{self.out} has no regions, because it was run without an atlas.")
        return read_regions(reach(self.out))

    def summary(self) -> str:
        notes = (f"Note: {note}" for note in self.record["notes"])
        return "\n".join([*self.record["findings"], *notes, f"Report: {self.out / layout.REPORT}"])


@ending_on_outage()
def run(
    input: PlaceLike,
    out: PlaceLike,
    *,
    progress: bool = False,
    **settings: Any,
) -> RunResult:
    """Find and measure every deposit in an image, a folder of planes, slides or a sample.yaml.

    `input`, `out` and the paths among the settings may be s3://BUCKET/PATH.
    `settings` are the fields of `plaquemap.core.settings.Settings`, such as `voxel_size`,
    `orientation` and `atlas`. Given the same `out` again, only what is unfinished or out of date
    is done. Raises InputError for anything that the user can put right.
    """
    folder = parse_place(out)
    folder = folder.expanduser() if isinstance(folder, Path) else folder
    chosen = load_settings(input, **settings)
    job = settle_job(chosen)
    refuse_inputs_inside(folder, *inputs_of(job))
    with claim(folder, "run") as store:
        if is_unassembled(job := with_assembly(job, store)):
            _carry_out(job, store, progress)
            job = with_assembly(job, store)
        return RunResult(folder, write_record(job, _carry_out(job, store, progress), store))


def _carry_out(job: Job | SeriesJob, store: Store, progress: bool) -> list[Step]:
    steps = plan(job)
    if left := Ledger(store).prepare(steps, layout.RUN_RECORD):
        run_steps(left, store, worker_count(job), progress)
    return steps
