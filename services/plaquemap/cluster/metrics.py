"""What Prometheus is told. No label takes more than a fixed number of values."""

import heapq
from collections.abc import Iterator, Mapping
from typing import Literal, get_args

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from plaquemap.core.messages import Action

Failure = Literal["error", "outage", "crash", "dead_letter"]
MOST_NAMED_SAMPLES = 20
_BUCKETS_S = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)


class WorkMetrics:
    """Of one replica of a stage's service."""

    def __init__(self, stage: str, registry: CollectorRegistry = REGISTRY) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"plaquemap_{name}", meaning, ["stage", *labels], registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"plaquemap_{name}", meaning, ["stage"], registry=registry).labels(stage)

        seconds = Histogram(
            "plaquemap_task_seconds",
            "Time that finished tasks took.",
            ["stage", "action"],
            buckets=_BUCKETS_S,
            registry=registry,
        )
        voxels = counter("voxels", "Voxels in the boxes of finished tasks.", "action")
        moved = counter("bytes", "Bytes that finished tasks moved.", "direction")
        failures = counter("failures", "Attempts that did not finish a task.", "reason")
        # Every series starts at 0, or `rate` would miss its first step.
        actions = [action for action in get_args(Action) if action.startswith(f"{stage}.")]
        self._seconds = {action: seconds.labels(stage, action) for action in actions}
        self._voxels = {action: voxels.labels(stage, action) for action in actions}
        self._failures = {reason: failures.labels(stage, reason) for reason in get_args(Failure)}
        self._read, self._written = moved.labels(stage, "read"), moved.labels(stage, "written")
        self._skipped = counter("skipped_tasks", "Duplicate and outdated tasks.").labels(stage)
        self._paused = gauge("paused", "1 while waiting for the store or Triton to come back.")
        self._busy = gauge("busy", "1 while doing a task.")

    def done(
        self, action: Action, seconds: float, voxels: int, read_bytes: int, written_bytes: int
    ) -> None:
        self._seconds[action].observe(seconds)
        self._voxels[action].inc(voxels)
        self._read.inc(read_bytes)
        self._written.inc(written_bytes)

    def failed(self, reason: Failure) -> None:
        self._failures[reason].inc()

    def skipped(self) -> None:
        self._skipped.inc()

    def paused(self, paused: bool) -> None:
        self._paused.set(paused)

    def busy(self, busy: bool) -> None:
        self._busy.set(busy)


class SampleMetrics(Collector):
    """Of the coordinator. A scrape sees one whole `show`, and no sample from before it."""

    def __init__(self, registry: CollectorRegistry = REGISTRY) -> None:
        self.show({}, {}, {})
        registry.register(self)

    def show(
        self, states: Mapping[str, int], progress: Mapping[str, float], backlog: Mapping[str, int]
    ) -> None:
        """Samples by state, each running sample's finished share, and tasks to do by stage."""
        furthest = heapq.nlargest(MOST_NAMED_SAMPLES, progress, key=progress.__getitem__)
        named = {sample: progress[sample] for sample in furthest}
        self._families = [
            _gauges("samples", "Samples in the inbox.", "state", states),
            _gauges("sample_progress_ratio", "Of the furthest running samples.", "sample", named),
            _gauges("backlog_tasks", "Tasks to do, whether queued yet or not.", "stage", backlog),
        ]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        return iter(self._families)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"plaquemap_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
