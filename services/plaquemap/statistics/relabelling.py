"""The ways of relabelling a contrast's animals that its null hypothesis allows."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from plaquemap.statistics.design import Contrast


@dataclass(frozen=True)
class Relabellings:
    """Arrays of (relabellings, observations). The first relabelling is the study as it was."""

    places: np.ndarray
    """The row of the design matrix that each observation takes."""
    factors: np.ndarray
    """What its residual is multiplied by."""
    exhaustive: bool
    smallest_p: float

    def __len__(self) -> int:
        return len(self.places)


def relabel(contrast: Contrast, most: int, seed: int) -> Relabellings:
    """Every distinct relabelling if there are at most `most`, or else that many at random."""
    rng = np.random.default_rng(seed)
    if contrast.baselines is not None:
        return _flip_signs(len(contrast.members), most, rng)
    blocks = np.zeros(len(contrast.members)) if contrast.blocks is None else contrast.blocks
    members = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    kinds = np.unique(contrast.matrix, axis=0, return_inverse=True)[1]
    alike = [[own[kinds[own] == kind] for kind in np.unique(kinds[own])] for own in members]
    total = math.prod(_multinomial([len(rows) for rows in block]) for block in alike)
    places = np.tile(np.arange(len(blocks)), (min(total, most), 1))
    if total <= most:
        takers = np.concatenate(list(itertools.chain(*alike)))
        deals = itertools.product(
            *(_deal(np.concatenate(block).tolist(), block) for block in alike)
        )
        for row, deal in zip(places, deals, strict=True):
            row[list(itertools.chain(*deal))] = takers
    else:
        for own in members:
            places[1:, own] = rng.permuted(places[1:, own], axis=1)
    # Swapping two groups of one size only changes the sign, which a two-sided test ignores.
    ties = 2 if contrast.arms is not None and _has_mirror_image(contrast) else 1
    smallest_p = max(ties / total, 1 / len(places))
    return Relabellings(places, np.ones(places.shape, np.float32), total <= most, smallest_p)


def _flip_signs(pairs: int, most: int, rng: np.random.Generator) -> Relabellings:
    if exhaustive := 2**pairs <= most:
        signs = np.array(list(itertools.product((1, -1), repeat=pairs)), np.float32)
    else:
        signs = rng.choice(np.array([1, -1], np.float32), (most, pairs))
        signs[0] = 1
    places = np.broadcast_to(np.arange(pairs), signs.shape)
    return Relabellings(places, signs, exhaustive, max(2 / 2**pairs, 1 / len(signs)))


def _multinomial(sizes: list[int]) -> int:
    return math.factorial(sum(sizes)) // math.prod(map(math.factorial, sizes))


def _deal(free: list[int], hands: list[np.ndarray]) -> Iterator[tuple[int, ...]]:
    """Every way to share out `free` in hands of these sizes, starting with its own order."""
    if not hands:
        yield ()
        return
    for hand in itertools.combinations(free, len(hands[0])):
        for rest in _deal([index for index in free if index not in hand], hands[1:]):
            yield hand + rest


def _has_mirror_image(contrast: Contrast) -> bool:
    nuisance, arms = contrast.matrix[:, :-1], contrast.matrix[:, -1] > 0
    return sorted(nuisance[arms].tolist()) == sorted(nuisance[~arms].tolist())
