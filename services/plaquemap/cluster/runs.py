"""The coordinator's memory: the runs that are wanted, and how far each has come.

All of it can be rebuilt from the store, and every method may be called again after an outage.
"""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from plaquemap.cluster.bus import Bus
from plaquemap.cluster.config import Config
from plaquemap.cluster.effort import order_of_size
from plaquemap.cluster.messages import SERVICES, Ticket, Work
from plaquemap.cluster.order import read_order
from plaquemap.cluster.registry import Entry, Progress, Registry
from plaquemap.cluster.schedule import Schedule
from plaquemap.core.errors import InputError
from plaquemap.runtime.steps import Ledger, Step

_SHARE_THAT_SHOWS_THE_PACE = 0.02


@dataclass(eq=False)
class Run:
    """It is new, then being prepared, then planned and waiting its turn, and then scheduled."""

    entry: Entry
    being_prepared: bool = False
    steps: list[Step] | None = None
    size: int = 0
    schedule: Schedule | None = None
    began: tuple[float, float] = (0, 0)
    """The time and the share done when it was scheduled."""
    shown: Progress | None = None

    @property
    def preparation(self) -> Work:
        """For a study, it is all that there is to do."""
        entry = self.entry
        if entry.is_study:
            return Work(sample=entry.name, run=entry.run, action="stats.compare")
        return Work(sample=entry.name, run=entry.run, action="ingest.prepare", urgent=True)

    def awaited(self) -> list[Work]:
        if self.schedule:
            return self.schedule.awaited()
        return [self.preparation] if self.being_prepared else []

    def awaits(self, ticket: Ticket) -> bool:
        if self.schedule:
            return self.schedule.awaits(ticket)
        return self.being_prepared and ticket.id == self.preparation.id

    def progress(self) -> Progress:
        assert self.schedule
        share, (began_at, began_with) = self.schedule.share_done, self.began
        left = None
        if share - began_with >= _SHARE_THAT_SHOWS_THE_PACE:
            left = (time.monotonic() - began_at) * (1 - share) / (share - began_with)
        stages = (
            f"{service} {finished:,} of {total:,}" if total > 1 else service
            for service, finished, total in self.schedule.activities()
        )
        stage = ", ".join(dict.fromkeys(stages))
        return Progress(run=self.entry.run, stage=stage, share=share, seconds_left=left)


class Runs:
    def __init__(self, config: Config, registry: Registry, bus: Bus) -> None:
        self._config, self._registry, self._bus = config, registry, bus
        self._runs: dict[str, Run] = {}
        self.scheduled: dict[str, Run] = {}
        self._unsettled = False

    def follow(self, entries: Mapping[str, Entry]) -> None:
        """Drop the runs that are over, and take on the new ones in order of arrival."""
        wanted = {name: entry for name, entry in entries.items() if entry.state == "running"}
        for name, run in list(self._runs.items()):
            if name not in wanted or wanted[name].run != run.entry.run:
                self._drop(name)
        for name in sorted(wanted.keys() - self._runs.keys(), key=lambda n: (wanted[n].since, n)):
            self._runs[name] = Run(wanted[name])
            self._unsettled = True

    def finish(self, ticket: Ticket) -> None:
        if run := self._awaiting(ticket):
            if run.schedule:
                run.schedule.finish(ticket)
            elif run.entry.is_study:
                self._drop(ticket.sample)
            else:
                run.being_prepared, self._unsettled = False, True

    def fail(self, ticket: Ticket, message: str) -> None:
        """A dead letter that nobody waits for, such as a late copy, harms no sample."""
        if run := self._awaiting(ticket):
            self._fail(run, message)

    def advance(self) -> None:
        """Publish all the work that may be asked for now."""
        if self._unsettled:
            all_asked = self._prepare()
            self._give_turns()
            self._unsettled = not all_asked
        for run in self.scheduled.values():
            assert run.schedule
            for work in run.schedule.release():
                self._ask(work)

    def remind(self) -> None:
        """Ask again where a queue is empty. A copy of work that is being done is dropped."""
        emptied = set(filter(self._bus.is_empty, SERVICES))
        for run in self._runs.values():
            for work in run.awaited():
                if work.service in emptied:
                    self._ask(work)

    def _ask(self, work: Work) -> None:
        self._bus.publish(work.service, work, work.urgent)

    def _prepare(self) -> bool:
        """False if there is more to do here even if nothing else happens."""
        room = self._config.window - sum(run.being_prepared for run in self._runs.values())
        new = [run for run in self._runs.values() if not (run.steps or run.being_prepared)]
        for run in new[:room]:
            try:
                self._plan(run)
            except InputError as error:
                self._fail(run, str(error))
        return not new[:room]

    def _plan(self, run: Run) -> None:
        if order := read_order(self._registry.out(run.entry.name), run.entry.run):
            run.steps, run.size = order.steps(), order_of_size(order.job)
        # Preparing erases old output, which no task of an earlier run may write to after that.
        elif not self._bus.knock(run.entry.name):
            self._ask(run.preparation)
            run.being_prepared = True

    def _give_turns(self) -> None:
        busy = Counter(run.size for run in self.scheduled.values())
        for name, run in self._runs.items():
            if run.steps and not run.schedule and busy[run.size] < self._config.samples_at_once:
                ledger = Ledger(self._registry.out(name))
                run.schedule = Schedule(name, run.entry.run, run.steps, ledger, self._config.window)
                run.began = time.monotonic(), run.schedule.share_done
                self.scheduled[name] = run
                busy[run.size] += 1

    def _awaiting(self, ticket: Ticket) -> Run | None:
        run = self._runs.get(ticket.sample)
        return run if run and run.entry.run == ticket.run and run.awaits(ticket) else None

    def _fail(self, run: Run, message: str) -> None:
        self._registry.end(run.entry.name, run.entry.run, "failed", message)
        self._drop(run.entry.name)

    def _drop(self, name: str) -> None:
        self._bus.knock(name)  # Its running tasks stop.
        self._registry.show_progress(name, None)
        del self._runs[name]
        self.scheduled.pop(name, None)
        self._unsettled = True
