"""One replica of a stage's service: take a message, have it done, and answer for it.

A task runs in a child process, so that native code cannot hold up the heartbeats, and under a
lock, so that no two copies of it ever write at once. The child is killed the moment that the lock
is in doubt.
"""

import logging
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, wait
from contextlib import ExitStack
from typing import Self

from pydantic import ValidationError

from plaquemap.cluster.attempt import Outcome
from plaquemap.cluster.bus import Bus, Delivery, Lock
from plaquemap.cluster.config import Config
from plaquemap.cluster.life import Life
from plaquemap.cluster.messages import Work
from plaquemap.cluster.metrics import WorkMetrics
from plaquemap.cluster.registry import Registry
from plaquemap.cluster.topology import COORDINATOR, DEAD
from plaquemap.core.errors import OutageError
from plaquemap.runtime.pool import child_processes

_log = logging.getLogger(__name__)
_OUTAGE_FORGOTTEN_S = 60


class Worker:
    def __init__(
        self, service: str, config: Config, life: Life, attempt: Callable[[Config, Work], Outcome]
    ) -> None:
        self._service, self._config, self._life, self._attempt = service, config, life, attempt
        self._registry = Registry(config)
        self._metrics = WorkMetrics(service)
        self._children = ExitStack()
        self._child: Executor | None = None
        self._last_outage = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill_child()

    def serve(self, bus: Bus) -> None:
        bus.consume(self._service, prefetch=1)
        while not self._life.stopping:
            self._life.beat()
            if self._last_outage and time.monotonic() > self._last_outage + _OUTAGE_FORGOTTEN_S:
                self._resume()
            for delivery in bus.receive(0.5):
                self._handle(bus, delivery)

    def _handle(self, bus: Bus, delivery: Delivery) -> None:
        try:
            work = Work.model_validate_json(delivery.body)
        except ValidationError as error:
            _log.error("Unreadable message", extra={"error": error.errors()[0]["msg"]})
            bus.publish(DEAD, delivery.body)
            bus.acknowledge([delivery])
            return
        # The lock of a worker that died can outlast the return of its message by a moment.
        if_locked = Outcome("postponed" if delivery.redelivered or work.postponements else "spare")
        with bus.lock(work.id, door=work.sample) as lock:
            outcome = self._try(work, lock) if lock else if_locked
        self._report(work, outcome)
        if self._life.stopping or outcome.kind == "outage":
            bus.stop_consuming()
        if outcome.kind == "crash":
            bus.give_back(delivery)
            return
        self._answer(bus, work, outcome)
        bus.acknowledge([delivery])
        if outcome.kind == "outage":
            self._pause(bus, outcome.error)
        elif outcome.kind not in ("postponed", "spare"):
            self._resume()

    def _try(self, work: Work, lock: Lock) -> Outcome:
        """The run is checked under the lock: whoever ends it later will find the lock."""
        try:
            if not self._registry.running(work.sample, work.run):
                return Outcome("outdated")
            self._metrics.busy(True)
            return self._supervise(work, lock)
        except OutageError as error:
            return Outcome("outage", str(error))
        except BrokenExecutor:
            self._kill_child()
            return Outcome("crash", "The task's process died, most likely for want of memory.")
        finally:
            self._metrics.busy(False)

    def _supervise(self, work: Work, lock: Lock) -> Outcome:
        self._child = self._child or self._children.enter_context(child_processes(1))
        future = self._child.submit(self._attempt, self._config, work)
        try:
            while not wait([future], timeout=1).done:
                self._life.beat()
                if lock.heard_knock():
                    return Outcome("postponed")
        finally:
            if not future.done():
                self._kill_child()
        return future.result()

    def _kill_child(self) -> None:
        self._children.close()
        self._child = None

    def _answer(self, bus: Bus, work: Work, outcome: Outcome) -> None:
        """Work that is published anew starts again at no crashes."""

        def again(delay_s: float, **counts: int) -> None:
            bus.publish(work.service, work.model_copy(update=counts), work.urgent, delay_s)

        first_delay_s = self._config.retry_seconds
        if outcome.kind in ("done", "duplicate"):
            bus.publish(COORDINATOR, work.finished())
        elif outcome.kind == "outage":
            again(0)
        elif outcome.kind == "postponed":
            delay_s = first_delay_s * 4 ** min(work.postponements, 2)
            again(delay_s, postponements=work.postponements + 1)
        elif outcome.kind == "error" and work.failures < self._config.retries:
            again(first_delay_s * 4**work.failures, failures=work.failures + 1)
        elif outcome.kind in ("error", "refused"):
            bus.publish(DEAD, work.model_copy(update={"verdict": _verdict(work, outcome)}))

    def _report(self, work: Work, outcome: Outcome) -> None:
        box = work.box.name if work.box else None
        about = {"sample": work.sample, "run": work.run, "action": work.action, "box": box}
        if outcome.cost:
            self._metrics.done(*outcome.cost)
            about["seconds"] = f"{outcome.cost.seconds:.3f}"
        elif outcome.kind in ("duplicate", "spare", "outdated"):
            self._metrics.skipped()
        if outcome.error:
            self._metrics.failed(outcome.kind if outcome.kind in ("outage", "crash") else "error")
            about |= {"error": outcome.error, "traceback": outcome.traceback}
        level = logging.WARNING if outcome.error else logging.INFO
        _log.log(level, "Task ended", extra={"outcome": outcome.kind, **about})

    def _pause(self, bus: Bus, reason: str) -> None:
        """The next task shows whether the outage is over."""
        self._metrics.paused(True)
        self._life.back_off("Paused", reason)
        self._last_outage = time.monotonic()
        if not self._life.stopping:
            bus.consume(self._service, prefetch=1)

    def _resume(self) -> None:
        self._last_outage = 0.0
        self._metrics.paused(False)
        self._life.recovered()


def _verdict(work: Work, outcome: Outcome) -> str:
    if outcome.kind == "refused":
        return outcome.error
    return (
        f"{work.title} failed in each of {work.failures + 1} attempts, with {outcome.error}\n"
        f"The {work.service} service's log has the details. `plaquemap retry` tries again."
    )
