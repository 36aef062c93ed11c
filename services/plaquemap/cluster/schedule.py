"""What to ask for next in one run of one sample. Each task costs the same, however many there are.

Only the tasks that are out are remembered. The rest are receipts in the store, or boxes that have
not been made yet.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from plaquemap.cluster.effort import expected_seconds
from plaquemap.cluster.messages import Ticket, Work
from plaquemap.core.geometry import Box
from plaquemap.runtime.steps import Ledger, Phase, Step, receipt_key, receipt_prefix


@dataclass
class _Round:
    """A phase, or a chore, whose pieces may be out together."""

    action: Any
    total: int = 1
    finished: int = 0
    seconds: float = 0.0
    """What all of its pieces are expected to take."""
    unasked: Iterator[Box | None] = field(default_factory=lambda: iter([None]))
    out: set[Box | None] = field(default_factory=set)

    @property
    def service(self) -> str:
        return str(self.action).partition(".")[0]

    @classmethod
    def of(cls, phase: Phase, receipts: set[str]) -> _Round:
        tasks, prefix = phase.tasks, receipt_prefix(phase.tasks.template)
        finished = sum(key.startswith(prefix) for key in receipts)
        unasked = tasks.boxes()
        if finished:
            unasked = (task.box for task in tasks if receipt_key(task) not in receipts)
        seconds = expected_seconds(tasks.template)
        return cls(tasks.template.action, len(tasks), finished, seconds, unasked)


class Schedule:
    def __init__(
        self, sample: str, run: str, steps: Sequence[Step], ledger: Ledger, window: int
    ) -> None:
        """At most `window` pieces are out at each service."""
        self._sample, self._run, self._window = sample, run, window
        self._out: Counter[str] = Counter()
        self._rounds: dict[str, deque[_Round]] = {}
        self._needs = {step.folder: [need.folder for need in step.needs] for step in steps}
        self._seconds = sum(expected_seconds(p.tasks.template) for s in steps for p in s.phases)
        for step in ledger.unfinished(steps):
            receipts = ledger.receipts(step)
            rounds = deque(_Round.of(phase, receipts) for phase in step.phases)
            rounds.append(_Round(f"{rounds[-1].service}.close"))
            self._rounds[step.folder] = rounds
        self._needs[""] = list(self._rounds)
        self._rounds[""] = deque([_Round("ingest.seal")])

    def release(self) -> list[Work]:
        """All that may be asked for now, and has not been."""
        released: list[Work] = []
        for step, rounds in list(self._rounds.items()):
            if self._is_free(step):
                while rounds and self._fill(step, rounds[0], released):
                    rounds.popleft()
                if not rounds:
                    del self._rounds[step]
        return released

    def awaited(self) -> list[Work]:
        current = ((step, rounds[0]) for step, rounds in self._rounds.items())
        return [self._work(step, each, box) for step, each in current for box in each.out]

    def awaits(self, ticket: Ticket) -> bool:
        rounds = self._rounds.get(ticket.step)
        return bool(rounds and rounds[0].action == ticket.action and ticket.box in rounds[0].out)

    def finish(self, ticket: Ticket) -> None:
        """Any report but the first of a piece that is out changes nothing."""
        if self.awaits(ticket):
            current = self._rounds[ticket.step][0]
            current.out.remove(ticket.box)
            current.finished += 1
            self._out[current.service] -= 1

    @property
    def share_done(self) -> float:
        left = sum(each.seconds * (1 - each.finished / each.total) for each in self._all_rounds())
        return min(1.0, max(0.0, 1 - left / self._seconds))

    def backlog(self) -> Counter[str]:
        """Pieces to do by service, whether they are out or not."""
        left: Counter[str] = Counter()
        for each in self._all_rounds():
            left[each.service] += each.total - each.finished
        return left

    def activities(self) -> list[tuple[str, int, int]]:
        """The service, finished pieces and all pieces of each round that is under way."""
        current = (rounds[0] for rounds in self._rounds.values())
        return [(each.service, each.finished, each.total) for each in current if each.out]

    def _all_rounds(self) -> Iterator[_Round]:
        return (each for rounds in self._rounds.values() for each in rounds)

    def _is_free(self, step: str) -> bool:
        return not any(need in self._rounds for need in self._needs[step])

    def _fill(self, step: str, current: _Round, released: list[Work]) -> bool:
        """Add what the window has room for. True if the round turns out to be complete."""
        while self._out[current.service] < self._window:
            try:
                box = next(current.unasked)
            except StopIteration:
                return not current.out
            current.out.add(box)
            self._out[current.service] += 1
            released.append(self._work(step, current, box))
        return False

    def _work(self, step: str, current: _Round, box: Box | None) -> Work:
        # A short round is a small sample's, or holds up all the rest of a large one.
        urgent = current.total <= max(1, self._window // 4)
        sample, run, action = self._sample, self._run, current.action
        return Work(sample=sample, run=run, action=action, step=step, box=box, urgent=urgent)
