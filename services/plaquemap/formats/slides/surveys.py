"""What the steps of a series keep in their folders for later steps."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter

from plaquemap.core.atlas import Atlas, Structure
from plaquemap.core.geometry import Grid
from plaquemap.core.placement import Placement
from plaquemap.core.series import Slide
from plaquemap.store.base import Store

_TARGET = TypeAdapter(tuple[Grid, str | None, str, tuple[Structure, ...]])


@dataclass(frozen=True)
class SectionView:
    """A small picture of a section, for registration."""

    rgb: np.ndarray
    tissue: np.ndarray
    measured: np.ndarray
    """The tissue without damage, and only its grey matter if that is given."""
    pixel_um: tuple[float, float]
    origin_um: tuple[float, float]


@dataclass(frozen=True)
class Target:
    """The space that the sections were placed in."""

    grid: Grid
    orientation: str | None
    affine_mm: np.ndarray | None = None
    """That of the MRI's file, so that the maps lie on it in any viewer."""
    atlas: Atlas | None = None
    """Regions on `grid`. Its template is not kept."""


class ReportPart(BaseModel):
    """What one step has to show."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    title: str
    text: str = ""
    pngs: list[bytes] = []
    table: list[dict[str, int | float | str | None]] = []
    findings: list[str] = []
    """Lines for the terminal and run.json."""
    notes: list[str] = []
    """Warnings, which go at the top."""


def write_section(store: Store, folder: str, view: SectionView) -> None:
    store.write_arrays(f"{folder}/view.npz", vars(view))


def read_section(store: Store, folder: str) -> SectionView:
    arrays: dict[str, Any] = store.read_arrays(f"{folder}/view.npz")
    for name in "pixel_um", "origin_um":
        arrays[name] = tuple(arrays[name].tolist())
    return SectionView(**arrays)


def write_placement(
    store: Store, folder: str, slide: Slide, placement: Placement | None, **figures: Any
) -> None:
    """`figures` become columns of sections.csv. `problem` and `doubt` rank the sections."""
    arrays = placement.to_arrays() if placement else {}
    text = json.dumps(figures, default=lambda value: value.item())
    store.write_arrays(f"{folder}/placements/{slide.name}.npz", arrays | {"figures": text})


def read_placement(
    store: Store, folder: str, slide: Slide
) -> tuple[Placement | None, dict[str, Any]]:
    arrays = store.read_arrays(f"{folder}/placements/{slide.name}.npz")
    figures = json.loads(arrays.pop("figures").item())
    return Placement.from_arrays(arrays) if arrays else None, figures


def write_target(store: Store, folder: str, target: Target) -> None:
    atlas = target.atlas
    regions = (atlas.name, atlas.structures) if atlas else ("", ())
    arrays: dict[str, Any] = {
        "about": _TARGET.dump_json((target.grid, target.orientation, *regions)).decode()
    }
    if target.affine_mm is not None:
        arrays["affine_mm"] = target.affine_mm
    if atlas:
        arrays |= {"annotation": atlas.annotation, "hemispheres": atlas.hemispheres}
    store.write_arrays(f"{folder}/target.npz", arrays)


def read_target(store: Store, folder: str) -> Target | None:
    """None if the sections were placed in the settings' atlas."""
    if not store.has(f"{folder}/target.npz"):
        return None
    arrays = store.read_arrays(f"{folder}/target.npz")
    grid, orientation, name, structures = _TARGET.validate_json(arrays["about"].item())
    atlas = None
    if structures:
        labels = arrays["annotation"]
        atlas = Atlas(name, grid, labels > 0, labels, arrays["hemispheres"], structures)
    return Target(grid, orientation, arrays.get("affine_mm"), atlas)


def write_report_part(store: Store, folder: str, part: ReportPart) -> None:
    store.write(f"{folder}/report.json", part.model_dump_json().encode())


def read_report_part(store: Store, folder: str) -> ReportPart | None:
    key = f"{folder}/report.json"
    return ReportPart.model_validate_json(store.read(key)) if store.has(key) else None


def write_masks(store: Store, folder: str, masks: dict[str, np.ndarray]) -> None:
    """On the heatmap's cells: `measured` and, if there is one to normalise by, `region`."""
    packed = {name: np.packbits(mask, axis=1) for name, mask in masks.items()}
    store.write_arrays(f"{folder}/masks.npz", packed | {"width": masks["measured"].shape[1]})


def read_masks(store: Store, folder: str) -> dict[str, np.ndarray]:
    packed = store.read_arrays(f"{folder}/masks.npz")
    width = int(packed.pop("width"))
    return {name: np.unpackbits(bits, 1, width).view(bool) for name, bits in packed.items()}
