"""The job of one run, which ingest settles once and the other services plan from."""

from pydantic import BaseModel, ConfigDict, ValidationError

from plaquemap.core.errors import InputError
from plaquemap.core.messages import Job, SeriesJob
from plaquemap.runtime.planner import plan
from plaquemap.runtime.steps import Step
from plaquemap.store.base import Store
from plaquemap.store.ownership import WORK

_KEY = f"{WORK}/order.json"


class Order(BaseModel):
    model_config = ConfigDict(frozen=True)

    run: str
    job: Job | SeriesJob
    folders: list[str]
    """Of the steps, as the version that prepared the output planned them."""

    def steps(self) -> list[Step]:
        steps = plan(self.job)
        if [step.folder for step in steps] != self.folders:
            raise InputError(
                "The services are of different versions of plaquemap, or were upgraded during "
                "the run. Bring them to one version."
            )
        return steps

    def write(self, out: Store) -> None:
        out.write(_KEY, self.model_dump_json().encode())


def read_order(out: Store, run: str) -> Order | None:
    """None until the output has been prepared for this run."""
    try:
        order = Order.model_validate_json(out.read(_KEY))
    except FileNotFoundError, ValidationError:
        return None
    return order if order.run == run else None
