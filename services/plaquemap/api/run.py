"""`plaquemap run`: from a 3D image to every plaque, and to the burden per region."""

import json
import os
import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plaquemap.core.errors import InputError
from plaquemap.core.messages import Job
from plaquemap.formats import layout
from plaquemap.formats.sample import describe_sample, load_settings
from plaquemap.runtime.embedded import run_steps
from plaquemap.runtime.estimate import worker_count
from plaquemap.runtime.job import define_job
from plaquemap.runtime.planner import plan
from plaquemap.runtime.steps import Ledger, Step
from plaquemap.store.folder import FolderStore
from plaquemap.store.outputs import refuse_inputs_inside
from plaquemap.store.ownership import claim_folder

if TYPE_CHECKING:
    import pandas as pd

_LIBRARIES = ("plaquemap", "numpy", "scipy", "numba", "openvino", "itk-elastix", "tensorstore")


@dataclass(frozen=True)
class RunResult:
    out: Path
    record: dict[str, Any]
    """The content of run.json."""

    def objects(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.read_parquet(self.out / "objects.parquet")

    def regions(self) -> "pd.DataFrame":
        import pandas as pd

        if not self.record["settings"]["atlas"]:
            raise InputError(f"{self.out} has no regions, because it was run without an atlas.")
        # An acronym may be NA.
        return pd.read_csv(self.out / "regions.csv", keep_default_na=False, na_values=[""])

    def summary(self) -> str:
        notes = (f"Note: {note}" for note in self.record["notes"])
        return "\n".join([*self.record["findings"], *notes, f"Report: {self.out / layout.REPORT}"])


def run(
    input: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    progress: bool = False,
    **settings: Any,
) -> RunResult:
    """Find and measure every deposit in an image, a folder of planes or a sample.yaml.

    `settings` are the fields of `plaquemap.core.settings.Settings`, such as `voxel_size`,
    `orientation` and `atlas`. Given the same `out` again, only what is unfinished or out of date
    is done. Raises InputError for anything that the user can put right.
    """
    folder = Path(out).expanduser()
    chosen = load_settings(input, **settings)
    job = define_job(describe_sample(chosen), chosen)
    channels = filter(None, [*job.sample.markers.values(), job.sample.reference])
    refuse_inputs_inside(folder, *(channel.path for channel in channels))
    _check_atlas(job)
    steps = plan(job)
    with claim_folder(folder, "run") as store:
        ledger = Ledger(store)
        left = ledger.prepare(steps, layout.RUN_RECORD)
        if left:
            run_steps(left, store, worker_count(job), progress)
        record = _record(job, steps, store)
        store.write(layout.RUN_RECORD, json.dumps(record, indent=2).encode() + b"\n")
    return RunResult(folder, json.loads(json.dumps(record)))


def _check_atlas(job: Job) -> None:
    """A mistyped name must not surface hours later, or cost the results of an earlier run."""
    if job.settings.atlas:
        from plaquemap.formats.atlases import load_atlas
        from plaquemap.measurement.region_tree import resolve_regions

        resolve_regions(load_atlas(job.settings.atlas), job.settings.exclude_regions)


def _record(job: Job, steps: Sequence[Step], store: FolderStore) -> dict[str, Any]:
    summaries = {step.name: Ledger(store).summary(step) for step in steps}
    seconds: Counter[str] = Counter()
    for summary in summaries.values():
        seconds.update(summary["seconds"])
    return {
        "format_version": layout.FORMAT_VERSION,
        "findings": summaries["stats"]["remarks"][0].splitlines(),
        "notes": job.notes,
        "settings": job.settings.model_dump(mode="json"),
        "inputs": job.sample.model_dump(mode="json"),
        "working_grid": vars(job.grid),
        "model_sha256": job.model_sha256,
        "runtimes": {m: summaries[f"objects-{m}"]["remarks"] for m in job.sample.markers},
        "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        "stage_seconds": {stage: round(total, 2) for stage, total in seconds.items()},
    }
