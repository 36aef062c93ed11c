"""From an image to its objects' boxes, peak response maps and masks (sections 2.3 and 2.5)."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from plaquemap.core.chen2023 import Chen2023
from plaquemap.core.geometry import Box, triple
from plaquemap.segmentation.chen2023.boxes import moved, pooling_taps, propose, suppress
from plaquemap.segmentation.chen2023.graphs import Graphs, Survey
from plaquemap.segmentation.chen2023.otsu import otsu_2d

_LEAST_PROPOSAL_LOGIT = -2.0
_VOXELS_PER_PROPOSAL = 256
_REGIONS_AT_ONCE = 512
_MOST_OVERLAP = 0.1
_GAP = 32
"""Peaks share a pass if their boxes are this many voxels apart, which few walkers cross."""


@dataclass(frozen=True)
class Detection:
    box: Box
    score: float
    peak: int
    """The flat place in the score map that proposed it."""


def smooth(deviations: np.ndarray, settings: Chen2023) -> np.ndarray:
    return np.maximum(ndimage.gaussian_filter(deviations, settings.sigma), 0)


def activation(intensity: np.ndarray) -> np.ndarray:
    """What the network is given. It is never negative, as equation 3 needs."""
    return np.log1p(intensity)


class Detector:
    """The network's view of one smoothed image, whose sides are multiples of 16."""

    def __init__(self, graphs: Graphs, settings: Chen2023, intensity: np.ndarray) -> None:
        self._graphs, self._settings, self._intensity = graphs, settings, intensity
        self._image = activation(intensity)
        self._survey: Survey = graphs.survey(self._image)

    def detect(self, least_score: float) -> list[Detection]:
        """Best first."""
        survey, shape = self._survey, self._image.shape
        most = self._image.size // _VOXELS_PER_PROPOSAL
        boxes, peaks = propose(
            survey.logits, survey.deltas, self._settings.anchors, _LEAST_PROPOSAL_LOGIT, most
        )
        verdicts = self._classify(boxes)
        scores = special.expit(verdicts[:, 0])
        order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= least_score)]
        refined = moved(boxes[order], verdicts[order, 1:])
        kept = suppress(refined, _MOST_OVERLAP)
        corners = np.rint(refined[kept].reshape(-1, 2, 3)).clip(0, shape).astype(int).tolist()
        found = (
            Detection(Box(triple(start), triple(stop)), float(scores[row]), int(peaks[row]))
            for row, (start, stop) in zip(order[kept], corners, strict=True)
        )
        least = self._settings.least_contrast
        return [one for one in found if (self._intensity[one.box.slices] >= least).any()]

    def respond(self, detections: list[Detection]) -> list[np.ndarray]:
        """Each one's peak response map, within its box. The walk is linear in its seeds."""
        maps: dict[int, np.ndarray] = {}
        for rows in share_passes([found.box for found in detections]):
            seeds = np.zeros_like(self._survey.logits)
            seeds.flat[[detections[row].peak for row in rows]] = 1
            visits = self._graphs.walk(seeds, self._survey.ratios)
            for row in rows:
                within = detections[row].box.slices
                maps[row] = visits[within] * self._image[within]
        return [maps[row] for row in range(len(detections))]

    def outline(self, detections: list[Detection]) -> Iterator[np.ndarray]:
        """Each one's mask within its box: the largest piece of what Otsu's method keeps."""
        crops = [self._intensity[found.box.slices] for found in detections]
        if self._settings.otsu == "response":
            seconds = self.respond(detections)
        elif self._settings.otsu == "neighbourhood":
            seconds = [ndimage.uniform_filter(crop, 3) for crop in crops]
        else:
            seconds = [np.zeros_like(crop) for crop in crops]
        for crop, second in zip(crops, seconds, strict=True):
            pieces = ndimage.label(otsu_2d(crop, second))[0]
            yield pieces == np.bincount(pieces[pieces > 0]).argmax()

    def _classify(self, boxes: np.ndarray) -> np.ndarray:
        """In batches of one size, as OpenVINO compiles and keeps a kernel for each."""
        verdicts = [np.empty((0, 7), np.float32)]
        for first in range(0, len(boxes), _REGIONS_AT_ONCE):
            batch = np.resize(boxes[first : first + _REGIONS_AT_ONCE], (_REGIONS_AT_ONCE, 6))
            taps = pooling_taps(batch, self._survey.logits.shape[1:])
            verdicts.append(self._graphs.classify(self._survey.features, taps))
        return np.concatenate(verdicts)[: len(boxes)]


def share_passes(boxes: list[Box]) -> list[list[int]]:
    """Put each box in the first pass that holds none near it."""
    starts, stops = np.array([box.start for box in boxes]), np.array([box.stop for box in boxes])
    passes = np.zeros(len(boxes), int)
    for row in range(len(boxes)):
        gaps = np.maximum(starts[:row] - stops[row], starts[row] - stops[:row]).max(axis=1)
        taken = set(passes[:row][gaps < _GAP])
        passes[row] = next(number for number in itertools.count() if number not in taken)
    return [np.flatnonzero(passes == number).tolist() for number in np.unique(passes)]
