"""The processes that do tasks."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from plaquemap.core.errors import InputError
from plaquemap.runtime.memory import reuse_memory
from plaquemap.runtime.worker import import_stage

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# loky would take a stage's imports for a leak, and restart the worker.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


@contextmanager
def worker_pool(workers: int, stages: Sequence[str]) -> Iterator[Executor]:
    """One worker is this process itself. No worker outlives the `with` block.

    Several import `stages` side by side as they start, and not each in turn while the rest wait.
    """
    if workers == 1:
        with threadpool_limits(1), ExitStack() as settings:
            settings.callback(reuse_memory())
            yield _ThisProcess()
        return
    with child_processes(workers, stages) as pool:
        try:
            yield pool
        except BrokenExecutor as error:
            raise InputError(
                "A worker was killed, most likely for want of memory. Give the same command again "
                "with fewer --workers; finished work is kept."
            ) from error


@contextmanager
def child_processes(count: int, stages: Sequence[str] = ()) -> Iterator[Executor]:
    """They are killed at the end of the `with` block, whatever they are doing."""
    # Unlike the standard pool, loky does not run the calling script again in each worker.
    from loky import ProcessPoolExecutor

    arguments, environment = (os.getpid(), stages), _ONE_THREAD | _NO_RESTARTS
    pool = ProcessPoolExecutor(count, initializer=_settle_in, initargs=arguments, env=environment)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


class _ThisProcess(Executor):
    def submit(self, fn: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


def _settle_in(parent: int, stages: Sequence[str]) -> None:
    _follow(parent)
    reuse_memory()
    for stage in stages:
        import_stage(stage)


def _follow(parent: int) -> None:
    """Die with the parent, whose lock on the folder is gone after a `kill -9`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.05)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
