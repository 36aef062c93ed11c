"""A program that can be started, stopped, killed and started again on the same ports."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import psutil

HOST = "127.0.0.1"
# Below the ports of outgoing connections, one of which could take a server's while it is down.
_PORT_BLOCKS = range(20_000, 32_000, 500)
_WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _free_ports() -> Iterator[int]:
    """From a block that other launchers keep out of, because its first port is held here."""
    for first in _PORT_BLOCKS:
        with socket.socket() as claim:
            if _binds(claim, first):
                for port in itertools.cycle(range(first + 1, first + _PORT_BLOCKS.step)):
                    with socket.socket() as probe:
                        free = _binds(probe, port)
                    if free:
                        yield port


def _binds(candidate: socket.socket, port: int) -> bool:
    try:
        candidate.bind((HOST, port))
    except OSError:
        return False
    return True


free_port = _free_ports().__next__


def fetch(request: str | urllib.request.Request) -> bytes:
    with _WITHOUT_PROXY.open(request, timeout=30) as response:
        body: bytes = response.read()
    return body


def answers(url: str) -> bool:
    try:
        fetch(url)
    except OSError:
        return False
    return True


def wait_until(condition: Callable[[], object], what: str, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds:g} s for {what}.")
        time.sleep(0.1)


class Process:
    """Runs with its children in a process group, and appends its output to `log`."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        environment: Mapping[str, str] | None = None,
        companion: Process | None = None,
    ) -> None:
        """A `companion` starts first, and lives through restarts to the end of the `with` block."""
        self.command, self.log, self._companion = command, log, companion
        self.environment = {**os.environ, **(environment or {})}
        self._child: subprocess.Popen[bytes] | None = None

    def ready(self) -> bool:
        return True

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int:
        assert self._child is not None
        return self._child.pid

    def start(self, wait: bool = True) -> Self:
        """Does nothing to a process that is running."""
        if self._companion:
            self._companion.start()
        if not self.running:
            self.kill()  # One that ended by itself may have left children.
            self.log.parent.mkdir(parents=True, exist_ok=True)
            with self.log.open("ab") as log:
                self._child = subprocess.Popen(
                    self.command,
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=0,
                )
        if wait:
            wait_until(self._came_up, f"{self.log.stem} to start: see {self.log}")
        return self

    def stop(self, seconds: float = 60) -> int | None:
        """SIGTERM, then SIGKILL after `seconds`, as Kubernetes does. Returns the exit status."""
        if self._child is None:
            return None
        child = self._child
        child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(seconds)
        self.kill()
        return child.returncode

    def kill(self) -> None:
        """`kill -9` of the program and its children."""
        if self._child is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
            self._child = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def cpu_seconds(self) -> float:
        """Of the running program and its children, since it last started."""
        parent, seconds = psutil.Process(self.pid), 0.0
        for process in parent, *parent.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])
        return seconds

    def _came_up(self) -> bool:
        if not self.running:
            tail = self.log.read_text(errors="replace")[-3000:]
            raise RuntimeError(f"{self.log.stem} ended while it was starting:\n{tail}")
        return self.ready()

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self.kill()
        if self._companion:
            self._companion.kill()
