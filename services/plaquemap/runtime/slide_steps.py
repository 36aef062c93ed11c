"""Building the steps of a series."""

from plaquemap.core.messages import Action, Cut, SeriesJob, SeriesTask
from plaquemap.core.series import Slide
from plaquemap.runtime.steps import Phase, Step, Tasks


class SlideSteps:
    """Adds phases to a step. `needs` are the steps that it reads, by role."""

    def __init__(
        self, job: SeriesJob, step: Step, needs: dict[str, Step], slide: Slide | None = None
    ) -> None:
        self.step = step
        self._job = job.only(slide) if slide else job
        self._inputs = {role: need.folder for role, need in needs.items()}

    def then(self, title: str, action: Action, cut: Cut | None = None) -> SlideSteps:
        task = SeriesTask(
            action=action, job=self._job, folder=self.step.folder, inputs=self._inputs
        )
        self.step.phases.append(Phase(title, Tasks(task, cut)))
        return self
