"""An atlas's regions as a tree, with those that the user leaves out taken off it."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from plaquemap.core.atlas import Atlas, Structure
from plaquemap.core.errors import InputError
from plaquemap.core.quantities import EXCLUDED, OUTSIDE


def resolve_regions(atlas: Atlas, names: Iterable[str | int]) -> tuple[Structure, ...]:
    """The regions that a user means by acronyms, names or ids, each once."""
    regions = tuple(dict.fromkeys(_resolve(atlas, str(name).strip()) for name in names))
    for region in regions:
        if region.parent_id is None:
            raise InputError(
                f"{region.acronym!r} is the whole of the atlas {atlas.name}, so leaving it out "
                "would leave nothing to measure. Name smaller regions."
            )
    return regions


def _resolve(atlas: Atlas, text: str) -> Structure:
    # The exact spelling comes first: the Allen atlas has both CM and cm, and both IPF and ipf.
    found = [s for s in atlas.structures if text in (s.acronym, s.name, str(s.id))] or [
        s for s in atlas.structures if _folded(text) in (_folded(s.acronym), _folded(s.name))
    ]
    if len(found) == 1:
        return found[0]
    if found:
        choices = "; ".join(f"{s.acronym} ({s.name}, id {s.id})" for s in found[:8])
        raise InputError(
            f"{text!r} fits several regions of the atlas {atlas.name}: {choices}. "
            "Give the id or the full name of the one that you mean."
        )
    known = {_folded(word): word for s in atlas.structures for word in (s.name, s.acronym)}
    close = [repr(known[word]) for word in difflib.get_close_matches(_folded(text[:200]), known)]
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise InputError(
        f"The atlas {atlas.name} has no region {text[:200]!r}. Give an acronym, name or id.{hint}"
    )


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


class RegionTree:
    """Numbers the rows of the region table depth first, so that a subtree is a run of rows.

    After the atlas's regions come `EXCLUDED`, which takes the voxels of the regions left out and
    of their descendants, and `OUTSIDE`.
    """

    def __init__(self, structures: Sequence[Structure], excluded: Iterable[Structure]) -> None:
        children = defaultdict(list)
        for structure in structures:
            children[structure.parent_id].append(structure)
        left_out = set(excluded)
        self.rows: list[Structure] = []
        pending = [OUTSIDE, EXCLUDED, *reversed(children[None])]
        while pending:
            if (structure := pending.pop()) not in left_out:
                self.rows.append(structure)
                pending += reversed(children[structure.id])

        row_of = {structure.id: row for row, structure in enumerate(self.rows)}
        self.excluded_row = row_of[EXCLUDED.id]
        self.stops = np.arange(len(self.rows)) + 1
        """Row r's subtree is the rows from r up to `stops[r]`."""
        for row, structure in reversed(list(enumerate(self.rows))):
            if structure.parent_id is not None:
                parent = row_of[structure.parent_id]
                self.stops[parent] = max(self.stops[parent], self.stops[row])

        labelled = [OUTSIDE, *structures]
        self._ids = pd.Index([structure.id for structure in labelled], dtype=np.uint32)
        self._acronyms = pd.Categorical([structure.acronym for structure in labelled])
        self._rows = np.array([row_of.get(s.id, self.excluded_row) for s in labelled])

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """The row that each of a flat array of labels counts in."""
        return self._rows[self._ids.get_indexer(ids)]

    def acronyms_of(self, ids: np.ndarray) -> pd.Categorical:
        return self._acronyms[self._ids.get_indexer(ids)]

    def with_descendants(self, own: np.ndarray) -> np.ndarray:
        """Sum an array that has an entry per row over each row's subtree."""
        return np.stack([own[row:stop].sum(axis=0) for row, stop in enumerate(self.stops)])
