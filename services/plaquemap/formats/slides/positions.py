"""Where each section lies along its series, and the interval for which it stands."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.series_settings import SlideRow
from plaquemap.core.settings import Settings


@dataclass(frozen=True)
class Positions:
    """An entry for each row."""

    numbers: list[int]
    at_um: list[float]
    reach_um: list[tuple[float, float]]
    known: bool
    """If not, the others count section numbers instead of µm."""


def position_rows(rows: Sequence[SlideRow], settings: Settings) -> Positions:
    """Every row has its marker, and none is a control."""
    groups: dict[str | None, list[int]] = {}
    for index, row in enumerate(rows):
        groups.setdefault(row.marker, []).append(index)
    numbers = np.empty(len(rows), int)
    for own in groups.values():
        numbers[own] = _numbers([rows[index] for index in own])
    at_um, lost_um = _positions(rows, numbers, list(groups.values()), settings)
    known = at_um is not None
    if at_um is None:
        at_um, lost_um = numbers.astype(float), np.array(settings.lost, float)
    reach = np.empty((len(rows), 2))
    for own in groups.values():
        _refuse_shared_places([rows[index] for index in own], at_um[own])
        alone = (_spacing(settings) or rows[own[0]].thickness_um or 1) if known else 1
        reach[own] = _reaches(at_um[own], lost_um, alone)
    reach_um = [(before, after) for before, after in reach.tolist()]
    return Positions(numbers.tolist(), at_um.tolist(), reach_um, known)


def _numbers(rows: Sequence[SlideRow]) -> list[int]:
    """As given; else as in the file names; else the order of the rows."""
    given = [row.number for row in rows if row.number is not None]
    if len(given) == len(rows):
        return given
    if given:
        raise InputError("Some slides have a `number` and some have none. Give one to each.")
    stems = [row.image.name.rpartition(".")[0] or row.image.name for row in rows if row.image]
    tagged = [int(found[-1]) for stem in stems if (found := re.findall(r"_s(\d{1,9})(?!\d)", stem))]
    fields = [[int(n) for n in re.findall(r"\d+", stem)] for stem in stems]
    varying = [f for f in zip(*fields, strict=False) if len(set(f)) > 1]
    counted = list(varying[0]) if len(varying) == 1 and max(varying[0]) < 10**6 else []
    for candidate in tagged, counted:
        if len(set(candidate)) == len(rows):
            return candidate
    return list(range(1, len(rows) + 1))


def _spacing(settings: Settings) -> float | None:
    return settings.spacing or (settings.voxel_size[0] if settings.voxel_size else None)


def _positions(
    rows: Sequence[SlideRow], numbers: np.ndarray, groups: list[list[int]], settings: Settings
) -> tuple[np.ndarray | None, np.ndarray]:
    """Of the rows, and of the sections that are `lost`."""
    lost = np.array(settings.lost, float)
    given = [row.position_um for row in rows if row.position_um is not None]
    if len(given) == len(rows):
        order = np.argsort(numbers)
        inside = lost[(lost >= numbers.min()) & (lost <= numbers.max())]
        return np.array(given), np.interp(inside, numbers[order], np.array(given)[order])
    if given:
        raise InputError("Some slides have a `position_um` and some have none. Give one to each.")
    thicknesses = {row.thickness_um for row in rows}
    if spacing := _spacing(settings):
        steps = [step for own in groups for step in np.diff(np.union1d(numbers[own], lost))]
        per_number = spacing / min(statistics.multimode(steps), default=1)
    elif len(thicknesses) == 1 and (thickness := thicknesses.pop()):
        per_number = thickness
    else:
        return None, lost
    return numbers * per_number, lost * per_number


def _refuse_shared_places(rows: Sequence[SlideRow], at_um: np.ndarray) -> None:
    seen: dict[float, SlideRow] = {}
    for row, place in zip(rows, at_um.tolist(), strict=True):
        if (other := seen.setdefault(place, row)) is not row:
            raise InputError(
                f"{other.image or 'A lost section'} and {row.image or 'a lost section'} have the "
                "same marker and the same place in the series. Correct one, or leave it out."
            )


def _reaches(at_um: np.ndarray, lost_um: np.ndarray, alone_um: float) -> np.ndarray:
    """Halfway to each neighbour, but a long gap was not imaged: at most the usual spacing."""
    places = np.union1d(at_um, lost_um)
    gaps = np.diff(places)
    usual = np.median(gaps) if len(gaps) else alone_um
    halves = np.minimum(np.r_[usual, gaps, usual] / 2, usual)
    index = np.searchsorted(places, at_um)
    return np.stack([halves[index], halves[index + 1]], axis=1)
