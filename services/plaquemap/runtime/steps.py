"""Steps, and the ledger of receipts from which any runner can tell what is left to do.

A step's folder is `.plaquemap/steps/<name>/<key>/`. It holds `started`, a receipt for each
finished task, and at last `done`. Beside the folder, `owns.json` lists what the step writes in
the output folder: nothing else there is ever deleted.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from pydantic_core import to_json

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box
from plaquemap.core.messages import BaseTask, Cut
from plaquemap.store.base import Store
from plaquemap.store.ownership import WORK

_STEPS = f"{WORK}/steps"


@dataclass(frozen=True)
class Tasks:
    """One task for each box of a cut, or else a single one. Each is made when it is asked for."""

    template: BaseTask
    cut: Cut | None = None

    def __len__(self) -> int:
        return len(self.cut) if self.cut else 1

    def __iter__(self) -> Iterator[BaseTask]:
        return map(self.on, self.boxes())

    def boxes(self) -> Iterator[Box | None]:
        return map(self.cut.box, range(len(self))) if self.cut else iter([None])

    def has(self, box: Box | None) -> bool:
        return box in self.cut if self.cut and box else self.cut is None and box is None

    def on(self, box: Box | None) -> BaseTask:
        return self.template.model_copy(update={"box": box})


@dataclass
class Phase:
    """Tasks that may run in any order, once the phase before is complete."""

    title: str
    tasks: Tasks


@dataclass(eq=False)
class Step:
    name: str
    depends_on: Any
    """Everything besides `needs` that can change the result, with the algorithm's version."""
    needs: Sequence[Step] = ()
    outputs: Sequence[str] = ()
    cut: str = ""
    """What the tasks depend on but the result does not. Half-done work must agree in it."""
    phases: list[Phase] = field(default_factory=list)

    def __post_init__(self) -> None:
        content = to_json([self.depends_on, [step.folder for step in self.needs]])
        self.folder: str = f"{_STEPS}/{self.name}/{hashlib.sha256(content).hexdigest()[:16]}"


def receipt_prefix(task: BaseTask) -> str:
    """What the receipts of one phase begin with."""
    return f"{task.scratch}/receipts/{task.action}_"


def receipt_key(task: BaseTask) -> str:
    return receipt_prefix(task) + (task.box.name if task.box else "all")


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store

    def unfinished(self, steps: Sequence[Step]) -> list[Step]:
        """Of steps in order of need, those that are not done or that need one that is not."""
        left: list[Step] = []
        for step in steps:
            whole = all(map(self._store.exists, [f"{step.folder}/done", *step.outputs]))
            if not whole or any(need in left for need in step.needs):
                left.append(step)
        return left

    def prepare(self, steps: Sequence[Step], seal: str, whole: bool = True) -> list[Step]:
        """Remove whatever is out of date, keep what can be resumed, and return what is left.

        `seal` is the object that says the result is whole. It goes first. Unless `steps` are
        the `whole` plan, steps that are not among them are kept.
        """
        left = self.unfinished(steps)
        afresh: list[Step] = []
        for step in left:
            if not self._resumable(step) or any(need in afresh for need in step.needs):
                afresh.append(step)
        dropped = set(self._store.names(_STEPS)) - {step.name for step in steps}
        stale = [*(dropped if whole else ()), *(step.name for step in reversed(afresh))]
        self._refuse_foreign_files(afresh, stale)
        if left or stale:
            self._store.delete(seal)
        for name in stale:
            self._erase(name)
        for step in afresh:
            self._store.write(f"{_STEPS}/{step.name}/owns.json", to_json(step.outputs))
            self._store.write(f"{step.folder}/started", step.cut.encode())
        for step in steps:
            if step not in left:
                self.tidy(step)
        return left

    def has_receipt(self, task: BaseTask) -> bool:
        return self._store.has(receipt_key(task))

    def receipts(self, step: Step) -> set[str]:
        """The `receipt_key` of each of a step's finished tasks, from one listing."""
        return set(self._store.keys(f"{step.folder}/scratch/receipts"))

    def is_closed(self, step: Step) -> bool:
        return self._store.has(f"{step.folder}/done")

    def was_closed(self, name: str) -> bool:
        """Whether a step of that name is done, perhaps with other inputs than it now has."""
        keys = self._store.names(f"{_STEPS}/{name}")
        return any(self._store.has(f"{_STEPS}/{name}/{key}/done") for key in keys)

    def close(self, step: Step) -> None:
        """Fold the receipts into one, and free the space that the tasks used."""
        stages: dict[str, float] = {}
        remarks, versions = set(), set()
        for task in (task for phase in step.phases for task in phase.tasks):
            receipt = json.loads(self._store.read(receipt_key(task)))
            stage = task.action.partition(".")[0]
            stages[stage] = stages.get(stage, 0.0) + receipt["seconds"]
            remarks.add(receipt["remark"])
            versions.update(receipt.get("versions", {}).items())
        summary = {
            "seconds": stages,
            "remarks": sorted(remarks - {None}),
            "versions": sorted(versions),
        }
        self._store.write(f"{step.folder}/done", to_json(summary))
        self.tidy(step)

    def tidy(self, step: Step) -> None:
        """For a closed step, in case the closing was cut short."""
        self._store.delete(f"{step.folder}/scratch")

    def summary(self, step: Step) -> dict[str, Any]:
        return json.loads(self._store.read(f"{step.folder}/done"))

    def _resumable(self, step: Step) -> bool:
        started = f"{step.folder}/started"
        if self.is_closed(step) or not self._store.has(started):
            return False
        return self._store.read(started) == step.cut.encode()

    def _refuse_foreign_files(self, steps: Sequence[Step], stale: Sequence[str]) -> None:
        ours = {key for name in stale for key in self._owned(name)}
        for key in (key for step in steps for key in step.outputs):
            if key not in ours and self._store.exists(key):
                raise InputError(
                    f"{self._store.root / key} is in the way, and plaquemap did not write it. "
                    "Move it, or choose another --out."
                )

    def _owned(self, name: str) -> list[str]:
        key = f"{_STEPS}/{name}/owns.json"
        keys = json.loads(self._store.read(key)) if self._store.has(key) else []
        # An output folder may have come from somebody else.
        paths = map(PurePosixPath, keys)
        return [str(p) for p in paths if p.parts and not p.is_absolute() and ".." not in p.parts]

    def _erase(self, name: str) -> None:
        """In this order, a crash at any point leaves nothing that looks usable."""
        for key in set(self._store.names(f"{_STEPS}/{name}")) - {"owns.json"}:
            self._store.delete(f"{_STEPS}/{name}/{key}/started")
            self._store.delete(f"{_STEPS}/{name}/{key}/done")
        for key in self._owned(name):
            self._store.delete(key)
        self._store.delete(f"{_STEPS}/{name}")
