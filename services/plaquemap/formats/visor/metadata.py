"""The JSON in a .vsr: which takes to use, and what each one holds."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, RootModel, ValidationError

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector, triple
from plaquemap.formats.nested import parse_json
from plaquemap.formats.text import read_text
from plaquemap.formats.visor import RAW_IMAGES
from plaquemap.store.inputs import InputPath

SELECTED = "selected.json"
_MAX_BYTES = 2**22
_TAKE = re.compile(r"slice_(\d{1,4})(_[\w.-]*)?", re.IGNORECASE)
Wavelengths = tuple[str, ...] | None
"""None is all that a take has."""
_Index = Annotated[int, Field(ge=0)]
# Listing every mistake in a long list would take gigabytes.
type _List[T] = Annotated[list[T], Field(max_length=10_000, fail_fast=True)]


class _Stated(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True
    )


class _Selection(_Stated):
    name: str
    channels: tuple[str, ...] = Field(max_length=100, fail_fast=True)


class _Selections(RootModel[_List[_Selection]]):
    pass


class Stack(_Stated):
    index: _Index
    label: str
    position: tuple[float, float]
    """x and y, in mm."""


class Laser(_Stated):
    index: _Index
    wavelength: str
    exposure: float | None = None
    """In ms."""
    velocity: float | None = None
    """In mm/s."""


class _Visor(_Stated):
    visor_stacks: _List[Stack] = Field(min_length=1)
    channels: _List[Laser] = Field(min_length=1)


class _Transformation(_Stated):
    scale: tuple[float, float, float, float, float] = (1, 1, 1, 1, 1)


class _Scaled(_Stated):
    coordinateTransformations: _List[_Transformation] = []


class _Level(_Scaled):
    path: str = Field(pattern=r"^\w[\w-]*$")


class _Multiscale(_Scaled):
    datasets: _List[_Level] = Field(min_length=1)


class _Ome(_Stated):
    multiscales: _List[_Multiscale] = Field(min_length=1)


class _Attributes(_Stated):
    ome: _Ome
    visor: _Visor


class _Group(_Stated):
    attributes: _Attributes


@dataclass(frozen=True)
class Take:
    """One imaging of one slice."""

    name: str
    array: InputPath
    """The finest level."""
    scale_um: Vector
    """Between frames, rows and columns."""
    stacks: list[Stack]
    lasers: list[Laser]
    """Those that are selected, by index."""


def selected_takes(vsr: InputPath) -> dict[int, dict[InputPath, Wavelengths]]:
    """By slice number, each take's folder and the wavelengths to use."""
    raw = vsr / RAW_IMAGES
    chosen: list[tuple[str, Wavelengths]]
    if (raw / SELECTED).is_file():
        rows = read_json(raw / SELECTED, _Selections).root
        chosen = [(row.name, row.channels) for row in rows]
    else:
        names = sorted(path.name for path in raw.iterdir()) if raw.is_dir() else []
        chosen = [(name, None) for name in names if name.startswith("slice_")]
    slices: dict[int, dict[InputPath, Wavelengths]] = defaultdict(dict)
    for name, wavelengths in chosen:
        found = _TAKE.fullmatch(name.removesuffix(".zarr"))
        if not found:
            raise InputError(
                f"{raw} has a take named {name!r:.80}. Name takes like slice_1_10x, by the number "
                "of their slice."
            )
        takes, folder = slices[int(found[1])], raw / f"{found[0]}.zarr"
        takes[folder] = wavelengths and (takes.get(folder) or ()) + wavelengths
    return dict(sorted(slices.items()))


def read_take(folder: InputPath, wavelengths: Wavelengths) -> Take:
    if not (folder / "zarr.json").is_file():
        raise InputError(f"{folder} is missing. Restore it, or take it out of {SELECTED}.")
    stated = read_json(folder / "zarr.json", _Group).attributes
    multiscale = stated.ome.multiscales[0]
    level = multiscale.datasets[0]
    steps = [*level.coordinateTransformations, *multiscale.coordinateTransformations]
    scale = np.reshape([step.scale for step in steps], (-1, 5)).prod(axis=0)
    lasers = sorted(stated.visor.channels, key=lambda laser: laser.index)
    if lacking := set(wavelengths or ()) - {laser.wavelength for laser in lasers}:
        raise InputError(f"{folder} has no channel {min(lacking):.40}. Correct {SELECTED}.")
    return Take(
        folder.name.removesuffix(".zarr"),
        folder / level.path,
        triple(scale[2:].tolist()),
        sorted(stated.visor.visor_stacks, key=lambda stack: stack.index),
        [laser for laser in lasers if wavelengths is None or laser.wavelength in wavelengths],
    )


def read_json[T: BaseModel](path: InputPath, model: type[T]) -> T:
    try:
        return model.model_validate(parse_json(read_text(path, _MAX_BYTES)))
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc'])):.200}: {first['msg']}"
    except ValueError as error:
        problem = f"{error!s:.200}"
    raise InputError(f"{path} does not follow VISoR's schema ({problem}). Correct or restore it.")
