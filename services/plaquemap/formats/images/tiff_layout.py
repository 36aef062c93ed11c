"""Which page of a TIFF is which plane and channel, by its OME, ImageJ or tifffile metadata."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from tifffile import TiffFile

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector
from plaquemap.core.places import Place
from plaquemap.formats.images.reader import damaged, naming_damage, refuse_time_series
from plaquemap.formats.images.tiff_pages import TiffPages
from plaquemap.formats.images.units import stated_voxel_um
from plaquemap.store.inputs import (
    InputPath,
    open_binary,
    reach,
)

MAX_PAGES = 1_000_000
_MOST_CHANNELS = 8
# These interleave channels or thumbnails by rules of their own, which would be read as planes.
_FOREIGN = {"lsm", "scanimage", "fluoview", "stk", "ndtiff", "svs", "ndpi", "qpi", "scn", "bif"}

Address = tuple[InputPath, int]
"""A file and a page of it."""


@dataclass(frozen=True)
class Layout:
    format: str
    sizes: dict[str, int]
    """The lengths of axes Z, C and T across pages, slowest first."""
    places: dict[int, Address] = field(default_factory=dict)
    """Where each page is, if the metadata says. Otherwise they are in order in the one file."""

    def page_numbers(self, channel: int) -> range:
        """The pages of one channel, by rising z."""
        lengths = list(self.sizes.values())
        stride = {axis: math.prod(lengths[i + 1 :]) for i, axis in enumerate(self.sizes)}
        first = channel * stride["C"]
        return range(first, first + self.sizes["Z"] * stride["Z"], stride["Z"])


def read_layout(pages: TiffPages) -> Layout:
    if pages.first.is_ome:
        return _ome(pages)
    if foreign := _FOREIGN & pages.file.flags:
        raise InputError(
            f"{pages.path} is a {min(foreign)} file, a kind of TIFF that plaquemap does not read. "
            "Convert it to OME-TIFF, for example with Bio-Formats."
        )
    if pages.first.is_imagej:
        return _imagej(pages)
    return Layout("TIFF", _sizes(pages, _shaped_axes(pages) or {"Z": len(pages)}))


def read_voxel_um(pages: TiffPages) -> Vector | None:
    """Only OME and ImageJ metadata can state a voxel size: plain TIFF has no z spacing."""
    if pages.first.is_ome:
        pixels = ElementTree.fromstring(pages.first.description).find("{*}Image/{*}Pixels")
        stated = {} if pixels is None else pixels.attrib
        sizes = [stated.get(f"PhysicalSize{axis}") for axis in "ZYX"]
        # The schema's default unit is µm, but a bare 1.0 is what writers put when they have none.
        unit = None if all(float(size or 1) == 1 for size in sizes) else "µm"
        return stated_voxel_um(sizes, [stated.get(f"PhysicalSize{a}Unit", unit) for a in "ZYX"])
    stated = pages.file.imagej_metadata or {}
    per_unit = [pages.first.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "YX"]
    pixel = [units / pixels if pixels else None for pixels, units in per_unit]
    units = [stated.get(key, stated.get("unit")) for key in ("zunit", "yunit", "unit")]
    return stated_voxel_um([stated.get("spacing"), *pixel], units)


def companions(place: Place) -> set[str]:
    """The names of the other files of an OME-TIFF. They need not exist, and one page is parsed."""
    path = reach(place)
    with naming_damage(path), open_binary(path) as stored:
        first = TiffFile(stored, name=path.name).pages.first
        if not first.is_ome:
            return set()
        entries = _ome_entries(path, ElementTree.fromstring(first.description))
    return {file.name for _, file in entries} - {path.name}


def holds_one_plane(pages: TiffPages) -> bool:
    # A plane of an OME-TIFF set describes the whole set, or nothing.
    if len(pages) == 1 and pages.first.is_ome:
        return True
    sizes = read_layout(pages).sizes
    return (sizes["Z"], sizes["C"]) == (1, len(pages))


def _sizes(pages: TiffPages, declared: dict[str, int], here: bool = True) -> dict[str, int]:
    """Check the declared axes. `here` says that they describe this file's pages and no others."""
    count = math.prod(declared.values())
    if min(declared.values()) < 1 or count > MAX_PAGES:
        raise damaged(pages.path, f"it declares {count:,} pages; the limit is {MAX_PAGES:,}")
    if here and count < len(pages):
        raise InputError(
            f"{pages.path} has {len(pages)} pages, but its metadata describes {count}. "
            "Save each stack in a file of its own."
        )
    sizes = declared | {axis: 1 for axis in "ZCT" if axis not in declared}
    # Many programs label the only axis of a plain stack as channels or time.
    if count > _MOST_CHANNELS and count in sizes.values():
        return {"Z": count, "C": 1, "T": 1}
    refuse_time_series(pages.path, sizes["T"])
    return sizes


def _shaped_axes(pages: TiffPages) -> dict[str, int]:
    description = pages.first.shaped_description or ""
    if not description.startswith("{"):
        return {}
    stated = json.loads(description)
    shape = stated["shape"]
    names = stated.get("axes", "Q" * len(shape)).upper()
    axes, left = [], math.prod(shape) // pages.first.size
    for name, length in zip(names, shape, strict=True):
        if left > 1 and length > 1:
            axes.append((name if name in "CT" else "Z", length))
            left //= length
    if len(dict(axes)) < len(axes):
        raise InputError(
            f"{pages.path} has the shape {shape} and does not say which axis is z and which the "
            "channel. Save it as OME-TIFF or as an ImageJ hyperstack."
        )
    return dict(axes)


def _imagej(pages: TiffPages) -> Layout:
    stated = pages.file.imagej_metadata or {}
    lengths = {"T": stated.get("frames", 1), "Z": stated.get("slices", 1), "C": 1}
    if stated.get("channels", 1) != pages.first.samplesperpixel:
        lengths["C"] = stated.get("channels", 1)
    if math.prod(lengths.values()) == 1:
        lengths["Z"] = len(pages) if len(pages) > 1 else stated.get("images", 1)
    order = stated.get("order", "czt").upper().replace("DEFAULT", "CZT")
    sizes = _sizes(pages, {axis: lengths[axis] for axis in reversed(order)})
    return Layout("ImageJ TIFF", sizes)


def _ome(pages: TiffPages) -> Layout:
    root = ElementTree.fromstring(pages.first.description)
    images = root.findall("{*}Image/{*}Pixels")
    if len(images) != 1:
        raise InputError(
            f"{pages.path} describes {len(images)} images. Export the one to measure on its own, "
            "or, of a set of files, give the one that holds the full metadata."
        )
    stated = images[0].attrib
    lengths = {axis: int(stated[f"Size{axis}"]) for axis in stated["DimensionOrder"][:1:-1]}
    lengths["C"] = max(1, lengths["C"] // pages.first.samplesperpixel)
    sizes = _sizes(pages, lengths, here=False)
    return Layout("OME-TIFF", sizes, _ome_places(pages, root, lengths))


def _ome_places(pages: TiffPages, root: Element, lengths: dict[str, int]) -> dict[int, Address]:
    count = math.prod(lengths.values())
    entries = _ome_entries(pages.path, root)
    places: dict[int, Address] = {}
    for entry, path in entries:
        first = 0
        for axis, length in lengths.items():
            first = first * length + int(entry.get(f"First{axis}", 0))
        planes = int(entry.get("PlaneCount", entry.get("NumPlanes", entry.get("IFD") and 1)) or 0)
        for step in range(min(planes or len(pages), count - first)):
            if first + step in places:
                raise damaged(pages.path, f"its metadata lists page {first + step + 1} twice")
            places[first + step] = path, int(entry.get("IFD", 0)) + step
    if entries and (missing := set(range(count)) - set(places)):
        raise damaged(pages.path, f"{len(missing)} of its {count} pages are missing")
    return places


def _ome_entries(path: InputPath, root: Element) -> list[tuple[Element, InputPath]]:
    entries = root.findall("{*}Image/{*}Pixels/{*}TiffData")
    # A lone file may have been renamed since it recorded its own name.
    one_file = len({entry.findtext("{*}UUID") for entry in entries}) == 1
    return [(entry, path if one_file else _ome_file(path, root, entry)) for entry in entries]


def _ome_file(path: InputPath, root: Element, entry: Element) -> InputPath:
    link = entry.find("{*}UUID")
    if link is None or link.text == root.get("UUID"):
        return path
    name = link.attrib["FileName"]
    if Path(name).name != name:
        raise InputError(
            f"{path} refers to {name!r:.100}, which is not beside it. "
            "The files of an OME-TIFF must be in one folder."
        )
    return path.with_name(name)
