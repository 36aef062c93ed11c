"""What later commands need to know of a run, from its run.json."""

from typing import Any, Self

from pydantic import BaseModel, ValidationError

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid
from plaquemap.core.sample import Sample
from plaquemap.core.series import Series
from plaquemap.formats import layout
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import InputPath
from plaquemap.store.ownership import mark_key

_MAX_RECORD_BYTES = 2**24
# By the last word of a runtime's name, where that is not the precision itself.
_PRECISIONS = {"f32": "fp32", "Forest": "fp32", "CUDAExecutionProvider": "tf32"}


def is_run(folder: InputPath) -> bool:
    """Finished or not."""
    return (folder / layout.RUN_RECORD).is_file() or (folder / mark_key("run")).is_file()


class FinishedRun(BaseModel):
    format_version: int
    settings: dict[str, Any]
    inputs: Sample | Series
    working_grid: Grid
    model_sha256: str
    runtimes: dict[str, list[str]]
    """By marker."""

    def precisions(self, marker: str) -> set[str]:
        """Those that the network ran in, since `fastest` is another on each processor."""
        if self.settings["precision"] == "fp32":
            return {"fp32"}
        words = (name.rpartition(" ")[2] for name in self.runtimes[marker])
        return {_PRECISIONS.get(word, word) for word in words}

    @property
    def is_sections(self) -> bool:
        return isinstance(self.inputs, Series)

    @classmethod
    def read(cls, out: InputPath) -> Self:
        path = out / layout.RUN_RECORD
        if not path.is_file():
            raise InputError(f"The run in {out} is not finished. Give `plaquemap run` again.")
        try:
            run = cls.model_validate_json(read_text(path, _MAX_RECORD_BYTES))
        except ValidationError:
            raise InputError(f"{path} is damaged. Give the same `plaquemap run` again.") from None
        if run.format_version > layout.FORMAT_VERSION:
            raise InputError(f"{out} was written by a newer plaquemap. Upgrade this one.")
        return run


def choose_marker(markers: list[str], marker: str | None) -> str:
    """Only a sample with one marker needs none named."""
    if marker is None and len(markers) == 1:
        return markers[0]
    if marker is None or marker not in markers:
        raise InputError(f"Choose one of the sample's markers with --marker: {', '.join(markers)}.")
    return marker
