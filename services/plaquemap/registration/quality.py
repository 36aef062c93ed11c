"""Figures that tell a good fit from a bad one, and what to say about a bad one."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from plaquemap.core.alignment import Mapping
from plaquemap.registration.agreement import look_up, pick_points, texture_agreement
from plaquemap.registration.brain import Brain
from plaquemap.registration.mappings import volume_changes

# Solvents shrink a brain by up to a third of its length, and water-based clearing swells it.
SCALE_RANGE = (0.63, 1.6)
MAX_STRETCH = 1.45
# Real brains in a wrong orientation reached 0.13, and noise inside the right outline 0.04.
MIN_AGREEMENT, MIN_AGREEMENT_IN_OUTLINE = 0.15, 0.08
MIN_COVERED = 0.15
MAX_OUTSIDE = 0.12
MAX_FOLDED = 0.001
_POINTS = 20_000
_NEAR = 0.02


@dataclass(frozen=True)
class Quality:
    scale: tuple[float, ...]
    """The sample's length over the target's, along each of the sample's axes."""
    stretch: float
    """The affine's largest scale over its smallest, in any direction."""
    agreement: float
    """Of the inner anatomy, from 0 (unrelated) to 1."""
    tissue_outside: float
    """The share of the sample's tissue that lands clear of the target's brain."""
    target_covered: float
    """The share of the target's brain that tissue lands on."""
    folded: float
    """The share of tissue where the mapping turns inside out."""

    @property
    def agreement_needed(self) -> float:
        """Contrasts can have little in common. A whole outline that fits is evidence too."""
        fits = self.target_covered > 0.85 and self.tissue_outside < 0.03 and self.stretch < 1.2
        return MIN_AGREEMENT_IN_OUTLINE if fits else MIN_AGREEMENT

    @property
    def same_anatomy(self) -> bool:
        """Whether the right parts lie on each other, at whatever size."""
        placed = self.target_covered >= MIN_COVERED and self.tissue_outside <= MAX_OUTSIDE
        return placed and self.agreement >= self.agreement_needed

    @property
    def plausible_size(self) -> bool:
        low, high = SCALE_RANGE
        return bool(low <= np.cbrt(np.prod(self.scale)) <= high) and self.stretch <= MAX_STRETCH


def assess(sample: Brain, target: Brain, mapping: Mapping) -> Quality:
    inner = pick_points(sample.interior, sample.grid, _POINTS)
    points = pick_points(sample.mask, sample.grid, _POINTS)
    landed, changes = mapping(points), volume_changes(mapping, points)
    near = ndimage.maximum_filter(target.mask, target.window(_NEAR))
    volume_ratio = (sample.size_um / target.size_um) ** 3 * np.linalg.det(mapping.affine)
    covered = np.mean(changes * look_up(target.mask, target.grid, landed)) * volume_ratio
    linear = mapping.affine[:3, :3]
    return Quality(
        scale=tuple((1 / np.linalg.norm(linear, axis=0)).tolist()),
        stretch=float(np.linalg.cond(linear)),
        agreement=float(texture_agreement(sample, target, inner, mapping(inner)[None])[0]),
        tissue_outside=float(1 - look_up(near, target.grid, landed).mean()),
        target_covered=float(np.clip(covered, 0, 1)),
        folded=float(np.mean(changes <= 0)),
    )


def find_problem(quality: Quality) -> str | None:
    """The likely cause and its cure, if the fit must not be used."""
    z, y, x = quality.scale
    if not quality.plausible_size:
        size = f"Along z, y and x the sample is {z:.3g}, {y:.3g} and {x:.3g} times the target"
        if quality.same_anatomy:
            return (
                f"{size}, more than fixing and clearing explain. Check --voxel-size (µm, in the "
                "order Z Y X), and that the target is of this species and age."
            )
        return (
            f"{size}, and its anatomy does not match. Check --voxel-size and --orientation, and "
            "that the image holds much of a brain of the target's species."
        )
    if quality.target_covered < MIN_COVERED:
        return (
            f"The sample covers only {quality.target_covered:.0%} of the target, too little to be "
            "sure of its place. Check --voxel-size, or measure it without an atlas."
        )
    if quality.agreement < quality.agreement_needed:
        return (
            f"The anatomy inside the sample does not match the target's (agreement "
            f"{quality.agreement:.2f}; {quality.agreement_needed} is needed). Check --orientation "
            "and --voxel-size, and register a channel with anatomy, such as autofluorescence."
        )
    if quality.tissue_outside > MAX_OUTSIDE:
        return (
            f"{quality.tissue_outside:.0%} of the tissue lies outside the target's brain. Crop or "
            "blank what is not brain (skull, spinal cord, agarose), and check --voxel-size."
        )
    if quality.folded > MAX_FOLDED:
        return (
            f"The fit folds {quality.folded:.1%} of the tissue over itself. Blank torn or "
            "displaced parts, and register a channel that shows anatomy."
        )
    return None
