"""The embedded runner: a sample's unfinished steps, on this computer's cores."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack

from tqdm import tqdm

from plaquemap.core.messages import BaseTask
from plaquemap.runtime.pool import worker_pool
from plaquemap.runtime.steps import Ledger, Step, receipt_key
from plaquemap.runtime.worker import perform, stage_of
from plaquemap.store.base import Store

_BAR = "{desc:22} {percentage:3.0f}% |{bar}| {n_fmt}/{total_fmt}, {elapsed} gone, {remaining} left"


def run_steps(steps: Sequence[Step], store: Store, workers: int, progress: bool) -> None:
    """Do the steps that `Ledger.prepare` returned. Earlier ones get a free worker first."""
    ledger = Ledger(store)
    shared = (phase.tasks for step in steps for phase in step.phases if len(phase.tasks) > 1)
    stages = {stage_of(tasks.template.action) for tasks in shared}
    with worker_pool(workers, sorted(stages)) as pool, ExitStack() as bars:
        cursors = [_Cursor(step, ledger, bars, progress) for step in steps]
        _drive(cursors, pool, store, workers)


class _Cursor:
    """How far one step has come."""

    def __init__(self, step: Step, ledger: Ledger, bars: ExitStack, progress: bool) -> None:
        self.step, self.done = step, False
        self.ready: deque[BaseTask] = deque()
        self._ledger, self._bars, self._progress = ledger, bars, progress
        self._phases, self._unfinished = iter(step.phases), 0
        self._receipts = ledger.receipts(step)

    def advance(self) -> None:
        """Once a phase is complete, release the next one's tasks or close the step."""
        while not self._unfinished and not self.done:
            phase = next(self._phases, None)
            if phase is None:
                self._ledger.close(self.step)
                self.done = True
                return
            self.ready.extend(t for t in phase.tasks if receipt_key(t) not in self._receipts)
            self._unfinished, total = len(self.ready), len(phase.tasks)
            hidden = not (self._progress and phase.title and self.ready)
            bar = tqdm(
                None,
                phase.title,
                total,
                initial=total - len(self.ready),
                disable=hidden,
                bar_format=_BAR,
                smoothing=0.05,
            )
            self._bar = self._bars.enter_context(bar)

    def finished_one(self) -> None:
        self._unfinished -= 1
        self._bar.update()
        if not self._unfinished:
            self._bar.close()


def _drive(cursors: list[_Cursor], pool: Executor, store: Store, workers: int) -> None:
    running: dict[Future[None], _Cursor] = {}
    unfinished = {cursor.step for cursor in cursors}
    while cursors:
        for cursor in cursors:
            if len(running) >= workers:
                break
            if not unfinished.isdisjoint(cursor.step.needs):
                continue
            cursor.advance()
            if cursor.done:
                unfinished.remove(cursor.step)
            while cursor.ready and len(running) < workers:
                running[pool.submit(perform, cursor.ready.popleft(), store)] = cursor
        cursors = [cursor for cursor in cursors if not cursor.done]
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            future.result()
            running.pop(future).finished_one()
