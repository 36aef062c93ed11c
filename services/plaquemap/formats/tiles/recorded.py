"""Positions that the images themselves record."""

from dataclasses import replace

import numpy as np
from defusedxml import ElementTree

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector, triple
from plaquemap.formats.images import is_zarr, open_image
from plaquemap.formats.images.mosaics import Mosaic
from plaquemap.formats.images.plane_names import is_tiff
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.images.tiff_pages import TiffPages
from plaquemap.formats.images.units import UM_PER_UNIT, stated_voxel_um
from plaquemap.formats.tiles.listing import Entry, Listing, Unit
from plaquemap.store.inputs import InputPath


def read_mosaic(path: InputPath) -> Listing:
    """A CZI, ND2 or BigDataViewer file."""
    source = open_image(path, 0, part=0)
    if not isinstance(source, Mosaic):
        raise InputError(f"{path} is one image. Give the folder that holds all the tiles.")
    entries = [
        Entry(f"{path.name}#{part}", (path,), start, part)
        for part, start in enumerate(source.starts_px)
    ]
    unit: Unit = "voxels" if source.follows_image_axes else "stage voxels"
    return Listing(path, f"the {source.format} file", entries, unit)


def with_recorded_positions(listing: Listing) -> Listing | None:
    """The same tiles at their OME-TIFF or OME-Zarr positions, if those tell them apart."""
    entries, pixel_um = [], None
    for entry in listing.entries:
        position, pixel_um = recorded_position(entry.paths[0])
        if position is None:
            return None
        entries.append(replace(entry, position=position))
    if len({entry.position[1:] for entry in entries}) == 1:
        return None
    layout = "the tiles' own metadata"
    return replace(listing, layout=layout, entries=entries, unit="stage µm", voxel_um=pixel_um)


def recorded_position(path: InputPath) -> tuple[Vector | None, Vector | None]:
    """In µm, and the voxel size if the tile is one plane, of which a reader states none."""
    with naming_damage(path):
        if is_tiff(path.name):
            first = TiffPages(path).first
            return _from_ome(first.description) if first.is_ome else (None, None)
        return (_from_zarr(path) if is_zarr(path) else None), None


def _from_ome(description: str) -> tuple[Vector | None, Vector | None]:
    image = ElementTree.fromstring(description).find("{*}Image")
    pixels = None if image is None else image.find("{*}Pixels")
    if pixels is None:
        return None, None
    keys = [f"PhysicalSize{axis}" for axis in "YYX"]
    sizes = [pixels.get(key) for key in keys]
    unit = None if all(float(size or 1) == 1 for size in sizes) else "µm"
    pixel_um = stated_voxel_um(sizes, [pixels.get(f"{key}Unit", unit) for key in keys])
    pixel_um = pixel_um if pixels.get("SizeZ") == "1" else None
    for element, key in (pixels.find("{*}Plane"), "Position"), (image.find("{*}StageLabel"), ""):
        if element is not None and f"{key}X" in element.attrib and f"{key}Y" in element.attrib:
            stated = [(element.get(key + a, 0), element.get(f"{key}{a}Unit", "")) for a in "ZYX"]
            return triple(_um(*length) for length in stated), pixel_um
    return None, pixel_um


def _from_zarr(path: InputPath) -> Vector:
    from plaquemap.formats.images.ome_zarr import find_image  # TensorStore is slow to import.

    multiscale = find_image(path)[1]
    start = np.zeros(len(multiscale["axes"]))
    for owner in multiscale["datasets"][0], multiscale:
        for step in owner.get("coordinateTransformations") or []:
            start = start * step.get("scale", 1) + step.get("translation", 0)
    by_name = {
        axis["name"].lower(): _um(length, axis.get("unit", ""))
        for axis, length in zip(multiscale["axes"], start, strict=True)
    }
    return triple(by_name[axis] for axis in "zyx")


def _um(length: str | float, unit: str) -> float:
    """Stages seldom name their unit. If it is not µm, the tiles will be found not to meet."""
    return float(length) * UM_PER_UNIT.get(unit.lower(), 1.0)
