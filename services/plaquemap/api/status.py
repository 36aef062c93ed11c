"""`plaquemap status`: where each sample in the cluster stands."""

from dataclasses import dataclass
from datetime import datetime

from plaquemap.cluster.config import read_config
from plaquemap.cluster.registry import PROGRESS_REFRESHED, Entry, Registry, now
from plaquemap.core.errors import ending_on_outage

_WIDEST_NAME = 48


@dataclass(frozen=True)
class SampleStatus:
    name: str
    state: str
    """waiting (for its files), queued, running, done, failed or cancelled."""
    message: str
    """What is missing, what went wrong, or what was found."""
    since: datetime
    results: str
    """Where they are, or will be."""
    stage: str = ""
    progress: float | None = None
    """From 0 to 1."""
    seconds_left: float | None = None
    """At the pace so far."""

    def describe(self) -> str:
        """Without the name."""
        parts = [self.message]
        if self.state == "running":
            left = f"about {_duration(self.seconds_left)} left" if self.seconds_left else ""
            parts = [self.stage, f"{self.progress:.0%} done", left, self.message]
        details = "; ".join(filter(None, parts))
        return f"{self.state}: {details}" if details else self.state

    def summary(self) -> str:
        return _printable(f"{self.name}  {self.describe()}")


@dataclass(frozen=True)
class Status:
    samples: tuple[SampleStatus, ...]

    def summary(self) -> str:
        if not self.samples:
            return "The cluster has seen no sample yet."
        width = min(_WIDEST_NAME, max(len(sample.name) for sample in self.samples))
        lines = (f"{sample.name:{width}}  {sample.describe()}" for sample in self.samples)
        return "\n".join(map(_printable, lines))


def status(sample: str | None = None) -> Status:
    """Of one sample, or of all by name. It reads the results bucket, and needs no service up."""
    registry = Registry(read_config())
    with ending_on_outage():
        if sample is None:
            entries = [entry for _, entry in sorted(registry.entries().items())]
        else:
            entries = [registry.find(sample)]
        return Status(tuple(status_of(entry, registry) for entry in entries))


def status_of(entry: Entry, registry: Registry) -> SampleStatus:
    name, results = entry.name, str(registry.out(entry.name).root)
    if entry.state != "running":
        share = 1.0 if entry.state == "done" else None
        return SampleStatus(name, entry.state, entry.message, entry.since, results, progress=share)
    progress = registry.progress(entry)
    if progress is None:
        message = "for the stats service, or being compared there" if entry.is_study else ""
        return SampleStatus(name, "queued", message, entry.since, results)
    silence, message, left = now() - progress.at, "", progress.seconds_left
    if silence > 5 * PROGRESS_REFRESHED:
        message, left = (
            f"no word from the coordinator for {_duration(silence.total_seconds())}",
            None,
        )
    return SampleStatus(
        name, "running", message, entry.since, results, progress.stage, progress.share, left
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _printable(line: str) -> str:
    """A name in a bucket may hold anything, such as a terminal's control codes."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in line)
