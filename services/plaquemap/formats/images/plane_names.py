"""Putting the files of a folder of planes in order, and noticing what is wrong with the set."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Sequence

from plaquemap.core.errors import InputError
from plaquemap.core.places import Place

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".tf2")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")


def is_tiff(name: str) -> bool:
    return name.lower().endswith(TIFF_SUFFIXES) and name[0] != "."


def name_pattern(name: str) -> str:
    """What the names of one series have in common."""
    return _NUMBER.sub("/", _stem(name))


def order_planes(folder: Place, names: Sequence[str]) -> list[str]:
    """The TIFF files among `names`, by the number in them. Hidden and other files are ignored.

    The numbers must rise in even steps of any size, since some microscopes name planes by depth.
    """
    names = sorted(filter(is_tiff, names))
    if len(names) < 2:
        raise InputError(
            f"{folder} holds {'only ' + names[0] if names else 'no TIFF files'}. Give the folder "
            "that has one TIFF per plane directly in it, or give a single image file."
        )
    _refuse_strays(folder, names)
    fields = zip(*([float(n) for n in _NUMBER.findall(_stem(name))] for name in names), strict=True)
    varying = [field for field in fields if len(set(field)) > 1]
    numbers = varying[0] if varying else [0.0] * len(names)
    order = sorted(range(len(names)), key=numbers.__getitem__)
    planes = [names[i] for i in order]
    if len(varying) > 1 and not all(_one_way([field[i] for i in order]) for field in varying):
        raise InputError(
            f"Several numbers vary in the file names of {folder} ({planes[0]} to {planes[-1]}), as "
            "with channels or tiles. Stitch the tiles, and put each channel in its own folder."
        )
    _refuse_uneven_steps(folder, planes, [numbers[i] for i in order])
    return planes


def _stem(name: str) -> str:
    return name.rpartition(".")[0].lower()


def _one_way(numbers: list[float]) -> bool:
    rising = sorted(set(numbers))
    return numbers in (rising, rising[::-1])


def _refuse_strays(folder: Place, names: list[str]) -> None:
    patterns = [name_pattern(name) for name in names]
    usual = Counter(patterns).most_common(1)[0][0]
    if strays := [name for name, pattern in zip(names, patterns, strict=True) if pattern != usual]:
        raise InputError(
            f"{folder} holds TIFF files that are not named like {names[patterns.index(usual)]}: "
            f"{name_some(strays)}. Move copies, projections and other channels out of the folder."
        )


def _refuse_uneven_steps(folder: Place, planes: list[str], numbers: list[float]) -> None:
    steps = [b - a for a, b in itertools.pairwise(numbers)]
    if twins := [f"{planes[i]} and {planes[i + 1]}" for i, step in enumerate(steps) if step == 0]:
        raise InputError(f"{folder} has duplicate planes: {name_some(twins)}. Keep one of each.")
    usual = statistics.median_low(steps)
    gaps = [
        f"{_span(numbers[i] + usual, numbers[i + 1] - usual, usual)} (after {planes[i]})"
        for i, step in enumerate(steps)
        if step > 1.5 * usual
    ]
    if gaps:
        raise InputError(f"{folder} lacks planes: {name_some(gaps)}. Restore the missing files.")
    if close := [planes[i + 1] for i, step in enumerate(steps) if step <= usual / 2]:
        raise InputError(
            f"The planes of {folder} are numbered in steps of {usual:g}, but not at "
            f"{name_some(close)}. Restore missing planes, or remove extra ones."
        )


def _span(first: float, last: float, step: float) -> str:
    return f"{first:.12g}" if last - first < step / 2 else f"{first:.12g} to {last:.12g}"


def name_some(items: list[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")
