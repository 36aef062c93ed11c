"""Setting images aside, and choosing a model's threshold on them."""

import itertools
from collections.abc import Iterable

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.labelled_section import LabelledSection
from plaquemap.core.model import SCORE_STEPS
from plaquemap.core.stain_model import PixelScores, StainCard, StainMethod, StainModel, Threshold
from plaquemap.measurement.curves import Curves
from plaquemap.segmentation.stains.segmenter import score_image, start_segmenter

_BANDS = 4

Sections = list[LabelledSection]


def units_of(sections: Sections) -> list[Sections]:
    """What is held out together: whole groups, or else images, or else bands of the one image."""
    marked = [section for section in sections if _deposit(section).any()]
    if not marked:
        raise InputError(
            f"No marked deposit fills half a pixel of {sections[0].pixel_um:g} µm, at which the "
            "model works. Check the pixel size and the labels."
        )
    groups = list(dict.fromkeys(section.group for section in sections))
    if len({section.group for section in marked}) > 1:
        return [[section for section in sections if section.group == group] for group in groups]
    if len(marked) > 1:
        return [[section] for section in sections]
    others = [section for section in sections if section is not marked[0]]
    return [[section] for section in [*_bands(marked[0]), *others]]


def hold_out(sections: Sections) -> tuple[Sections, Sections]:
    """To train on, and to validate on: every fourth unit with deposit, by how much it has."""
    units = sorted(units_of(sections), key=lambda unit: -sum(_deposit(s).sum() for s in unit))
    chosen = range(1, len(units), 4)
    training = [s for n, unit in enumerate(units) if n not in chosen for s in unit]
    return training, [s for n in chosen for s in units[n]]


def curves_of(method: StainMethod, network: bytes, sections: Iterable[LabelledSection]) -> Curves:
    """Over the labelled pixels, as `run` scores them."""
    card = StainCard(method=method, thresholds=(Threshold(pixel_um=1, probability=0.5),))
    segmenter = start_segmenter(StainModel(card, network))
    return Curves.pooled(
        [Curves.of(score_image(s.image, card, segmenter), s.share, s.known) for s in sections]
    )


def threshold_of(curves: Curves, pixel_um: float) -> Threshold:
    probability = round(curves.unbiased_threshold() / SCORE_STEPS, 4)
    return Threshold(pixel_um=pixel_um, probability=probability)


def validated_card(method: StainMethod, curves: Curves, pixel_um: float) -> StainCard:
    least = curves.unbiased_threshold()
    figures = {n: getattr(curves, n)[least] for n in ("precision", "recall", "dice", "load_bias")}
    figures["roc_auc"] = curves.roc_auc
    scores = PixelScores(**{n: round(float(np.nan_to_num(v)), 4) for n, v in figures.items()})
    return StainCard(method=method, thresholds=(threshold_of(curves, pixel_um),), scores=scores)


def _deposit(section: LabelledSection) -> np.ndarray:
    return section.known & (section.share >= 0.5)


def _bands(section: LabelledSection) -> Sections:
    """Across its longer axis, each with as much deposit."""
    axis = int(np.argmax(section.known.shape))
    places = np.nonzero(_deposit(section))[axis]
    cuts = np.unique(np.quantile(places, np.arange(1, _BANDS) / _BANDS, method="higher"))
    edges = [0, *cuts[cuts > places.min()].tolist(), None]
    if len(edges) == 2:
        raise InputError(
            f"Only {section.name} shows deposit, and too little to set some aside for "
            "validation. Label more."
        )
    parts = [(slice(a, b), slice(None)) for a, b in itertools.pairwise(edges)]
    return [section.part(*(part[::-1] if axis else part)) for part in parts]
