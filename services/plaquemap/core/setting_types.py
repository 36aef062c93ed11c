"""The kinds of value that settings of any sample have."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator

MIN_VOXEL_UM, MAX_VOXEL_UM = 0.02, 10_000.0
"""Beyond these, a voxel size was given in another unit."""


def _plausible_um(size: float) -> float:
    if not MIN_VOXEL_UM <= size <= MAX_VOXEL_UM:
        raise ValueError(f"give it in µm, between {MIN_VOXEL_UM:g} and {MAX_VOXEL_UM:g}")
    return size


def _file_name_safe(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
        raise ValueError("it becomes part of file names, so use 1 to 40 of A-Z, a-z, 0-9, - and _")
    return name


def lower(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


def listed(values: Any) -> Any:
    return [values] if isinstance(values, str | int | float) else values


Length = Annotated[float, AfterValidator(_plausible_um)]
MarkerName = Annotated[str, AfterValidator(_file_name_safe)]
