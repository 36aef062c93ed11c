"""Giving a step its phases."""

from typing import Any, Self

from plaquemap.core.geometry import Shape
from plaquemap.core.messages import Action, Cut, Job, SeriesJob, SeriesTask, Task
from plaquemap.runtime.steps import Phase, Step, Tasks


class StepBuilder:
    """`needs` are the steps that this one reads, by role. `common` goes into all its tasks."""

    def __init__(
        self, job: Job | SeriesJob, step: Step, needs: dict[str, Step], **common: Any
    ) -> None:
        inputs = {role: need.folder for role, need in needs.items()}
        self.step, self._kind = step, SeriesTask if isinstance(job, SeriesJob) else Task
        self._common = {"job": job, "folder": step.folder, "inputs": inputs, **common}

    def then(self, title: str, action: Action, cut: Cut | None = None, **own: Any) -> Self:
        task = self._kind(action=action, **self._common, **own)
        self.step.phases.append(Phase(title, Tasks(task, cut)))
        return self

    def then_each(self, title: str, action: Action, counts: Shape) -> Self:
        """A task's box is an index into `counts`, the last of which shares out the work."""
        return self.then(title, action, Cut(counts, (1, 1, 1)), shares=counts[2])
