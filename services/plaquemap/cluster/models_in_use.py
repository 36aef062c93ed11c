"""The models that running samples need, wherever in the inbox they are kept."""

from contextlib import suppress

from plaquemap.cluster.config import Config
from plaquemap.cluster.registry import Registry
from plaquemap.core.errors import InputError
from plaquemap.core.model import Model
from plaquemap.formats.model_folder import load_model


class ModelsInUse:
    """Downloads a run's model once."""

    def __init__(self, config: Config) -> None:
        self._registry = Registry(config)
        self._of_run: dict[str, Model] = {}

    def now(self) -> list[Model]:
        """Without those that cannot be read: ingest tells their samples why."""
        of_run: dict[str, Model] = {}
        distinct: dict[Model, Model] = {}
        for entry in self._registry.entries().values():
            if entry.state == "running" and entry.settings:
                with suppress(InputError):
                    model = self._of_run.get(entry.run) or load_model(entry.settings.model)
                    of_run[entry.run] = distinct.setdefault(model, model)
        self._of_run = of_run
        return list(distinct)
