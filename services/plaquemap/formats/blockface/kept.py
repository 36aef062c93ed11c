"""What the steps of a blockface series keep in their folders for later steps."""

import hashlib
from typing import Any

import numpy as np

from plaquemap.core.geometry import Grid, Volume, triple
from plaquemap.core.scan import Scan
from plaquemap.registration.slices import Picture, Warp
from plaquemap.store.base import Store

TISSUE = "tissue.npz"
"""The share of each MRI voxel that is brain, less the fluid that the photographs show."""


def keep_photograph(store: Store, folder: str, name: str, photograph: Picture) -> None:
    grey = photograph.image.mean(axis=2).round().astype(np.uint8)
    arrays = {"image": grey, "mask": np.packbits(photograph.mask, axis=1)}
    place = {"pixel_um": photograph.pixel_um, "origin_um": photograph.origin_um}
    store.write_arrays(_photograph_key(folder, name), arrays | place)


def kept_photograph(store: Store, folder: str, name: str) -> Picture:
    arrays = store.read_arrays(_photograph_key(folder, name))
    grey = arrays["image"].astype(np.float32)
    mask = np.unpackbits(arrays["mask"], 1, grey.shape[1]).view(bool)
    pixel_um, origin_um = (tuple(arrays[key].tolist()) for key in ("pixel_um", "origin_um"))
    return Picture(grey, mask, pixel_um, origin_um)


def keep_block(
    store: Store, folder: str, block: Volume, mask: np.ndarray, moves: np.ndarray
) -> None:
    place: dict[str, Any] = {"voxel_um": block.grid.voxel_um, "origin_um": block.grid.origin_um}
    store.write_arrays(f"{folder}/block.npz", {"data": block.data, "mask": mask} | place)
    store.write_arrays(f"{folder}/moves.npz", {"moves": moves})


def kept_block(store: Store, folder: str, orientation: str | None) -> tuple[Volume, np.ndarray]:
    arrays = store.read_arrays(f"{folder}/block.npz")
    voxel_um, origin_um = (triple(arrays[key].tolist()) for key in ("voxel_um", "origin_um"))
    grid = Grid(triple(arrays["mask"].shape), voxel_um, origin_um)
    return Volume(arrays["data"], grid, orientation), arrays["mask"]


def kept_moves(store: Store, folder: str) -> np.ndarray:
    return store.read_arrays(f"{folder}/moves.npz")["moves"]


def keep_scan(store: Store, folder: str, scan: Scan, **more: np.ndarray) -> None:
    store.write_arrays(f"{folder}/scan.npz", vars(scan) | more)


def kept_scan(store: Store, folder: str) -> tuple[Scan, dict[str, np.ndarray]]:
    arrays = store.read_arrays(f"{folder}/scan.npz")
    return Scan(arrays.pop("data"), arrays.pop("affine_mm")), arrays


def keep_warp(store: Store, folder: str, warp: Warp | None, figures: dict[str, Any]) -> None:
    """A section's, onto its photograph as that was taken."""
    store.write_arrays(f"{folder}/figures.npz", figures)
    store.write_arrays(f"{folder}/warp.npz", warp.to_arrays() if warp else {})


def kept_warp(store: Store, folder: str) -> Warp | None:
    arrays = store.read_arrays(f"{folder}/warp.npz")
    return Warp.from_arrays(arrays) if arrays else None


def kept_figures(store: Store, folder: str) -> dict[str, Any]:
    return {key: value.item() for key, value in store.read_arrays(f"{folder}/figures.npz").items()}


def _photograph_key(folder: str, name: str) -> str:
    return f"{folder}/photographs/{hashlib.sha256(name.encode()).hexdigest()[:16]}.npz"
