"""`plaquemap simulate`."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Volume
from plaquemap.formats.nifti_writer import write_nifti
from plaquemap.formats.results import write_csv
from plaquemap.simulate.boolean_poisson import CONTROL, GRID, relative_rate, simulate_masks
from plaquemap.statistics.methods import FEWEST_ANIMALS
from plaquemap.store.base import Store
from plaquemap.store.ownership import claim_folder

_STUDY, _TRUTH = "study.csv", "truth.nii.gz"
_HIGHEST_RATE, _MOST_ANIMALS = 10_000, 100


@dataclass(frozen=True)
class SimulateResult:
    study: Path
    truth: Path
    """The squares in which the groups differ."""

    def summary(self) -> str:
        return (
            f"Simulated a study. Its groups differ where {self.truth} is 1. Find that with\n"
            f"plaquemap compare {self.study} --control {CONTROL} --out RESULTS"
        )


def simulate_study(
    out: str | os.PathLike[str], *, rate: float = 40, animals: int = 10, seed: int = 0
) -> SimulateResult:
    """Write the Boolean-Poisson study of Vandenberghe et al. 2018, with `animals` in each group.

    `rate` is the paper's Λ: the mean number of disks in a control's image.
    """
    if not 0 < rate <= _HIGHEST_RATE:
        raise InputError(f"--rate is {rate}. Give a number above 0, up to {_HIGHEST_RATE}.")
    if not FEWEST_ANIMALS <= animals <= _MOST_ANIMALS:
        raise InputError(f"--animals is {animals}. Give {FEWEST_ANIMALS} to {_MOST_ANIMALS}.")
    if seed < 0:
        raise InputError(f"--seed is {seed}. Give 0 or more.")
    out = Path(out).expanduser()
    with claim_folder(out, "simulate") as store:
        store.delete(_STUDY)
        for number in range(2 * animals + 1, 2 * _MOST_ANIMALS + 1):
            store.delete(_mask_key(number))
        rows = []
        for number, (group, mask) in enumerate(simulate_masks(rate, animals, seed), 1):
            _write_mask(store, _mask_key(number), mask)
            rows.append((f"animal{number}", group, _mask_key(number)))
        _write_mask(store, _TRUTH, relative_rate() > 1)
        with store.writing(_STUDY) as path:
            write_csv(path, pd.DataFrame(rows, columns=["sample", "group", "path"]))
    return SimulateResult(out / _STUDY, out / _TRUTH)


def _mask_key(number: int) -> str:
    return f"masks/animal{number}.nii.gz"


def _write_mask(store: Store, key: str, mask: np.ndarray) -> None:
    with store.writing(key) as path:
        write_nifti(path, Volume(mask[None], GRID))
