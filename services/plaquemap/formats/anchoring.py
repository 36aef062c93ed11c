"""Reading the anchoring files of QuickNII, VisuAlign and DeepSlice, as JSON or XML.

A pixel at the shares (s, t) of its picture's width and height lies at o + s·u + t·v, in voxels
that count from the atlas's left, posterior, inferior corner.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import parse_qsl

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid
from plaquemap.core.orientation import turn
from plaquemap.core.series import Slide
from plaquemap.core.series_settings import MAX_SLIDES
from plaquemap.formats.nested import parse_json, parse_xml
from plaquemap.formats.text import read_text
from plaquemap.registration.series.anchored import Anchor
from plaquemap.store.inputs import InputPath

_MAX_BYTES = 20 * 2**20
_MOST_MARKERS = 5000
_KEYS = [vector + axis for vector in "ouv" for axis in "xyz"]
# By a part of the target's name: voxels along x, y and z, and their size in µm.
_SPACES = {"mouse": ((456, 528, 320), 25.0), "rat": ((512, 1024, 512), 39.0625)}
_TOLERANCE = 0.03
_INTO_ASR = turn("lpi", "asr")


def _from_query(value: Any) -> Any:
    """The XML has `ox=1&oy=2...`."""
    if isinstance(value, str):
        numbers = {key.strip().lower(): text for key, text in parse_qsl(value)}
        value = [numbers.get(key) for key in _KEYS] if numbers else None
    return value or None


_Nine = Annotated[list[FiniteFloat], Field(min_length=9, max_length=9)]
_Size = Annotated[FiniteFloat, Field(gt=0)]


class _Slice(BaseModel):
    filename: str
    nr: int | None = None
    width: _Size
    height: _Size
    anchoring: Annotated[_Nine | None, BeforeValidator(_from_query)] = None
    markers: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]] = Field(
        [], max_length=_MOST_MARKERS, fail_fast=True
    )
    """VisuAlign's: x and y on the flat plane, then on the picture."""


class _File(BaseModel):
    target: str | None = None
    voxels: tuple[_Size, _Size, _Size] | None = Field(None, alias="target-resolution")
    slices: list[_Slice] = Field(max_length=2 * MAX_SLIDES, fail_fast=True)


def read_anchors(path: InputPath, slides: Sequence[Slide], atlas: Grid) -> dict[str, Anchor]:
    """By slide name, for those slides that the file anchors."""
    file = _parse(path)
    voxels = _voxels(path, file, atlas)
    entries = _match(path, [entry for entry in file.slices if entry.anchoring], slides)
    return {s.name: _anchor(path, entries[s.name], s, voxels) for s in slides if s.name in entries}


def _parse(path: InputPath) -> _File:
    text = read_text(path, _MAX_BYTES).strip()
    try:
        if not text.startswith("<"):
            return _File.model_validate(parse_json(text))
        root = parse_xml(text)
        slices = [each.attrib for each in root if each.tag.rpartition("}")[2] == "slice"]
        return _File.model_validate({"target": root.get("target"), "slices": slices})
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'/'.join(map(str, first['loc']))}: {first['msg']}"
    except ValueError as error:
        cause = str(error)
    raise InputError(
        f"{path} is not an anchoring ({cause[:200]}). Give the JSON or XML that QuickNII, "
        "VisuAlign or DeepSlice saved."
    )


def _voxels(path: InputPath, file: _File, atlas: Grid) -> np.ndarray:
    """How many of the file's voxels span the atlas. Older files do not say what their atlas is."""
    extent_um = np.abs(_INTO_ASR.T @ atlas.extent_um)
    if file.voxels:
        sizes = extent_um / file.voxels
        if np.allclose(sizes, sizes.mean(), rtol=_TOLERANCE):
            return np.array(file.voxels)
    else:
        named = [species for species in _SPACES if species in (file.target or "").lower()]
        for voxels, voxel_um in map(_SPACES.__getitem__, named or _SPACES):
            if np.allclose(extent_um / voxel_um, voxels, rtol=_TOLERANCE):
                return np.array(voxels)
    raise InputError(
        f"{path} was made in {(file.target or 'the Allen mouse or Waxholm rat atlas')[:80]}, but "
        f"--atlas has another extent: {' × '.join(f'{e / 1000:.1f}' for e in atlas.extent_um)} mm. "
        "Give that atlas, uncropped, at any voxel size."
    )


def _stem(name: str) -> str:
    name = re.split(r"[/\\]", name.strip().lower())[-1]
    return re.sub(r"(\.ome)?\.[a-z][a-z0-9]{1,3}$", "", name)


def _match(path: InputPath, entries: list[_Slice], slides: Sequence[Slide]) -> dict[str, _Slice]:
    """By file name without its suffix, or if no name matches, by section number."""
    stems = {slide.name: _stem(slide.path.name) for slide in slides}
    numbers = {slide.name: slide.number for slide in slides}
    ways: list[tuple[dict[str, Any], list[Any]]] = [
        (stems, [_stem(entry.filename) for entry in entries]),
        # Only a number that is in the slide's own name says that it is the same section.
        ({n: k for n, k in numbers.items() if re.search(rf"_s0*{k}(?!\d)", stems[n])},
         [entry.nr for entry in entries]),
    ]  # fmt: skip
    for ours, theirs in ways:
        by_key = dict(zip(theirs, entries, strict=True))
        if matched := {name: by_key[key] for name, key in ours.items() if key in by_key}:
            counts = Counter(ours.values()) + Counter(theirs)
            for name in (name for name in matched if counts[ours[name]] > 2):
                raise InputError(
                    f"It is unclear which entry of {path} anchors {name}: several slides or "
                    "entries share its name or number. Give each picture a name of its own."
                )
            return matched
    raise InputError(
        f"{path} anchors none of the slides. Its file names must be theirs, such as "
        f"{slides[0].path.name}, with any suffix, or have the same _sNNN."
    )


def _anchor(path: InputPath, entry: _Slice, slide: Slide, voxels: np.ndarray) -> Anchor:
    _, height, width = slide.grid.extent_um
    slack = _TOLERANCE + 1 / min(entry.width, entry.height)
    if not np.isclose(entry.width / entry.height, width / height, rtol=slack):
        raise InputError(
            f"{path} anchors a picture of {entry.width:g} × {entry.height:g} pixels, which is not "
            f"the shape of {slide.path.name}. Anchor a smaller copy that is not cropped or turned."
        )
    origin, across, down = np.reshape(entry.anchoring or [], (3, 3)) / voxels
    if not 1e-6 < np.linalg.norm(np.cross(across, down)) < 1e3:
        raise InputError(f"{path} gives {entry.filename[:200]} no sensible size. Anchor it again.")
    markers = np.reshape(entry.markers, (-1, 2, 2)) / (entry.width, entry.height)
    return Anchor(
        corner=_INTO_ASR @ (origin - 0.5) + 0.5,
        edges=np.array([down, across]) @ _INTO_ASR.T,
        markers=markers[:, ::-1, ::-1],
    )
