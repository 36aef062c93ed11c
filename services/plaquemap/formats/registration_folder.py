"""The folder that holds a registration: mappings both ways, carried labels and quality."""

import dataclasses
import json
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter

from plaquemap.core.alignment import Alignment, CarriedAtlas, Mapping
from plaquemap.core.geometry import Box, Grid, Volume, triple
from plaquemap.core.messages import Job
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.layout import REGISTRATION_FILES
from plaquemap.formats.nifti_writer import write_nifti
from plaquemap.registration.quality import Quality
from plaquemap.store.base import Store

OVERLAY, QUALITY, _TRANSFORMS, _ANNOTATION, _HEMISPHERES, SPACES = REGISTRATION_FILES


class Space(BaseModel):
    """One side of a registration."""

    model_config = ConfigDict(frozen=True)

    grid: Grid
    """What images are carried onto: the overview, or the atlas's grid."""
    orientation: str | None
    file_grid: Grid | None = None
    """That of the file which the overview was made from."""
    file_orientation: str | None = None
    """What that file states, which the user may have overruled."""
    nifti_affine: list[list[float]] | None = None
    """From `grid`'s indices to the world of that file in mm, if it is a NIfTI."""

    @property
    def affine_mm(self) -> np.ndarray | None:
        return np.array(self.nifti_affine) if self.nifti_affine else None


def space_of_job(job: Job) -> Space:
    return Space(
        grid=job.overview,
        orientation=job.sample.orientation,
        file_grid=job.sample.grid,
        file_orientation=next(iter(job.sample.markers.values())).stated_orientation,
    )


class Spaces(BaseModel):
    model_config = ConfigDict(frozen=True)

    sample: Space
    target: Space


def write_verdict(
    store: Store, prefix: str, overlay_png: bytes, quality: Quality, problem: str | None
) -> None:
    """Write the picture and the figures, which is all that a failed fit leaves."""
    figures = {"passed": problem is None, "problem": problem} | dataclasses.asdict(quality)
    store.write(_key(prefix, OVERLAY), overlay_png)
    store.write(_key(prefix, QUALITY), json.dumps(figures, indent=1).encode())


def read_verdict(store: Store, prefix: str) -> tuple[Quality, bytes]:
    """The figures and the picture."""
    quality = TypeAdapter(Quality).validate_json(store.read(_key(prefix, QUALITY)))
    return quality, store.read(_key(prefix, OVERLAY))


def clear_fit(store: Store, prefix: str) -> None:
    """Remove an earlier registration, so that none of it can pass for part of the next."""
    for name in reversed(REGISTRATION_FILES):
        store.delete(_key(prefix, name))


def write_fit(store: Store, prefix: str, result: Alignment | CarriedAtlas, spaces: Spaces) -> None:
    alignment = result.alignment if isinstance(result, CarriedAtlas) else result
    arrays: dict[str, Any] = {}
    for way, mapping in vars(alignment).items():
        arrays[f"{way}_affine"] = mapping.affine
        arrays[f"{way}_displacement_um"] = mapping.displacement_um
        arrays[f"{way}_voxel_um"] = mapping.grid.voxel_um
        arrays[f"{way}_origin_um"] = mapping.grid.origin_um
    store.write_arrays(_key(prefix, _TRANSFORMS), arrays)
    if isinstance(result, CarriedAtlas):
        sides = dataclasses.replace(result.annotation, data=result.hemispheres)
        for name, volume in (_ANNOTATION, result.annotation), (_HEMISPHERES, sides):
            with store.writing(_key(prefix, name)) as path:
                write_nifti(path, volume, spaces.sample.affine_mm)
    store.write(_key(prefix, SPACES), spaces.model_dump_json(indent=1).encode())


def read_spaces(store: Store, prefix: str) -> Spaces:
    with store.reading(_key(prefix, SPACES)) as path, naming_damage(path):
        return Spaces.model_validate_json(path.read_bytes())


def read_alignment(store: Store, prefix: str) -> Alignment:
    def mapping(way: str) -> Mapping:
        field = arrays[f"{way}_displacement_um"]
        voxel_um, origin_um = (
            triple(arrays[f"{way}_{k}_um"].tolist()) for k in ("voxel", "origin")
        )
        grid = Grid(triple(field.shape[1:]), voxel_um, origin_um)
        return Mapping(arrays[f"{way}_affine"], field, grid)

    with naming_damage(store.root / _key(prefix, _TRANSFORMS)):
        arrays = store.read_arrays(_key(prefix, _TRANSFORMS))
        return Alignment(mapping("to_target"), mapping("to_sample"))


def read_carried_atlas(store: Store, prefix: str) -> CarriedAtlas:
    sample = read_spaces(store, prefix).sample

    def read(name: str) -> np.ndarray:
        with store.reading(_key(prefix, name)) as path:
            source = open_image(path)
            labels = np.empty(source.shape, source.dtype)  # In C order, unlike the file.
            for slab in Box.of(source.shape).split((*source.shape[:2], 32)):
                labels[slab.slices] = source.read(slab)
            return labels

    annotation = Volume(read(_ANNOTATION), sample.grid, sample.orientation)
    return CarriedAtlas(read_alignment(store, prefix), annotation, read(_HEMISPHERES))


def _key(prefix: str, name: str) -> str:
    return f"{prefix}/{name}" if prefix else name
