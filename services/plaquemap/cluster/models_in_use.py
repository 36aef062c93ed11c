"""The models that running samples need, wherever in the inbox they are kept."""

from contextlib import suppress

from plaquemap.cluster.config import Config
from plaquemap.cluster.registry import Registry
from plaquemap.core.errors import InputError
from plaquemap.core.model import Model
from plaquemap.core.stain_model import StainModel
from plaquemap.formats.model_folder import load_any_model


class ModelsInUse:
    """Downloads a run's models once."""

    def __init__(self, config: Config) -> None:
        self._registry = Registry(config)
        self._of_run: dict[str, list[Model | StainModel]] = {}

    def now(self) -> list[Model | StainModel]:
        """Without those that cannot be read: ingest tells their samples why."""
        of_run: dict[str, list[Model | StainModel]] = {}
        distinct: dict[Model | StainModel, Model | StainModel] = {}
        for entry in self._registry.entries().values():
            if entry.state == "running" and entry.settings:
                with suppress(InputError):
                    models = self._of_run.get(entry.run) or [
                        load_any_model(str(source), sections=bool(entry.settings.slides))
                        for source in (entry.settings.model, *entry.settings.models.values())
                    ]
                    of_run[entry.run] = [distinct.setdefault(model, model) for model in models]
        self._of_run = of_run
        return list(distinct)
