"""The average brain of a study, and each animal's alignment with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from plaquemap.core.alignment import Alignment, Mapping
from plaquemap.core.geometry import Grid, Volume, triple
from plaquemap.core.warping import pull_image
from plaquemap.registration.brain import prepare_brain, size_um
from plaquemap.registration.mappings import invert

ROUNDS = 3
_MARGIN = 0.12
_FIELD_COARSENING = 3


@dataclass(frozen=True)
class Anatomy:
    image: Volume
    tissue: np.ndarray


@dataclass(frozen=True)
class Template:
    mean: Anatomy
    alignments: list[Alignment]
    """With the template as the target."""


AlignAll = Callable[[Anatomy], list[Alignment]]
"""Registers each of the animals, in order, to a target."""


def reference_template(animals: Sequence[Anatomy], align: AlignAll) -> Template:
    """The paper's: all onto the first, the mean of that, and then all onto the mean."""
    mean = _mean(animals, align(animals[0]), *_space_around(animals[0]))
    return Template(mean, align(mean))


def unbiased_template(animals: Sequence[Anatomy], align: AlignAll) -> Template:
    """After each round the template moves to the animals' mean shape, so none is favoured."""
    sizes = [size_um(animal.tissue, animal.image.grid) for animal in animals]
    target = animals[np.argsort(sizes)[len(sizes) // 2]]  # Not one with a part missing.
    grid, orientation = _space_around(target)
    for _ in range(ROUNDS):
        alignments = _centred(align(target), grid.coarsened(_FIELD_COARSENING))
        target = _mean(animals, alignments, grid, orientation)
    return Template(target, alignments)


def _space_around(animal: Anatomy) -> tuple[Grid, str | None]:
    """With room for larger brains, even beyond the image."""
    brain = prepare_brain(animal.image, animal.tissue)
    assert brain is not None
    points, voxel = brain.grid.to_um(np.argwhere(brain.mask)), min(brain.grid.voxel_um)
    margin = _MARGIN * brain.size_um
    shape = np.ceil((np.ptp(points, axis=0) + 2 * margin) / voxel).astype(int)
    origin = points.min(axis=0) - margin
    return Grid(
        triple(shape.tolist()), (voxel,) * 3, triple(origin.tolist())
    ), animal.image.orientation


def _mean(
    animals: Sequence[Anatomy], alignments: list[Alignment], grid: Grid, orientation: str | None
) -> Anatomy:
    """Inside the brain, an animal has no say where it lacks tissue."""
    total, inner, present = np.zeros((3, *grid.shape), np.float32)
    for animal, alignment in zip(animals, alignments, strict=True):
        brain = prepare_brain(animal.image, animal.tissue)
        assert brain is not None
        image, share = (
            pull_image(Volume(values.astype(np.float32), brain.grid), grid, alignment.to_sample)
            for values in (brain.image, brain.mask)
        )
        total += image
        inner += image * share
        present += share
    tissue = present >= len(animals) / 2
    mean = np.divide(inner, present, out=total / len(animals), where=tissue)
    return Anatomy(Volume(mean, grid, orientation), tissue)


def _centred(alignments: list[Alignment], field: Grid) -> list[Alignment]:
    """Move each point of the target to where the animals have it on average, pose aside."""
    points = _points(field)
    centre = points.mean(axis=0)
    affine, places = np.eye(4), np.zeros_like(points)
    linears = []
    for back in (alignment.to_sample for alignment in alignments):
        left, _, right = np.linalg.svd(back.affine[:3, :3])
        rotation = left @ right
        linears.append(rotation.T @ back.affine[:3, :3])
        places += (back(points) - _apply(back.affine, centre)) @ rotation + centre
    affine[:3, :3] = np.mean(linears, axis=0)
    affine[:3, 3] = centre - affine[:3, :3] @ centre
    to_mean = _through(affine, places / len(alignments), field)
    from_mean = invert(to_mean, field)
    return [
        Alignment(
            to_target=_then(each.to_target, to_mean, each.to_target.grid),
            to_sample=_then(from_mean, each.to_sample, field),
        )
        for each in alignments
    ]


def _then(first: Mapping, second: Mapping, grid: Grid) -> Mapping:
    return _through(second.affine @ first.affine, second(first(_points(grid))), grid)


def _through(affine: np.ndarray, places: np.ndarray, grid: Grid) -> Mapping:
    """The mapping that sends each voxel of `grid` to its place."""
    displacement = (places - _apply(affine, _points(grid))).T.reshape(3, *grid.shape)
    return Mapping(affine, displacement.astype(np.float32), grid)


def _points(grid: Grid) -> np.ndarray:
    return grid.to_um(np.indices(grid.shape).reshape(3, -1).T)


def _apply(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ affine[:3, :3].T + affine[:3, 3]
