"""A service's HTTP side: /metrics, /healthz (else restart it) and /readyz (it takes work)."""

import threading
import time
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import Self

from prometheus_client import MetricsHandler

from plaquemap.core.errors import InputError


class Probes:
    """A service is alive for `patience_s` after each `beat`, and ready when it says so."""

    def __init__(self, address: str, patience_s: float = 300) -> None:
        self.ready = False
        self._patience_s = patience_s
        self.beat()
        host, _, port = address.rpartition(":")
        try:
            self._server = ThreadingHTTPServer((host, int(port)), _handler(self))
        except (OSError, OverflowError, ValueError) as error:
            raise InputError(
                f"Cannot serve metrics on {address} ({error}). Set PLAQUEMAP_METRICS_ADDRESS to "
                "a free HOST:PORT; each service on one machine needs its own."
            ) from None

    def beat(self) -> None:
        self._last_beat = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._last_beat < self._patience_s

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def _handler(probes: Probes) -> type[MetricsHandler]:
    class Handler(MetricsHandler):
        timeout = 30

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            verdicts = {"/healthz": probes.alive, "/readyz": probes.alive and probes.ready}
            if path == "/metrics":
                super().do_GET()
            elif path in verdicts:
                self.send_response(
                    HTTPStatus.OK if verdicts[path] else HTTPStatus.SERVICE_UNAVAILABLE
                )
                self.end_headers()
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    return Handler
