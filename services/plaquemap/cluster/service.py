"""Putting a service together, and running it until it is told to stop."""

import functools
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from plaquemap.cluster.attempt import Outcome, attempt
from plaquemap.cluster.config import Config
from plaquemap.cluster.coordinator import Coordinator
from plaquemap.cluster.health import Probes
from plaquemap.cluster.life import Life
from plaquemap.cluster.logs import log_as_json
from plaquemap.cluster.messages import Work
from plaquemap.cluster.topology import COORDINATOR
from plaquemap.cluster.worker import Worker

_log = logging.getLogger(__name__)


def run_service(
    name: str, config: Config, attempt: Callable[[Config, Work], Outcome] = attempt
) -> None:
    """SIGTERM or SIGINT lets the running task finish. A second one does not."""
    log_as_json(name)
    with _stop_on_signal() as stop, Probes(config.metrics_address) as probes:
        life = Life(config, stop, probes)
        if name == COORDINATOR:
            lead = Coordinator(config, life).lead
            life.stay_connected(functools.partial(life.when_alone, COORDINATOR, lead))
        else:
            watching = _watch_meanwhile(config, life.another(), stop) if name == "ingest" else None
            with Worker(name, config, life, attempt) as worker:
                life.stay_connected(worker.serve)
            if watching and watching.done():
                watching.result()
    _log.info("Stopped")


def _watch_meanwhile(config: Config, life: Life, stop: threading.Event) -> Future[None]:
    """On a thread and a connection of its own, so that a long task keeps no sample waiting."""
    from plaquemap.cluster.watcher import Watcher  # Only ingest's image has the readers.

    ended = Future[None]()
    session = functools.partial(life.when_alone, "watcher", Watcher(config, life).watch)

    def watch() -> None:
        try:
            life.stay_connected(session)
        except Exception as error:
            ended.set_exception(error)
            stop.set()

    # It leaves nothing half done, so a long listing need not hold up the exit.
    threading.Thread(target=watch, daemon=True).start()
    return ended


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    stop = threading.Event()
    earlier = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def drain(*_: object) -> None:
        restore()
        # The interrupted thread may be holding the event's lock.
        threading.Thread(target=stop.set).start()

    for number in earlier:
        signal.signal(number, drain)
    try:
        yield stop
    finally:
        stop.set()
        restore()
