"""From 3D brain microscopy to plaque tables per atlas region.

Each command is also a function here. They are imported on first use, so that `--help` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plaquemap.core.errors import InputError, RegistrationError

if TYPE_CHECKING:
    from plaquemap.api.atlas import import_atlas
    from plaquemap.api.cancel import cancel
    from plaquemap.api.check import check
    from plaquemap.api.compare import compare
    from plaquemap.api.demo import demo
    from plaquemap.api.evaluate import evaluate
    from plaquemap.api.explain import explain
    from plaquemap.api.export import export
    from plaquemap.api.pick import pick
    from plaquemap.api.register import register
    from plaquemap.api.retry import retry
    from plaquemap.api.run import run
    from plaquemap.api.serve import serve
    from plaquemap.api.simulate_study import simulate_study
    from plaquemap.api.status import status
    from plaquemap.api.stitch import stitch
    from plaquemap.api.submit import submit
    from plaquemap.api.train import train
    from plaquemap.api.transform import transform
    from plaquemap.api.triton_models import triton_models
    from plaquemap.api.view import view

__all__ = [
    "InputError",
    "RegistrationError",
    "cancel",
    "check",
    "compare",
    "demo",
    "evaluate",
    "explain",
    "export",
    "import_atlas",
    "pick",
    "register",
    "retry",
    "run",
    "serve",
    "simulate_study",
    "status",
    "stitch",
    "submit",
    "train",
    "transform",
    "triton_models",
    "view",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'plaquemap' has no attribute {name!r}")
    module = "atlas" if name == "import_atlas" else name
    return getattr(import_module(f"plaquemap.api.{module}"), name)


def __dir__() -> list[str]:
    return __all__
