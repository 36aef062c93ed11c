"""Doing one piece of work, in a worker's child process, and saying how it went."""

import functools
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from plaquemap.cluster.config import Config
from plaquemap.cluster.effort import voxels
from plaquemap.cluster.logs import log_as_json
from plaquemap.cluster.messages import Work
from plaquemap.cluster.order import read_order
from plaquemap.cluster.registry import Entry, Registry
from plaquemap.core.errors import InputChangedError, InputError, OutageError
from plaquemap.core.messages import Action, BaseTask
from plaquemap.runtime.steps import Ledger, Step
from plaquemap.runtime.worker import perform
from plaquemap.store.base import Store
from plaquemap.store.bucket import bytes_moved
from plaquemap.triton.address import use_triton

_LONGEST_ERROR = 2000


class Cost(NamedTuple):
    action: Action
    seconds: float
    voxels: int
    read_bytes: int
    written_bytes: int


@dataclass(frozen=True)
class Outcome:
    kind: Literal[
        "done",
        "duplicate",  # It had been done.
        "outdated",  # Its run is over.
        "spare",  # Another copy is being done, and will be answered for.
        "postponed",  # It was interrupted, or its lock may be that of a worker that just died.
        "outage",
        "crash",
        "error",
        "refused",  # The input is at fault, so another attempt would fail alike.
    ]
    error: str = ""
    traceback: str = ""
    cost: Cost | None = None


def attempt(
    config: Config, work: Work, perform: Callable[[BaseTask, Store], None] = perform
) -> Outcome:
    """The caller holds the work's lock."""
    registry = _start(config, work.service)
    try:
        try:
            return _do(config, registry, work, perform)
        except InputChangedError as error:
            # With no fingerprint, it starts again once the inbox has been looked at.
            if registry.running(work.sample, work.run):
                waiting = f"{error.args[0]} changed during the run, which will start again"
                registry.record(Entry(name=work.sample, state="waiting", message=waiting))
            return Outcome("outdated")
    except OutageError as error:
        return Outcome("outage", str(error))
    except InputError as error:
        return Outcome("refused", str(error)[:_LONGEST_ERROR])
    except Exception as error:
        described = f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
        return Outcome("error", described, traceback.format_exc())


@functools.cache
def _start(config: Config, service: str) -> Registry:
    log_as_json(service)
    if service == "detect":
        use_triton(config.triton_url)
    return Registry(config)


def _do(
    config: Config, registry: Registry, work: Work, perform: Callable[[BaseTask, Store], None]
) -> Outcome:
    if work.action in ("ingest.prepare", "ingest.seal", "stats.compare"):
        entry = registry.running(work.sample, work.run)
        if entry:
            _do_whole(work.action, entry, registry, config)
        return Outcome("done" if entry else "outdated")
    out = registry.out(work.sample)
    ledger, step = Ledger(out), _steps(out, work.run).get(work.step)
    if step is None:
        raise InputError(f"The run has no step {work.step!r}.")
    if work.action.endswith(".close"):
        (ledger.tidy if ledger.is_closed(step) else ledger.close)(step)
        return Outcome("done")
    task = _task(step, work)
    # In this order, since closing a step deletes the receipts once it counts as closed.
    if ledger.has_receipt(task) or ledger.is_closed(step):
        return Outcome("duplicate")
    started, before = time.perf_counter(), bytes_moved()
    perform(task, out)
    read, written = (total - earlier for total, earlier in zip(bytes_moved(), before, strict=True))
    seconds = time.perf_counter() - started
    return Outcome("done", cost=Cost(task.action, seconds, voxels(task), read, written))


def _do_whole(action: str, entry: Entry, registry: Registry, config: Config) -> None:
    """Work on a whole sample or study. Only those services' images have the readers."""
    if action == "stats.compare":
        from plaquemap.cluster.studies import compare_study

        compare_study(entry, registry, config)
    else:
        from plaquemap.cluster import bookends

        chore = bookends.prepare if action == "ingest.prepare" else bookends.seal
        chore(entry, registry, config.place("inbox"))


@functools.lru_cache(maxsize=32)
def _steps(out: Store, run: str) -> dict[str, Step]:
    order = read_order(out, run)
    if order is None:
        raise InputError(f"The working files in {out.root} were removed during the run.")
    return {step.folder: step for step in order.steps()}


def _task(step: Step, work: Work) -> BaseTask:
    for phase in step.phases:
        if phase.tasks.template.action == work.action and phase.tasks.has(work.box):
            return phase.tasks.on(work.box)
    raise InputError(f"The step {step.name} has no task {work.action} on {work.box}.")
