"""The weighted random forest of Vandenberghe 2018, and the tuning of its class weight."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from tqdm import tqdm

from plaquemap.core.labelled_section import LabelledSection
from plaquemap.core.model import SCORE_STEPS
from plaquemap.core.stain_model import WINDOWS, StainModel
from plaquemap.measurement.curves import Curves
from plaquemap.segmentation.stains.features import describe
from plaquemap.segmentation.stains.forest import LEAF, NODE, Forest
from plaquemap.segmentation.stains.segmenter import corners_of, read_window
from plaquemap.training.stains.validation import units_of, validated_card

_CLASS_WEIGHTS = 1.0, 2.0, 0.5, 4.0, 0.25
"""Of equally good ones, the first wins."""
_TREES, _TUNING_TREES, _LEAST_LEAF = 32, 8, 5
_OF_EACH_CLASS = 10_000
_MOST_FOLDS = 12


class _Pixels(NamedTuple):
    features: np.ndarray
    deposit: np.ndarray
    stands_for: np.ndarray
    """How many labelled pixels, as only some are drawn."""
    fold: np.ndarray


def learn_forest(sections: list[LabelledSection], seed: int, progress: bool) -> StainModel:
    """Each image or group is left out in turn, for each weight. The best F1 at 0.5 decides."""
    pixels = _draw(sections, np.random.default_rng(seed))
    curves = {
        weight: _left_out(pixels, weight, seed)
        for weight in tqdm(_CLASS_WEIGHTS, "Tuning", disable=not progress)
    }
    best = max(curves, key=lambda weight: curves[weight].dice[SCORE_STEPS // 2 + 1])
    card = validated_card("forest", curves[best], sections[0].pixel_um)
    forest = _grow(pixels, best, _TREES, seed)
    return StainModel(card.model_copy(update={"class_weight": best}), forest.to_bytes())


def nodes_of(trees: list[Any]) -> np.ndarray:
    """From scikit-learn's trees, which it builds depth first."""
    tables, start = [], 0
    for tree in (estimator.tree_ for estimator in trees):
        leaf, table = tree.children_left < 0, np.empty(tree.node_count, NODE)
        table["feature"] = np.where(leaf, LEAF, tree.feature)
        table["value"] = np.where(leaf, tree.value[:, 0, 0].clip(0, 1), tree.threshold)
        table["above"] = np.where(leaf, 0, start + tree.children_right)
        tables.append(table)
        start += len(table)
    return np.concatenate(tables)


def _grow(pixels: _Pixels, class_weight: float, trees: int, seed: int) -> Forest:
    """On 0 and 1, regression splits as Gini's index does, and a fold may lack a class."""
    forest = RandomForestRegressor(
        trees, max_features="sqrt", min_samples_leaf=_LEAST_LEAF, random_state=seed
    )
    weights = pixels.stands_for * np.where(pixels.deposit, class_weight, 1)
    forest.fit(pixels.features, pixels.deposit, weights / weights.mean())
    return Forest(nodes_of(forest.estimators_))


def _left_out(pixels: _Pixels, class_weight: float, seed: int) -> Curves:
    curves = []
    for fold in np.unique(pixels.fold):
        kept, left = (
            _Pixels(*(part[(pixels.fold == fold) == out] for part in pixels))
            for out in (False, True)
        )
        scores = _grow(kept, class_weight, _TUNING_TREES, seed).score(left.features.T)
        curves.append(Curves.of(scores, left.deposit, left.stands_for))
    return Curves.pooled(curves)


def _draw(sections: list[LabelledSection], rng: np.random.Generator) -> _Pixels:
    """About as many of each class. Images of one unit share a fold."""
    marked = sum(int((s.known & (s.share >= 0.5)).sum()) for s in sections)
    counts = np.array([sum(int(s.known.sum()) for s in sections) - marked, marked])
    stands_for = np.maximum(counts / _OF_EACH_CLASS, 1)
    parts = []
    for number, unit in enumerate(units_of(sections)):
        for section in unit:
            deposit = section.share >= 0.5
            chance = 1 / stands_for[deposit.astype(np.uint8)]
            drawn = section.known & (rng.random(deposit.shape) < chance)
            for features, place in _described(section.image, drawn):
                fold = np.full(len(features), number % _MOST_FOLDS)
                parts.append(_Pixels(features, deposit[place], 1 / chance[place], fold))
    return _Pixels(*map(np.concatenate, zip(*parts, strict=True)))


def _described(image: np.ndarray, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
    """For each tile, the features of its wanted pixels, and where those are in the image."""
    core, halo = WINDOWS["forest"]
    for y, x in corners_of(image.shape, core):
        rows, columns = np.nonzero(wanted[y : y + core, x : x + core])
        if len(rows):
            window = read_window(lambda *part: image[part], image.shape, (y, x), core, halo)
            yield describe(window)[:, rows, columns].T, (y + rows, x + columns)
