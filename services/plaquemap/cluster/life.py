"""What every service does besides its work: reconnecting, answering probes, and stopping."""

import copy
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from plaquemap.cluster.bus import BUS_ERRORS, Bus, parse_url
from plaquemap.cluster.config import Config
from plaquemap.cluster.health import Probes

_log = logging.getLogger(__name__)
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 15.0


class Life:
    """Of one loop. A service is ready when all of its loops are."""

    def __init__(self, config: Config, stop: threading.Event, probes: Probes) -> None:
        self._parameters = parse_url(config.need("bus_url"))
        self._stop, self._probes = stop, probes
        self._pause_s = _FIRST_PAUSE_S
        self._ready, self._readiness_lock = {self: False}, threading.Lock()

    def another(self) -> Self:
        """For a second loop of the same service."""
        other = copy.copy(self)
        self._ready[other] = False
        return other

    @property
    def stopping(self) -> bool:
        return self._stop.is_set()

    def beat(self) -> None:
        self._probes.beat()

    def stay_connected(self, session: Callable[[Bus], None]) -> None:
        """Run `session`, on a new connection whenever one is lost, until it is time to stop."""
        while not self.stopping:
            try:
                with Bus(self._parameters) as bus:
                    self.recovered()
                    session(bus)
            except BUS_ERRORS as error:
                self.back_off("No connection to RabbitMQ", repr(error))

    def back_off(self, what: str, why: object) -> None:
        """Wait, twice as long as last time unless `recovered` was called since."""
        _log.warning(what, extra={"error": why, "pause_s": self._pause_s})
        self._set_ready(False)
        self._wait(self._pause_s)
        self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)

    def recovered(self) -> None:
        self._pause_s = _FIRST_PAUSE_S
        self._set_ready(True)

    def when_alone(self, role: str, session: Callable[[Bus], None], bus: Bus) -> None:
        """Stand by for as long as another replica has the role, and then run `session`."""
        door = f".{role}"  # No sample has a hidden name.
        while not self.stopping:
            # The broker logs an error for each refused lock, and none for a knock.
            if not bus.knock(door):
                with bus.lock(role, door) as lock:
                    if lock:
                        _log.info("Took over", extra={"role": role})
                        session(bus)
            self._wait(1)

    def _wait(self, seconds: float) -> None:
        if threading.current_thread() is threading.main_thread():  # Else it would hide a hang.
            self.beat()
        self._stop.wait(seconds)

    def _set_ready(self, ready: bool) -> None:
        with self._readiness_lock:
            self._ready[self] = ready
            self._probes.ready = all(self._ready.values())


class Chime:
    """Says when something periodic is due. It gets a fifth of the time at most, however slow."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next = seconds, 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def doing(self) -> Iterator[None]:
        """It stays due if the `with` block fails."""
        started = time.monotonic()
        yield
        self._next = started + max(self._seconds, 5 * (time.monotonic() - started))
