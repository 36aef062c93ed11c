"""run.json, which both runners write last to say that a result is whole."""

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from plaquemap.core.messages import Job, SeriesJob
from plaquemap.formats import layout
from plaquemap.runtime.steps import Ledger, Step
from plaquemap.runtime.worker import versions
from plaquemap.store.base import Store


def write_record(job: Job | SeriesJob, steps: Sequence[Step], store: Store) -> dict[str, Any]:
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
        **_sample(job, summaries),
        "model_sha256": job.model_sha256,
        "versions": _versions(summaries.values()),
        "stage_seconds": {stage: round(total, 2) for stage, total in seconds.items()},
    }
    text = json.dumps(record, indent=2)
    store.write(layout.RUN_RECORD, text.encode() + b"\n")
    return json.loads(text)


def _sample(job: Job | SeriesJob, summaries: dict[str, dict[str, Any]]) -> dict[str, Any]:
    if isinstance(job, Job):
        return {
            "inputs": job.sample.model_dump(mode="json"),
            "corrections": job.corrections.model_dump(mode="json", exclude_defaults=True),
            "working_grid": vars(job.grid),
            "runtimes": {m: summaries[f"objects-{m}"]["remarks"] for m in job.sample.markers},
        }
    runtimes: dict[str, set[str]] = {}
    for slide in job.series.slides:
        runtimes.setdefault(slide.marker, set()).update(
            summaries[f"objects-{slide.name}"]["remarks"]
        )
    return {
        "inputs": job.series.model_dump(mode="json"),
        "working_grid": vars(job.levels(job.series.slides[0]).working),
        "runtimes": {marker: sorted(names) for marker, names in runtimes.items()},
    }


def _versions(summaries: Iterable[dict[str, Any]]) -> dict[str, str]:
    """Those of every process that took part. After an upgrade midway, a library has two."""
    pairs = {tuple(pair) for summary in summaries for pair in summary.get("versions", [])}
    grouped = itertools.groupby(sorted(pairs | set(versions().items())), key=lambda pair: pair[0])
    return {name: ", ".join(version for _, version in group) for name, group in grouped}
