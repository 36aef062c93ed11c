"""A subject's own regions, as an atlas on the grid of the MRI."""

import re
from importlib.resources import files

import numpy as np

from plaquemap.core.atlas import LEFT, RIGHT, Atlas, Structure
from plaquemap.core.errors import InputError
from plaquemap.core.places import Place
from plaquemap.core.scan import Scan
from plaquemap.formats.delimited import MAX_TABLE_BYTES, read_delimited
from plaquemap.formats.slides.kinds import is_table
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import InputPath, reach

_MOST_REGIONS = 5000
_COLOUR = re.compile(r"(?: \d{1,3}){3,4}$|(?: \d{1,3}){4}\b")
_PARCELS = """unknown bankssts caudalanteriorcingulate caudalmiddlefrontal corpuscallosum cuneus
entorhinal fusiform inferiorparietal inferiortemporal isthmuscingulate lateraloccipital
lateralorbitofrontal lingual medialorbitofrontal middletemporal parahippocampal paracentral
parsopercularis parsorbitalis parstriangularis pericalcarine postcentral posteriorcingulate
precentral precuneus rostralanteriorcingulate rostralmiddlefrontal superiorfrontal superiorparietal
superiortemporal supramarginal frontalpole temporalpole transversetemporal insula"""
_SIDES = {LEFT: r"(?i)\b(left|lh)(\b|_)|_lh_", RIGHT: r"(?i)\b(right|rh)(\b|_)|_rh_"}


def read_region_names(place: Place | None) -> dict[int, str]:
    """A list like FreeSurferColorLUT.txt, or a table with `id` and `name`."""
    if place is None:
        names = _parse(files(__package__).joinpath("freesurfer_names.txt").read_text())
        for first, side in (1000, "lh"), (2000, "rh"):
            names |= {n: f"ctx-{side}-{name}" for n, name in enumerate(_PARCELS.split(), first)}
        return names
    path = reach(place)
    names = _from_table(path) if is_table(place) else _parse(read_text(path, MAX_TABLE_BYTES))
    if not names:
        raise InputError(
            f"{place} names no regions. Begin each line with an id and a name, as "
            "FreeSurferColorLUT.txt does."
        )
    return names


def subject_atlas(labels: np.ndarray, names: dict[int, str], mri: Scan) -> Atlas:
    ids = np.unique(labels[labels > 0]).tolist()
    if len(ids) > _MOST_REGIONS:
        raise InputError(f"The MRI's `regions` hold {len(ids):,} values. Is it the label image?")
    root = Structure(max(ids) + 1, "brain", "All labelled regions", None)
    named = {id_: names.get(id_) or f"id{id_}" for id_ in ids}
    regions = (Structure(id_, name, name, root.id) for id_, name in named.items())
    annotation = labels.astype(np.uint32)
    sides = _hemispheres(annotation, named, mri)
    return Atlas("the subject's", mri.volume.grid, mri.data, annotation, sides, (root, *regions))


def _from_table(path: InputPath) -> dict[int, str]:
    table = read_delimited(path, ("id", "name"))
    names: dict[int, str] = {}
    for row, id_ in enumerate(table.integers("id").tolist()):
        name = " ".join(table.columns["name"][row].split())
        if names.setdefault(id_, name) != name:
            raise table.mistake("id", row, "has two names. Keep one row")
    return names


def _parse(text: str) -> dict[int, str]:
    """A name reaches to the colour, or else to the end of the line."""
    rows = (line.partition("#")[0].split() for line in text.splitlines())
    return {
        int(row[0]): _COLOUR.split(" ".join(row[1:]))[0]
        for row in rows
        if len(row) > 1 and _is_id(row[0]) and not _is_id(row[1])
    }


def _is_id(word: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,10}", word))


def _hemispheres(labels: np.ndarray, names: dict[int, str], mri: Scan) -> np.ndarray:
    """By a region's name if that tells, and otherwise by the side of the labels' centre."""
    axes = np.ogrid[tuple(map(slice, labels.shape))]
    rightward = sum(
        i.astype(np.float32) * np.float32(mm) for i, mm in zip(axes, mri.affine_mm[0], strict=False)
    )
    rightward = np.asarray(rightward)
    sides = np.where(rightward > rightward[labels > 0].mean(), np.uint8(RIGHT), np.uint8(LEFT))
    for side, pattern in _SIDES.items():
        sides[np.isin(labels, [i for i, name in names.items() if re.search(pattern, name)])] = side
    return sides
