"""Making one checked tree of an atlas's structures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from plaquemap.core.atlas import Structure
from plaquemap.core.errors import InputError
from plaquemap.store.inputs import (
    InputPath,
)

MAX_ID = 2**32 - 1
MAX_DEPTH = 64
_ADDED_ROOT_ID = 10_000  # BrainGlobe's choice for Waxholm, so that tables agree with its atlas.


def build_tree(listed: Iterable[Structure], path: InputPath) -> tuple[Structure, ...]:
    """Order depth first under one root, which is added if need be. Id 0 is no structure."""
    structures = [replace(s, parent_id=s.parent_id or None) for s in listed if s.id != 0]
    _check_ids(structures, path)
    children = defaultdict(list)
    for structure in structures:
        children[structure.parent_id].append(structure)
    if len(tops := children[None]) > 1:
        taken = {structure.id for structure in structures}
        root_id = next(i for i in range(_ADDED_ROOT_ID, MAX_ID) if i not in taken)
        children[root_id] = [replace(top, parent_id=root_id) for top in tops]
        tops = [Structure(root_id, "root", "root", None, (255, 255, 255))]
    ordered, pending = [], [(top, 0) for top in tops]
    while pending:
        structure, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise InputError(f"{path} nests structures over {MAX_DEPTH} deep. Check the parents.")
        ordered.append(structure)
        pending += [(child, depth + 1) for child in reversed(children[structure.id])]
    if looped := {s.id for s in structures} - {s.id for s in ordered}:
        raise InputError(f"In {path}, the parents of structure {min(looped)} form a loop. Fix it.")
    return tuple(ordered)


def _check_ids(structures: list[Structure], path: InputPath) -> None:
    if not structures:
        raise InputError(f"{path} lists no structures. Is it the atlas's list of names?")
    counts = Counter(structure.id for structure in structures)
    for structure in structures:
        where = f"In {path}, structure {structure.id} ({structure.name:.60})"
        if not 0 < structure.id <= MAX_ID:
            raise InputError(f"{where} has an id outside 1 to {MAX_ID}. Renumber it.")
        if counts[structure.id] > 1:
            raise InputError(f"{where} is listed more than once. Keep one entry.")
        if structure.parent_id is not None and structure.parent_id not in counts:
            raise InputError(f"{where} has parent {structure.parent_id}, which is not listed.")


def unlisted_labels(annotation: np.ndarray, structures: Sequence[Structure]) -> dict[int, int]:
    """The number of voxels of each label that is not a structure."""
    known = {0, *(structure.id for structure in structures)}
    voxels: Counter[int] = Counter()
    for plane in annotation:
        flat = plane.ravel()
        changes = flat[np.flatnonzero(flat[1:] != flat[:-1]) + 1]
        for label in {int(flat[0]), *np.unique(changes).tolist()} - known:
            voxels[label] += int(np.count_nonzero(flat == label))
    return dict(sorted(voxels.items()))


def with_unnamed(structures: tuple[Structure, ...], ids: Iterable[int]) -> tuple[Structure, ...]:
    """Hang nameless labels under the root, so that what lies in them is still counted."""
    root = structures[0].id
    return structures + tuple(Structure(i, f"id{i}", f"Unnamed label {i}", root) for i in ids)
