"""Whether a placed series, and each of its sections, can be measured."""

import numpy as np

from plaquemap.core.orientation import side_labels
from plaquemap.registration.quality import MAX_OUTSIDE, MAX_STRETCH, SCALE_RANGE
from plaquemap.registration.series.fit import SeriesFit

# Real series reached 0.45 to 0.56, and at most 0.25 when shuffled or in the wrong plane.
MIN_AGREEMENT = 0.35
_REVERSED_LEAD = 1.05
_MOST_OUTSIDE, _MOST_OUTSIDE_UNFITTED = 0.5, 0.2
_SHORT_SPAN = 0.25


def series_problem(fit: SeriesFit, orientation: str) -> str | None:
    """The likely cause and its cure, if the fit must not be used."""
    along, within = fit.scale
    if fit.reversed_lead > _REVERSED_LEAD:
        other = side_labels(orientation, 0)[1].lower() + orientation[1:]
        return (
            f"The series fits better the other way round, as {other}. Check the sections' order, "
            "and the first letter of --orientation, which names the side of the first section."
        )
    if fit.typical_agreement < MIN_AGREEMENT:
        return (
            f"The sections' anatomy does not match the atlas's (agreement "
            f"{fit.typical_agreement:.2f}; {MIN_AGREEMENT} is needed). Check --orientation, the "
            "sections' order, the spacing, the pixel size and any --hemisphere, or give an "
            "--anchoring."
        )
    low, high = SCALE_RANGE
    if not (low <= within <= high and 1 / MAX_STRETCH <= along / within <= MAX_STRETCH):
        return (
            f"The brain would be {along:.2f} times the atlas along the series and {within:.2f} "
            "times within the sections. Check the spacing and the pixel size, which are in µm."
        )
    return None


def overhang_problem(outside: np.ndarray) -> str | None:
    """From each section's share of tissue that lands clear of the brain."""
    if np.median(outside) <= MAX_OUTSIDE:
        return None
    return (
        f"A typical section has {np.median(outside):.0%} of its tissue outside the atlas's brain. "
        "Check the tissue masks, and that any anchoring was made on these pictures and this atlas."
    )


def section_problem(outside: float, fitted: bool) -> str | None:
    """One that could not be `fitted` to the atlas went by its neighbours, and gets less leeway."""
    if outside <= (_MOST_OUTSIDE if fitted else _MOST_OUTSIDE_UNFITTED):
        return None
    return f"{outside:.0%} of its tissue lands outside the atlas's brain."


def series_notes(fit: SeriesFit, orientation: str) -> list[str]:
    notes = []
    if abs(fit.turn_degrees) > 45:
        notes.append(
            f"The sections lie turned by about {abs(fit.turn_degrees):.0f}° from {orientation}. "
            "They were turned back, not mirrored: check left and right in the overlay."
        )
    if fit.span < _SHORT_SPAN:
        notes.append(
            f"The series spans only {fit.span:.0%} of the atlas, so its depth and angle are less "
            "sure. Check the overlay, or give an --anchoring."
        )
    return notes
