"""What the first steps learn of a sample, as they hand it to later stages."""

import numpy as np

from plaquemap.store.base import Store


def write_survey(store: Store, folder: str, arrays: dict[str, np.ndarray]) -> None:
    store.write_arrays(f"{folder}/survey.npz", arrays)


def read_survey(store: Store, folder: str, *names: str) -> dict[str, np.ndarray]:
    return store.read_arrays(f"{folder}/survey.npz", *names)


def read_overview(store: Store, folder: str) -> np.ndarray:
    return read_survey(store, folder, "overview")["overview"]


def write_tissue(store: Store, folder: str, tissue: np.ndarray) -> None:
    store.write_arrays(f"{folder}/tissue.npz", {"tissue": tissue})


def read_tissue(store: Store, folder: str) -> np.ndarray:
    return store.read_arrays(f"{folder}/tissue.npz")["tissue"]
