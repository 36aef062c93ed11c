"""Running the method over a sample, in the paper's blocks of at most 256 × 256 × 75 voxels."""

from collections.abc import Callable, Sequence

import numpy as np

from plaquemap.core.geometry import Box, Shape, round_up, triple
from plaquemap.core.model import SCORE_STEPS, ModelCard
from plaquemap.segmentation.chen2023.detector import Detection, Detector, smooth
from plaquemap.segmentation.chen2023.graphs import Graphs
from plaquemap.segmentation.foreground import Foreground
from plaquemap.segmentation.normalisation import Background, decode, normalise, unfold

_PART: Shape = (75, 256, 256)
_MARGIN = 16
"""An object of the largest anchor that a part's face cuts in half is still seen whole."""
_COARSEST_STRIDE = 16
_CORE_SHARE = 0.5


def find_objects(
    read: Callable[[Box], np.ndarray],
    block: Box,
    cores: Sequence[Box],
    shape: Shape,
    background: Background,
    graphs: Graphs,
    card: ModelCard,
) -> Foreground:
    """Detect in the given `cores` of a block. They lie on one lattice, and so do their parts."""
    assert card.chen2023 is not None
    found = []
    for part in (part for core in cores for part in core.split(_PART)):
        window = _window(part, shape)
        image = read(window.clipped(Box.of(shape)))
        codes = unfold(normalise(image, window, background))
        detector = Detector(graphs, card.chen2023, smooth(decode(codes), card.chen2023))
        own = part.relative_to(window)
        score, in_core = _paint(detector, card.least_score, own, window.shape)
        points = np.array(np.nonzero(score[own.slices])) + np.c_[list(own.start)]
        values = (volume[tuple(points)] for volume in (score, in_core, codes, image))
        found.append(Foreground(points + np.c_[list(window.relative_to(block).start)], *values))
    return _in_raster_order(found) if found else Foreground.empty()


def _window(part: Box, shape: Shape) -> Box:
    """On the network's coarsest lattice, so that neighbours agree on an object between them."""
    unit = (_COARSEST_STRIDE,) * 3
    wide = part.grown(_MARGIN).clipped(Box.of(shape))
    return Box(triple(a - a % _COARSEST_STRIDE for a in wide.start), round_up(wide.stop, unit))


def _paint(
    detector: Detector, least_score: float, own: Box, shape: Shape
) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's score, and whether it is in a core. The better box takes a disputed voxel."""
    score, in_core = np.zeros(shape, np.uint8), np.zeros(shape, bool)
    detections = [d for d in detector.detect(least_score) if all(d.box.clipped(own).shape)]
    for detection, mask in zip(detections, detector.outline(detections), strict=True):
        within = detection.box.slices
        free = mask & (score[within] == 0)
        score[within][free] = np.ceil(detection.score * SCORE_STEPS)
        if 2 * free.sum() > mask.sum():  # Or else it is a second box around one object.
            in_core[within] |= free & _middle(detection)
    return score, in_core


def _middle(detection: Detection) -> np.ndarray:
    """The ellipsoid of half a box's size, by which touching objects are told apart later."""
    offsets = np.ix_(*((np.arange(n) + 0.5) / n * 2 - 1 for n in detection.box.shape))
    return np.asarray(sum(offset**2 for offset in offsets)) <= _CORE_SHARE**2


def _in_raster_order(parts: list[Foreground]) -> Foreground:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    points, *values = (np.concatenate(column, axis=-1) for column in columns)
    order = np.lexsort(points[::-1])
    return Foreground(points[:, order].astype(np.int32), *(column[order] for column in values))
