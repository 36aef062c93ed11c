"""Doing one task, whichever runner handed it over."""

import functools
import importlib
import platform
import time
from importlib.metadata import distributions
from types import ModuleType

from pydantic_core import to_json

from plaquemap.core.messages import BaseTask
from plaquemap.runtime.steps import receipt_key
from plaquemap.store.base import Store

_LIBRARIES = ("plaquemap", "numpy", "scipy", "numba", "openvino", "simpleitk", "tensorstore")


def perform(task: BaseTask, store: Store) -> None:
    """Run the task's stage, which is only now imported, and write the receipt last."""
    started = time.perf_counter()
    function = task.action.rpartition(".")[2]
    remark = getattr(import_stage(stage_of(task.action)), function)(task, store)
    receipt = {"seconds": time.perf_counter() - started, "remark": remark, "versions": versions()}
    store.write(receipt_key(task), to_json(receipt))


def stage_of(action: str) -> str:
    return "_".join(action.split(".")[:-1])


def import_stage(name: str) -> ModuleType:
    return importlib.import_module(f"plaquemap.stages.{name}")


@functools.cache
def versions() -> dict[str, str]:
    """Of those that are installed: a service's image has only what it needs."""
    found = {name: package.version for name in _LIBRARIES for package in distributions(name=name)}
    return {"python": platform.python_version()} | found
