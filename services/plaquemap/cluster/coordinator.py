"""The coordinator: it follows the registry and the workers' reports, and asks for what is next.

It writes no result and deletes none. All that it can do wrong is ask for something twice.
"""

import logging
from collections import Counter
from typing import get_args

from pydantic import ValidationError

from plaquemap.cluster.bus import Bus, Delivery
from plaquemap.cluster.config import Config
from plaquemap.cluster.life import Chime, Life
from plaquemap.cluster.messages import SERVICES, Finished, Work
from plaquemap.cluster.metrics import SampleMetrics, WorkMetrics
from plaquemap.cluster.registry import Entry, Registry, State
from plaquemap.cluster.runs import Runs
from plaquemap.cluster.topology import COORDINATOR, CRASH_LIMIT, DEAD
from plaquemap.core.errors import OutageError

_log = logging.getLogger(__name__)
_REPORTS_AT_ONCE = 500
_LOOKING_S = 1.0


class Coordinator:
    def __init__(self, config: Config, life: Life) -> None:
        self._config, self._life = config, life
        self._registry = Registry(config)
        self._work_metrics, self._sample_metrics = WorkMetrics(COORDINATOR), SampleMetrics()

    def lead(self, bus: Bus) -> None:
        """Starts from the store each time: another coordinator may have led meanwhile."""
        runs, looking = Runs(self._config, self._registry, bus), Chime(_LOOKING_S)
        reminding = Chime(self._config.reminder_seconds)
        for route in COORDINATOR, DEAD:
            bus.consume(route, prefetch=_REPORTS_AT_ONCE)
        deliveries: list[Delivery] = []
        try:
            while not self._life.stopping:
                self._life.beat()
                if reminding.due:
                    with reminding.doing():
                        runs.remind()
                try:
                    self._take_turn(bus, runs, deliveries, looking)
                except OutageError as error:
                    self._work_metrics.paused(True)
                    self._life.back_off("Paused", error)
                deliveries += bus.receive(0.2)
        finally:
            self._sample_metrics.show({}, {}, {})

    def _take_turn(self, bus: Bus, runs: Runs, deliveries: list[Delivery], looking: Chime) -> None:
        for delivery in deliveries:
            if delivery.route == DEAD:
                self._bury(delivery.body, runs)
            else:
                self._note(delivery.body, runs, bus)
        runs.advance()
        bus.acknowledge(deliveries)
        deliveries.clear()
        if looking.due:
            with looking.doing():
                entries = self._registry.entries()
                runs.follow(entries)
                self._show(entries, runs)
            self._work_metrics.paused(False)
            self._life.recovered()
            runs.advance()

    def _note(self, body: bytes, runs: Runs, bus: Bus) -> None:
        try:
            runs.finish(Finished.model_validate_json(body))
        except ValidationError:
            bus.publish(DEAD, body)

    def _bury(self, body: bytes, runs: Runs) -> None:
        place = self._registry.keep_dead_letter(body)
        try:
            work = Work.model_validate_json(body)
        except ValidationError:
            _log.error("Dead letter", extra={"kept_at": place})
        else:
            _log.error("Dead letter", extra={"kept_at": place, "sample": work.sample})
            runs.fail(work, _cause(work))
        self._work_metrics.failed("dead_letter")

    def _show(self, entries: dict[str, Entry], runs: Runs) -> None:
        states = Counter[str](dict.fromkeys((*get_args(State), "queued"), 0))
        for name, entry in entries.items():
            queued = entry.state == "running" and name not in runs.scheduled
            states["queued" if queued else entry.state] += 1
        backlog, shares = Counter[str](dict.fromkeys(SERVICES, 0)), {}
        for name, run in runs.scheduled.items():
            assert run.schedule
            backlog.update(run.schedule.backlog())
            shares[name] = run.schedule.share_done
        self._sample_metrics.show(states, shares, backlog)
        for name, run in runs.scheduled.items():
            if (progress := run.progress()).is_news_after(run.shown):
                self._registry.show_progress(name, progress)
                run.shown = progress


def _cause(work: Work) -> str:
    if work.verdict:
        return work.verdict
    return (
        f"{work.title} was cut off {CRASH_LIMIT + 1} times, most likely for want of memory. "
        f"Give the {work.service} service more, and then run `plaquemap retry`."
    )
