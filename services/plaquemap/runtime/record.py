"""run.json, which both runners write last to say that a result is whole."""

import json
import platform
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import distributions
from typing import Any

from plaquemap.core.messages import Job
from plaquemap.formats import layout
from plaquemap.runtime.steps import Ledger, Step
from plaquemap.store.base import Store

_LIBRARIES = ("plaquemap", "numpy", "scipy", "numba", "openvino", "itk-elastix", "tensorstore")


def write_record(job: Job, steps: Sequence[Step], store: Store) -> dict[str, Any]:
    """Once all of a job's steps are closed. Returns what was written."""
    summaries = {step.name: Ledger(store).summary(step) for step in steps}
    seconds: Counter[str] = Counter()
    for summary in summaries.values():
        seconds.update(summary["seconds"])
    record = {
        "format_version": layout.FORMAT_VERSION,
        "findings": summaries["stats"]["remarks"][0].splitlines(),
        "notes": job.notes,
        "settings": job.settings.model_dump(mode="json"),
        "inputs": job.sample.model_dump(mode="json"),
        "working_grid": vars(job.grid),
        "model_sha256": job.model_sha256,
        "runtimes": {m: summaries[f"objects-{m}"]["remarks"] for m in job.sample.markers},
        "versions": _versions(),
        "stage_seconds": {stage: round(total, 2) for stage, total in seconds.items()},
    }
    text = json.dumps(record, indent=2)
    store.write(layout.RUN_RECORD, text.encode() + b"\n")
    return json.loads(text)


def _versions() -> dict[str, str]:
    """Of those that are installed: a service's image has only what it needs."""
    found = {name: package.version for name in _LIBRARIES for package in distributions(name=name)}
    return {"python": platform.python_version()} | found
