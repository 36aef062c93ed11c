"""Deciding whether a file's numbers and units really state a voxel size."""

import math
from collections.abc import Iterable

from plaquemap.core.geometry import Vector, triple
from plaquemap.core.setting_types import MAX_VOXEL_UM, MIN_VOXEL_UM

# Inches are absent on purpose: they are a printing resolution, which no microscope records.
UM_PER_UNIT = {
    name: um
    for um, names in {
        1e-3: "nm nanometer nanometre",
        1.0: r"um µm μm \u00b5m micron microns micrometer micrometre",
        1e3: "mm millimeter millimetre",
        1e4: "cm centimeter centimetre",
        1e6: "m meter metre",
    }.items()
    for name in names.split()
}
_SCREEN_PIXELS_UM = (25400 / 72, 25400 / 96)


def stated_voxel_um(
    sizes: Iterable[float | str | None], units: Iterable[str | None]
) -> Vector | None:
    """The z, y, x sizes in µm, or None unless each has a number and a metric unit."""
    voxel_um = triple(
        float(size or "nan") * UM_PER_UNIT.get(str(unit).lower(), math.nan)
        for size, unit in zip(sizes, units, strict=True)
    )
    if not all(MIN_VOXEL_UM <= size <= MAX_VOXEL_UM for size in voxel_um):
        return None
    if any(math.isclose(voxel_um[2], pixel, rel_tol=1e-4) for pixel in _SCREEN_PIXELS_UM):
        return None
    # Six digits drop the noise of float32 headers: 0.14999999 mm is 150 µm.
    return triple(float(f"{size:.6g}") for size in voxel_um)


def spell_um(lengths_um: Iterable[float]) -> str:
    return " × ".join(f"{length:g}" for length in lengths_um) + " µm"
