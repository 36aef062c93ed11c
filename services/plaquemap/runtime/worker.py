"""Doing one task, whichever runner handed it over."""

import importlib
import time

from pydantic_core import to_json

from plaquemap.core.messages import Task
from plaquemap.runtime.steps import receipt_key
from plaquemap.store.base import Store


def perform(task: Task, store: Store) -> None:
    """Run the task's stage, which is only now imported, and write the receipt last."""
    started = time.perf_counter()
    stage, function = task.action.split(".")
    remark = getattr(importlib.import_module(f"plaquemap.stages.{stage}"), function)(task, store)
    receipt = {"seconds": time.perf_counter() - started, "remark": remark}
    store.write(receipt_key(task), to_json(receipt))
