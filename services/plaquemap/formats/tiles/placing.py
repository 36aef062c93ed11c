"""From what a layout says to positions along the camera's axes, tested on the overlaps."""

from typing import NamedTuple

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector
from plaquemap.formats.images.plane_names import name_some
from plaquemap.formats.tiles.listing import Listing
from plaquemap.formats.tiles.names import cells_of, renumbered
from plaquemap.stitching.arrangement import (
    Channels,
    best_arrangements,
    is_confirmed,
    scans,
    turnings,
)
from plaquemap.stitching.pairs import neighbours

_MOST_LOST_AT_THE_END = 2
_MOST_TILES_FOR_ANY_LINE = 64


class _Guess(NamedTuple):
    cells: np.ndarray
    lacking: range = range(0)
    """The turns, before the first tile or after the last, that would complete the grid."""


def stage_positions(
    listing: Listing, channels: Channels, voxel_um: Vector | None, overlap: float | None
) -> np.ndarray:
    """(n, 3), in voxels."""
    shape = np.array(channels[0][0].shape)
    if len(listing.entries) == 1:
        return np.zeros((1, 3))
    if listing.unit in ("cells", "turns"):
        cells = cells_of(listing)
        if overlap is None:
            raise InputError(
                f"Nothing in {listing.path} says where the tiles lie. Give the share of a tile "
                "that its neighbour covers, such as --overlap 0.1."
            )
        return _from_names(listing, cells, channels, shape * (1 - overlap))
    stated = listing.positions * (shape > 1)  # The focus of a picture is not a place.
    sizes: Vector | None = voxel_um if listing.unit == "stage µm" else (1.0, 1.0, 1.0)
    if sizes is None:
        raise InputError(
            f"{listing.path} gives the tiles' positions in µm, but not the voxel size. "
            "Give it in µm with --voxel-size."
        )
    stage = stated / sizes
    if listing.unit != "voxels" and not is_confirmed(channels, stage):
        stages = [turned / sizes for turned in turnings(stated)]
        best = [stages[k] for k in best_arrangements(channels, stages)]
        stage = min(best, key=lambda turned: np.abs(turned - turned[0] - stage + stage[0]).sum())
    _refuse_strange(listing, stage, shape)
    return stage - stage.min(axis=0)


def _from_names(
    listing: Listing, cells: np.ndarray, channels: Channels, step: np.ndarray
) -> np.ndarray:
    def best_of(guesses: list[_Guess]) -> list[_Guess]:
        best = [guesses[k] for k in best_arrangements(channels, [g.cells * step for g in guesses])]
        return [guess for guess in best if not guess.lacking] or best

    count = len(cells)
    if listing.unit == "cells":
        best = best_of([_Guess(turned) for turned in turnings(cells)])
    else:
        best = best_of(_scans_of(count, _MOST_LOST_AT_THE_END))
        if 3 < count <= _MOST_TILES_FOR_ANY_LINE and not np.ptp(best[0].cells[:, 1:], axis=0).all():
            # A grid that stopped short also looks like one long line.
            best = best_of(_scans_of(count, count))
    _refuse_lost_ends(listing, best)
    if len(best) > 1:
        raise InputError(
            f"The overlaps do not show how the tiles of {listing.path} are arranged. Check "
            "--overlap, or give their positions in a TileConfiguration.txt."
        )
    return (best[0].cells - best[0].cells.min(axis=0)) * step


def _scans_of(count: int, most_lost: int) -> list[_Guess]:
    guesses = []
    for line in range(2, count + 1):
        if (lost := -count % line) <= most_lost:
            guesses += [_Guess(cells, range(count, count + lost)) for cells in scans(count, line)]
        if lost == 1:
            guesses += [_Guess(cells[1:], range(-1, 0)) for cells in scans(count + 1, line)]
    return sorted(guesses, key=lambda guess: len(guess.lacking))


def _refuse_lost_ends(listing: Listing, best: list[_Guess]) -> None:
    name, (first, second) = listing.entries[0].name, listing.positions[:2, 2]
    step = second - first
    lost = dict.fromkeys(
        name_some([renumbered(name, first, first + turn * step) for turn in guess.lacking])
        for guess in best
        if guess.lacking and first + guess.lacking[0] * step >= 0
    )
    if best[0].lacking:
        which = " or ".join(list(lost)[:3]) or f"one before {name}"
        raise InputError(
            f"{listing.path} lacks tiles: by the overlaps, the grid also has "
            f"{which}. Restore them or, if they were "
            "never imaged, list the others in a TileConfiguration.txt."
        )


def _refuse_strange(listing: Listing, stage: np.ndarray, shape: np.ndarray) -> None:
    names = [entry.name for entry in listing.entries]
    pairs = neighbours(stage, np.broadcast_to(shape, stage.shape))
    apart = (np.abs(stage[pairs[:, 0]] - stage[pairs[:, 1]]) / shape).max(axis=1, initial=0)
    if twins := [f"{names[i]} and {names[j]}" for i, j in pairs[apart < 0.05][:20]]:
        raise InputError(
            f"{listing.path} has duplicate tiles, at one position: {name_some(twins)}. Keep one "
            "of each. If that is all of them, check the voxel size and the positions' unit."
        )
    spread = np.prod(np.ptp(stage, axis=0) / shape + 1) / len(stage)
    if not len(pairs) or not spread < 100:
        raise InputError(
            f"The tiles of {listing.path} do not meet at the positions that it gives. "
            "Check the voxel size, and the positions and their unit."
        )
