"""Training loops that go on where they were stopped, and end as if they had not been."""

import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import trange

from plaquemap.core.errors import InputError
from plaquemap.store.base import Store


@dataclass(frozen=True)
class Checkpoints:
    store: Store
    """For one set of labels and settings alone."""
    seed: int
    progress: bool = False
    every_s: float = 10.0

    def steps(
        self, phase: str, total: int, network: nn.Module, optimisers: Sequence[Optimizer]
    ) -> Iterator[tuple[int, np.random.Generator]]:
        """Each step that is left of a phase, and its own random numbers. Torch's are seeded too.

        The network and optimisers are first put back as they last were. So a loop must carry no
        other state from step to step, and work out its learning rate from the step.
        """
        key = f"{phase}.safetensors"
        done = self._restore(key, network, optimisers) if self.store.exists(key) else 0
        saved = time.monotonic()
        bar = trange(done, total, desc=phase, initial=done, total=total, disable=not self.progress)
        for step in bar:
            rng = np.random.default_rng([self.seed, zlib.crc32(phase.encode()), step])
            torch.manual_seed(rng.integers(2**63))
            yield step, rng
            if step + 1 == total or time.monotonic() - saved >= self.every_s:
                self.store.write(key, save(_gather(step + 1, network, optimisers)))
                saved = time.monotonic()

    def _restore(self, key: str, network: nn.Module, optimisers: Sequence[Optimizer]) -> int:
        try:
            tensors = load(self.store.read(key))
        except SafetensorError as error:
            raise InputError(
                f"{self.store.root / key} is damaged. Delete it and give the same command again."
            ) from error
        network.load_state_dict(_under("network", tensors))
        for number, optimiser in enumerate(optimisers):
            state: dict[int, dict[str, Tensor]] = {}
            for name, value in _under(f"optimiser{number}", tensors).items():
                parameter, _, kind = name.partition("/")
                state.setdefault(int(parameter), {})[kind] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return int(tensors["done"])


def _gather(done: int, network: nn.Module, optimisers: Sequence[Optimizer]) -> dict[str, Tensor]:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser{number}/{parameter}/{kind}": v for kind, v in state.items()}
    return {name: v.cpu().contiguous() for name, v in tensors.items()} | {
        "done": torch.tensor(done)
    }


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    parts = ((name.partition("/"), value) for name, value in tensors.items())
    return {name: value for (first, _, name), value in parts if first == prefix}
