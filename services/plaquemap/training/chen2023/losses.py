"""Faster R-CNN's two pairs of losses: for the proposals, and for the classifier."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from plaquemap.segmentation.chen2023.boxes import (
    anchor_boxes,
    deltas_between,
    moved,
    overlaps,
    pooling_taps,
    propose,
)
from plaquemap.training.chen2023.network import FasterRCNN

_OBJECT_OVERLAP, _BACKGROUND_OVERLAP = 0.25, 0.1
"""Lower than in 2D, as the same error along each axis costs more of a volume than of an area."""
_LEAST_NEGATIVES, _MOST_SAMPLED = 32, 256
_PROPOSALS, _RANDOM_REGIONS = 96, 8
"""From each crop. Proposals are counted before suppression."""


def detection_loss(
    network: FasterRCNN,
    images: Tensor,
    truths: list[np.ndarray],
    sides: list[list[float]],
    rng: np.random.Generator,
) -> Tensor:
    """`truths` holds the boxes in each of the (n, 1, z, y, x) images."""
    features, logits, deltas = network.survey(network.body(images))
    logits, deltas, cells = logits.float(), deltas.float(), logits.shape[2:]
    anchors = anchor_boxes(np.arange(logits[0].numel()), sides, cells)
    of_anchors = torch.cat([logits.flatten(1)[:, None], deltas.reshape(len(images), 6, -1)], 1)
    verdicts = of_anchors.transpose(1, 2).flatten(0, 1)
    loss = _loss(verdicts, [anchors] * len(images), truths, _BACKGROUND_OVERLAP, rng)

    regions = []
    for *maps, truth in zip(_array(logits), _array(deltas), truths, strict=True):
        proposals, _ = propose(maps[0], maps[1], sides, -np.inf, _PROPOSALS)
        # From proposals alone, the classifier would see no object at first, nor empty tissue later.
        near_truth = moved(truth, rng.normal(0, 0.5, truth.shape))
        regions.append(np.r_[proposals, near_truth, rng.choice(anchors, _RANDOM_REGIONS)])
    index, weights = pooling_taps(np.concatenate(regions), cells)
    index += (
        np.repeat(np.arange(len(images)), list(map(len, regions)))[:, None, None] * cells.numel()
    )
    taps = (torch.from_numpy(part).to(images.device) for part in (index, weights))
    verdicts = network.classify(features.float(), *taps).float()
    return loss + _loss(verdicts, regions, truths, _OBJECT_OVERLAP, rng)


def _match(
    candidates: np.ndarray, truth: np.ndarray, background: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's class (1 object, 0 background, -1 neither), and the objects' true boxes."""
    if not len(truth):
        return np.zeros(len(candidates), int), truth
    table = overlaps(candidates, truth)
    nearest, best = table.argmax(axis=1), table.max(axis=1)
    classes = np.select([best >= _OBJECT_OVERLAP, best < background], [1, 0], -1)
    # A box that fits no candidate well still gets its best one.
    reached = np.flatnonzero(table.any(axis=0))
    chosen = table.argmax(axis=0)[reached]
    classes[chosen], nearest[chosen] = 1, reached
    return classes, truth[nearest[classes == 1]]


def _loss(
    verdicts: Tensor,
    candidates: list[np.ndarray],
    truths: list[np.ndarray],
    background: float,
    rng: np.random.Generator,
) -> Tensor:
    """`verdicts` has a logit and six deltas for each candidate of each image.

    A candidate is background if it overlaps every true box by less than `background`.
    """
    matches = [_match(*pair, background) for pair in zip(candidates, truths, strict=True)]
    classes, goals = (np.concatenate(column) for column in zip(*matches, strict=True))
    objects, others = np.flatnonzero(classes == 1), np.flatnonzero(classes == 0)
    count = max(_LEAST_NEGATIVES, len(objects))
    if len(others) > _MOST_SAMPLED + 2 * count:
        # Nearly all of the anchors are in empty tissue, so a random sample alone teaches slowly.
        others = others[np.argpartition(-_array(verdicts[:, 0])[others], count)]
        others = np.r_[others[:count], rng.choice(others[count:], count, replace=False)]
    rows = np.r_[objects, others]
    sampled = verdicts[rows]
    wanted = deltas_between(np.concatenate(candidates)[objects], goals)
    scoring = binary_cross_entropy_with_logits(
        sampled[:, 0], sampled.new_tensor(classes[rows]), reduction="sum"
    )
    moving = smooth_l1_loss(
        sampled[: len(objects), 1:], sampled.new_tensor(wanted), reduction="sum", beta=0.3
    )
    return (scoring + moving / 2) / max(len(rows), _LEAST_NEGATIVES)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()
